"""A request while it runs: its record, and whoever watches it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from assay_core.protocol.requests import Progress, Result, Stage
from assay_core.workflows.question import Question
from assay_supernode import metrics
from assay_supernode.storage.store import Store
from assay_supernode.storage.stored_request import StoredRequest

log = logging.getLogger(__name__)

CANCELLED = "cancelled"
"""The cause on the chain of a job whose request was cancelled."""


class RunningRequest:
    """A request that this supernode is working on, with its stored record."""

    def __init__(
        self,
        store: Store,
        record: StoredRequest,
        ask: Question,
        share: Callable[[StoredRequest], Awaitable[None]],
    ) -> None:
        self.record, self.ask = record, ask
        self.changed = asyncio.Event()
        """Set, and replaced, whenever the result changes."""
        self._store, self._share = store, share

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
        # Watchers tell new lines by their time, and an earlier holder's clock may have been ahead.
        before = self.result.progress[-1].time if self.result.progress else 0.0
        line = Progress(
            time=max(time.time(), before + 1e-6),
            stage=stage,
            message=message,
            round=round,
            rounds=rounds,
            suspects=suspects,
        )
        self._show(self.record.changed(progress=(*self.result.progress[-999:], line)))

    def waiting_for(self, names: Iterable[str]) -> None:
        if (names := tuple(names)) != self.result.waiting_for:
            self._show(self.record.changed(waiting_for=names))

    async def save(self, **changes: Any) -> None:
        """Change the result. Nobody sees the change before it is on disk.

        A failure or a cancelling is first handed to the other supernodes too, or one of them might
        revive the request. They can tell a `done` from the chain.
        """
        record = await asyncio.to_thread(self._store.put_request, self.record.changed(**changes))
        if record.result.state in ("failed", "cancelled"):
            await self._share(record)
        self._show(record)

    async def share(self) -> None:
        await self._share(self.record)

    def _show(self, record: StoredRequest) -> None:
        if self.result.ended:
            return
        self.record, changed, self.changed = record, self.changed, asyncio.Event()
        changed.set()
        if record.result.ended:
            metrics.request_ended(record)
