"""Feeding one data set from its source.

Others see only when a batch is added, and that follows from the schedule and from the jobs:

- Rows go into the newest batch for as long as no job has read it. So there are never more batches
  than jobs, however short the schedule is.
- Once a job has read it, the next turn of the schedule opens a new one, whether or not the source
  has rows or can be reached. It is published when it is due, however long the reading took.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from assay_core.base.errors import AssayError
from assay_core.privacy.accounting import FREE
from assay_node.datasets.catalogue import Batch, Dataset
from assay_node.site import Site
from assay_node.sources.delivery import Delivery, stored_fields, unpacked
from assay_node.sources.inbox import Inbox
from assay_node.sources.source import Source, Topic

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2.0


class Feed:
    """One data set's source, with a thread for each thing that can be slow."""

    def __init__(self, site: Site, dataset: Dataset, source: Source) -> None:
        self.source = source
        self._site, self._id, self._manifest = site, dataset.id, dataset.manifest
        self._inbox = Inbox(site.datasets.source_folder(dataset.id))
        self._stopped, self._turn = threading.Event(), threading.Event()
        self._failures: dict[str, str] = {}
        self._lock = threading.Lock()

    def start(self) -> None:
        loops: list[Callable[[], None]] = [self._keep_schedule, self._keep_delivering]
        if isinstance(origin := self.source.origin, Topic):
            loops.append(partial(self._keep_listening, origin))
        for loop in loops:
            threading.Thread(target=loop, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._turn.set()

    def open_batch(self, due: float) -> None:
        """It looks at neither the source nor any row."""
        if not self._is_open(self._site.datasets.get(self._id).batches[-1]):
            self._site.datasets.open_batch(self._id, due)

    def deliver(self) -> bool:
        """Store what the source has. If a job has read the newest batch, that must wait."""
        origin, began, newest = self.source.origin, time.time(), self._inbox.newest()
        delivery = Delivery(self._manifest, self.source.key)
        since = max(self._inbox.status().read_until - self.source.late, 0)
        for records in self._inbox.waiting(newest):
            delivery.add(records)
        for records in () if isinstance(origin, Topic) else origin.records(since, began):
            delivery.add(records)
        stored = self._site.datasets.fill(self._id, delivery.new_rows, self._while_open)
        self._inbox.set_aside(delivery.set_aside)
        if stored is not None:
            self._inbox.delivered(newest, began, stored)
        return stored is not None

    def _is_open(self, batch: Batch) -> bool:
        spent = map(self._site.ledger.spent, batch.accounts)
        return batch.due is not None and all(cost == FREE for cost in spent)

    @contextmanager
    def _while_open(self, batch: Batch) -> Iterator[bool]:
        """No job can get a consent during this block, so no job sees a batch change."""
        with self._site.ledger.transaction():
            yield self._is_open(batch)

    def _keep_schedule(self) -> None:
        """Turns that were missed while the provider was down are not made up for."""
        while True:
            due = self.source.next_due(time.time())
            while (left := due - self.source.lead - time.time()) > 0:
                if self._stopped.wait(min(left, 10)):
                    return
            with self._reported("schedule"):
                self.open_batch(due)
            self._turn.set()

    def _keep_delivering(self) -> None:
        while self._turn.wait() and not self._stopped.is_set():
            self._turn.clear()
            with self._reported("delivery"):
                self.deliver()

    def _keep_listening(self, topic: Topic) -> None:
        while not self._stopped.is_set():
            with self._reported("broker"):
                self._listen(topic)
            self._stopped.wait(_RETRY_SECONDS)

    def _listen(self, topic: Topic) -> None:
        fields, subscription = stored_fields(self._manifest), topic.subscription()
        with closing(subscription.payloads()) as arriving:
            for number, payloads in enumerate(arriving):
                if self._stopped.is_set():
                    return
                if number == 0 and not subscription.resumed:
                    self._inbox.note(session_lost=time.time())
                if payloads:
                    self._inbox.receive(*unpacked(fields, payloads))
                if "broker" in self._failures:
                    self._record("broker", None)

    @contextmanager
    def _reported(self, part: str) -> Iterator[None]:
        """No fault ends a thread. The text of one may quote a row, so the log gets only a code."""
        try:
            yield
        except Exception as error:
            code = error.code if isinstance(error, AssayError) else type(error).__name__
            if part not in self._failures and not self._stopped.is_set():
                name = self._manifest.name
                log.warning("%s: The source of %s fails. `assay node list` says why.", code, name)
            self._record(part, str(error) or code)
        else:
            self._record(part, None)

    def _record(self, part: str, failure: str | None) -> None:
        with self._lock, suppress(AssayError):  # A full disk is logged, and cannot be noted.
            if failure:
                self._failures[part] = failure
            elif self._failures.pop(part, None):
                log.info("The source of %s works again.", self._manifest.name)
            if not self._stopped.is_set():
                worst = next(iter(self._failures.values()), None)
                since = (self._inbox.status().failing_since or time.time()) if worst else None
                self._inbox.note(failure=worst, failing_since=since)


class Feeds:
    """Keeps a feed running for each data set that has a source."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._running: dict[str, Feed] = {}
        self._faults: dict[str, str] = {}

    def follow(self, datasets: list[Dataset]) -> None:
        """Start and stop feeds to match what the owner's commands have stored."""
        for dataset in datasets:
            try:
                self._follow(dataset)
            except AssayError as error:
                if self._faults.get(dataset.id) != error.message:
                    log.warning("%s: %s", error.code, error)
                self._faults[dataset.id] = error.message

    def stop(self) -> None:
        while self._running:
            self._running.popitem()[1].stop()

    def _follow(self, dataset: Dataset) -> None:
        folder = self._site.datasets.source_folder(dataset.id)
        source = None if dataset.withdrawn else Source.load(folder)
        if dataset.id in self._running and self._running[dataset.id].source != source:
            self._running.pop(dataset.id).stop()
        if source and dataset.id not in self._running:
            self._running[dataset.id] = feed = Feed(self._site, dataset, source)
            feed.start()
