"""A request while it runs: its record, and whoever watches it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterable
from typing import Any

from assay_core.protocol.requests import Ask, Progress, Result, Stage
from assay_supernode.store import Record, Store

log = logging.getLogger(__name__)


class Ticket:
    def __init__(self, store: Store, record: Record, ask: Ask) -> None:
        self.record, self.ask = record, ask
        self.changed = asyncio.Event()
        """Set, and replaced, whenever the result changes."""
        self._store = store

    @property
    def result(self) -> Result:
        return self.record.result

    def report(
        self,
        stage: Stage,
        message: str,
        round: int = 0,
        rounds: int = 0,
        suspects: tuple[str, ...] = (),
    ) -> None:
        if self.result.progress and self.result.progress[-1].message == message:
            return
        log.info("request %s: %s: %s", self.result.id, stage, message)
        line = Progress(
            time=time.time(),
            stage=stage,
            message=message,
            round=round,
            rounds=rounds,
            suspects=suspects,
        )
        self._show(self._with(progress=(*self.result.progress[-999:], line)))

    def waiting_for(self, names: Iterable[str]) -> None:
        if (names := tuple(names)) != self.result.waiting_for:
            self._show(self._with(waiting_for=names))

    async def save(self, **changes: Any) -> None:
        """Change the result. Nobody sees the change before it is on disk."""
        record = self._with(**changes)
        await asyncio.to_thread(self._store.update_request, record)
        self._show(record)

    def _with(self, **changes: Any) -> Record:
        return self.record.model_copy(update={"result": self.result.model_copy(update=changes)})

    def _show(self, record: Record) -> None:
        self.record, changed, self.changed = record, self.changed, asyncio.Event()
        changed.set()
