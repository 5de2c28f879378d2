"""Connecting a data set to a source, once a trial shows that the two fit."""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from contextlib import closing, suppress

import numpy as np

from assay_core.base.errors import AssayError, InputError, NotFoundError
from assay_core.data.manifest import Manifest
from assay_core.data.matching import Index, near
from assay_core.data.servers import Server
from assay_core.data.warnings import listed
from assay_node.datasets.catalogue import Dataset
from assay_node.datasets.store import Datasets
from assay_node.sources.delivery import keys_of, stored_fields
from assay_node.sources.inbox import Inbox
from assay_node.sources.opc_ua import History, Variable
from assay_node.sources.source import Source, Topic
from assay_node.sources.sql import Query

_DISTINCT = 0.99
"""The share of the stored rows that a key must tell apart."""


def connect(
    store: Datasets,
    dataset: Dataset,
    origin: Query | Topic | History,
    key: Sequence[str],
    every: float,
    late: float,
) -> Source:
    """Connecting again changes the settings, and keeps the rows that wait."""
    source = Source(origin=origin, key=_key(store, dataset, key), every=every, late=late)
    folder = store.source_folder(dataset.id)
    old = Source.load(folder)
    if isinstance(origin, Topic):
        with closing(origin.subscription().payloads()) as arriving:
            next(arriving)  # From now on the broker keeps the messages.
    else:
        _try_reading(origin, dataset.manifest)
    if old is None or old.origin != origin:
        Inbox(folder).note(read_until=0.0)
    Inbox(folder).note(failure=None, failing_since=None, session_lost=None)
    source.save(folder)
    if old and old.origin != origin and _session(old) != _session(source):
        _end_session(old)
    return source


def disconnect(store: Datasets, dataset: Dataset, discard: bool) -> None:
    folder, name = store.source_folder(dataset.id), dataset.manifest.name
    source = source_of(store, dataset)
    if (waiting := Inbox(folder).counts()[0]) and not discard:
        raise InputError(
            "rows_waiting",
            f"Rows that the broker has handed over still wait for {name}: {waiting:,}. Try again "
            "after the next reading, or pass --discard to delete them.",
        )
    Source.remove(folder)
    _end_session(source)


def source_of(store: Datasets, dataset: Dataset) -> Source:
    if (source := Source.load(store.source_folder(dataset.id))) is None:
        raise NotFoundError("no_source", f"{dataset.manifest.name} is connected to no source.")
    return source


def topic_for(store: Datasets, dataset: Dataset, server: Server, topic: str) -> Topic:
    """The same topic keeps its session, and so the messages that the broker holds for it."""
    old = Source.load(store.source_folder(dataset.id))
    if old and isinstance(old.origin, Topic) and old.origin.topic == topic:
        return old.origin.model_copy(update={"server": server})
    return Topic(server=server, topic=topic, session=f"assay{secrets.token_hex(9)}")


def history_for(
    manifest: Manifest, server: Server, nodes: Sequence[str], step: float, security: str | None
) -> History:
    """Each of `nodes` is COLUMN=NODE or, where the rows name their machine, MACHINE:COLUMN=NODE."""
    clock = manifest.time_column
    if clock is None or clock.type != "time":
        raise InputError("bad_source", f"{manifest.name} needs a column of the type `time`.")
    machine_column = manifest.series or manifest.privacy_unit
    variables = []
    for text in nodes:
        place, _, node = text.partition("=")
        machine, _, column = place.partition(":") if machine_column else (None, "", place)
        if not (node and column):
            form = "MACHINE:" * bool(machine_column) + "COLUMN=NODE"
            raise InputError("bad_source", f"Give --node as {form}, and not as {text!r}.")
        _column(manifest, column)
        variables.append(Variable(node=node, column=column, machine=machine))
    return History(
        server=server,
        variables=tuple(variables),
        step=step,
        time_column=clock.name,
        machine_column=machine_column,
        security=security,
    )


def _key(store: Datasets, dataset: Dataset, named: Sequence[str]) -> tuple[str, ...]:
    """By default the ids, times and machines, or else the whole row."""
    manifest = dataset.manifest
    columns, clock = stored_fields(manifest).columns, manifest.time_column
    special = {manifest.series, manifest.privacy_unit, clock and clock.name}
    usual = [c.name for c in columns if c.role in ("id", "time") or c.name in special]
    given = list(dict.fromkeys(_column(manifest, name) for name in named))
    whole = [column.name for column in columns]
    # A machine's name alone is no key, even where it has had only one row so far.
    key = given or (usual if set(usual) - {manifest.series, manifest.privacy_unit} else whole)
    keys = np.concatenate([keys_of(each.hashes, key) for each in store.earlier([dataset])])
    if (distinct := len(np.unique(keys))) < _DISTINCT * len(keys):
        raise InputError(
            "bad_key",
            f"{listed(key)} cannot tell the rows of {manifest.name} apart: {len(keys):,} rows have "
            f"{distinct:,} different keys, so new rows would be taken for repeats. Name each "
            "column that identifies a row with --key.",
        )
    return tuple(key)


def _column(manifest: Manifest, name: str) -> str:
    columns = stored_fields(manifest).columns
    if (found := Index(columns).find(name)) is None:
        others = near(name, [column.name for column in columns])
        raise InputError("missing_column", f"{manifest.name} stores no column {name!r}. {others}")
    return found.name


def _try_reading(origin: Query | History, manifest: Manifest) -> None:
    if isinstance(origin, History):
        list(origin.records(time.time() - origin.step, time.time()))
        return
    with closing(origin.records(0, time.time())) as reading:
        records, fields = next(reading, []), stored_fields(manifest)
    found = fields.of(tuple(records[0])) if records else None
    if found is not None and (lacking := [c.name for c in fields.columns if c.name not in found]):
        raise InputError(
            "missing_column",
            f"The query gives no column {listed(lacking)}. Select it, with AS if it has another "
            "name there, or as NULL if there is none.",
        )


def _session(source: Source) -> str | None:
    return source.origin.session if isinstance(source.origin, Topic) else None


def _end_session(source: Source) -> None:
    if isinstance(source.origin, Topic):
        with suppress(AssayError):  # A broker that is gone must not keep the owner from leaving.
            source.origin.subscription().end_session()
