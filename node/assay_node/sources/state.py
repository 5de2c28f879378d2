"""A source's state, for `assay node list` and `assay doctor`. It must never leave the provider."""

from __future__ import annotations

import time
from typing import Literal

from assay_core.base.errors import AssayError
from assay_core.base.frozen import Frozen
from assay_node.datasets.catalogue import Dataset
from assay_node.datasets.store import Datasets
from assay_node.sources.inbox import Inbox
from assay_node.sources.source import Source

_MISSED_TURNS = 3
_GRACE_SECONDS = 60.0


class SourceState(Frozen):
    """How one data set's source is doing."""

    state: Literal["ok", "starting", "down", "overdue"]
    summary: str
    kind: str | None = None
    url: str | None = None
    every: float | None = None
    """In seconds."""
    last_read: float | None = None
    rows_stored: int = 0
    rows_waiting: int = 0
    set_aside: dict[str, int] | None = None
    """How many rows, for each cause."""
    session_lost: float | None = None


def state_of(store: Datasets, dataset: Dataset) -> SourceState | None:
    folder = store.source_folder(dataset.id)
    try:
        if dataset.withdrawn or (source := Source.load(folder)) is None:
            return None
        status, (waiting, set_aside) = (inbox := Inbox(folder)).status(), inbox.counts()
    except AssayError as error:
        return SourceState(state="down", summary=error.message)
    last = max(status.read_until, source.connected)
    state: Literal["ok", "starting", "down", "overdue"]
    if status.failure:
        state, said = "down", f"Failing since {_moment(status.failing_since)}: {status.failure}"
    elif time.time() - last > _MISSED_TURNS * source.every + _GRACE_SECONDS:
        state, said = "overdue", f"Not read since {_moment(last)}. Is `assay node run` running?"
    elif not status.read_until:
        state, said = "starting", f"The first rows are due at {_moment(source.next_due(last))}."
    else:
        state, said = "ok", f"Read {source.origin.server.url} at {_moment(status.read_until)}."
    said += f" Rows stored: {status.stored:,}." + f" Waiting: {waiting:,}." * (waiting > 0)
    if set_aside:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in sorted(set_aside.items()))
        said += f" Set aside: {causes}. `assay node set-aside` shows them."
    if status.session_lost:
        said += (
            f" At {_moment(status.session_lost)} the broker had forgotten the subscription, so "
            "messages from just before then may be missing."
        )
    return SourceState(
        state=state,
        summary=said,
        kind=source.origin.kind,
        url=source.origin.server.url,
        every=source.every,
        last_read=status.read_until or None,
        rows_stored=status.stored,
        rows_waiting=waiting,
        set_aside=dict(set_aside),
        session_lost=status.session_lost,
    )


def _moment(seconds: float | None) -> str:
    return time.strftime("%F %T UTC", time.gmtime(seconds))
