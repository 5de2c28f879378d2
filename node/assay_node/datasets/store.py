"""A provider's data sets, in batches that never change.

Writers take turns under a lock. Each writes its batch's files first and replaces the catalogue
last, so a reader needs no lock, and a crash leaves at most files that the next writer removes.
"""

from __future__ import annotations

import json
import secrets
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from assay_core.base.disk import write_atomically
from assay_core.base.errors import InputError, NotFoundError, StorageError
from assay_core.base.frozen import Frozen, Hash, canonical
from assay_core.data.conforming import spellings, values_of
from assay_core.data.manifest import Column, Manifest, Rows
from assay_core.data.matching import Index
from assay_core.data.names import fold
from assay_core.data.reading import read_table
from assay_core.data.table import Table
from assay_core.privacy.accounting import Cost
from assay_node.datasets.batches import (
    Report,
    damaged,
    ingest,
    manifest_for,
    read_columns,
    unit_key,
    write_columns,
)
from assay_node.datasets.overlap import RowHashes, hash_cells, row_keys, share_rows

FORMAT = 1
_MIN_ROWS_FOR_CHANCE = 100
"""Fewer rows do not show how often equal ones occur by chance."""


class Batch(Frozen):
    """Rows that were added together, and their budget."""

    accounts: tuple[str, ...]
    """The names under which the ledger charges it: its own, and those of rows that it repeats."""
    limit: Cost


class Dataset(Frozen):
    """A manifest and its batches."""

    id: Hash
    manifest: Manifest
    batches: tuple[Batch, ...]
    withdrawn: bool = False

    @property
    def version(self) -> int:
        return len(self.batches)

    @property
    def accounts(self) -> list[str]:
        """The ledger's accounts of all its rows."""
        return sorted({account for batch in self.batches for account in batch.accounts})


@dataclass(frozen=True)
class Snapshot:
    """The rows that one job reads."""

    rows: Rows
    units: NDArray[np.int64] | None
    """Each row's unit of privacy, numbered from 0. None where the unit is the row."""


class Datasets:
    """The store of a provider's data sets."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._catalogue = folder / "catalogue.json"
        self._cached: tuple[bytes, list[Dataset]] = (b"", [])

    def all(self) -> list[Dataset]:
        """Every data set, the withdrawn too, oldest first."""
        try:
            content = self._catalogue.read_bytes()
            if not content or content != self._cached[0]:
                stored = json.loads(content)
                if stored["format"] != FORMAT:
                    raise StorageError(
                        "unknown_format",
                        f"{self._catalogue} has format {stored['format']}; this release reads "
                        f"{FORMAT}.",
                    )
                self._cached = content, list(map(Dataset.model_validate, stored["datasets"]))
        except FileNotFoundError:
            return []
        except (OSError, ValueError, KeyError, TypeError):
            raise damaged(self._catalogue) from None
        return list(self._cached[1])

    def get(self, id: str) -> Dataset:
        for dataset in self.all():
            if dataset.id == id:
                return dataset
        raise NotFoundError("unknown_dataset", f"There is no data set with the id {id}.")

    def add(
        self,
        path: Path | Table,
        limit: Cost,
        manifest: Manifest | None = None,
        name: str | None = None,
    ) -> tuple[Dataset, Report]:
        """Store a new data set. Without a manifest, the draft is accepted as it is."""
        table = read_table(path)
        manifest = manifest_for(table, manifest, name)
        rows, report = ingest(table, manifest)
        with self._writing():
            if (taken := self._named(manifest.name)) is None:
                empty = Dataset(id=secrets.token_hex(32), manifest=manifest, batches=())
                return self._store(empty, rows, limit, report)
            if taken.manifest == manifest and self._holds(taken, rows):
                return taken, report.model_copy(update={"unchanged": True})
        raise InputError(
            "name_taken",
            f"A data set named {taken.manifest.name!r} is here already, with other rows or "
            "another manifest. Give this one another name, add its rows with `assay node "
            "append`, or withdraw the old one first.",
        )

    def append(
        self, name: str, path: Path | Table, limit: Cost | None = None
    ) -> tuple[Dataset, Report]:
        """Add a batch. By default it has the limit of the first."""
        table = read_table(path)
        with self._writing():
            dataset = self._live(name)
            rows, report = ingest(table, dataset.manifest)
            return self._store(dataset, rows, limit or dataset.batches[0].limit, report)

    def withdraw(self, name: str) -> Dataset:
        """Delete the rows. Their hashes stay, so that they can never get a fresh budget."""
        with self._writing():
            dataset = self._live(name).model_copy(update={"withdrawn": True})
            self._save(dataset)
        return dataset

    def snapshot(
        self, id: str, first_batch: int, version: int, columns: Sequence[Column]
    ) -> Snapshot:
        """The batches from `first_batch` up to `version`. No value in them makes this fail.

        A unit of privacy spends the budget of the batch where it first has a row. So a unit from
        before `first_batch` is left out, with all its later rows.
        """
        dataset = self.get(id)
        if dataset.withdrawn or not 0 <= first_batch < version <= dataset.version:
            raise NotFoundError(
                "unknown_dataset",
                f"{dataset.manifest.name!r} is withdrawn, or has no batches {first_batch} to "
                f"{version - 1}.",
            )
        index = Index(dataset.manifest.columns)
        # Missing values were recognised on the way in, before any conversion of units.
        sources = [index.counterpart(c).model_copy(update={"missing": ()}) for c in columns]
        if len(names := {source.name for source in sources}) < len(sources):
            raise InputError("features_repeated", "Name each feature once, and not the target.")
        tables = self._batches(id, range(first_batch, version), names)
        rows = {}
        for source, wanted in zip(sources, columns, strict=True):
            parts = [values_of(table, source, wanted)[0] for table in tables]
            whole = len(parts) == 1 and parts[0].flags.writeable
            rows[wanted.name] = parts[0] if whole else np.concatenate(parts)
        if (unit := dataset.manifest.privacy_unit) is None:
            return Snapshot(rows, None)
        numbers = _units(self._batches(id, range(version), [unit]), unit)
        older = max((int(part.max()) + 1 for part in numbers[:first_batch]), default=0)
        units = np.concatenate(numbers[first_batch:]) - older
        if (paying := units >= 0).all():
            return Snapshot(rows, units)
        return Snapshot({name: values[paying] for name, values in rows.items()}, units[paying])

    def _store(
        self, dataset: Dataset, rows: Table, limit: Cost, report: Report
    ) -> tuple[Dataset, Report]:
        hashes = _row_hashes(dataset.manifest, rows)
        accounts, notes = [secrets.token_hex(16)], list(report.notes)
        repeated = []
        for earlier in self.all():
            for at, batch in enumerate(earlier.batches):
                held = RowHashes(read_columns(self._file(earlier.id, at, "marks")).columns)
                if shared := share_rows(hashes, held):
                    accounts += batch.accounts
                    limit -= limit - batch.limit
                    notes.append(
                        f"These rows repeat batch {at + 1} of {earlier.manifest.name!r}, and share "
                        "its budget."
                    )
                if earlier.id == dataset.id:
                    stored = read_columns(self._file(dataset.id, at, "rows"))
                    rows = _without(rows, stored, surely=shared)
                    repeated += [stored] if shared else []
        _check_no_copies(dataset.manifest, rows, repeated)
        if left_out := report.rows - len(rows):
            notes.append(f"Rows that the data set holds already were left out: {left_out:,}.")
        if len(rows):
            if dataset.version and dataset.manifest.privacy_unit:
                notes.append("A unit that has rows in an earlier batch keeps that batch's budget.")
            write_columns(self._file(dataset.id, dataset.version, "marks"), hashes.columns)
            write_columns(self._file(dataset.id, dataset.version, "rows"), rows.columns)
            batch = Batch(accounts=tuple(dict.fromkeys(accounts)), limit=limit)
            dataset = dataset.model_copy(update={"batches": (*dataset.batches, batch)})
            self._save(dataset)
        outcome = {"rows": len(rows), "notes": tuple(notes), "unchanged": not len(rows)}
        return dataset, report.model_copy(update=outcome)

    def _holds(self, dataset: Dataset, rows: Table) -> bool:
        keys = np.sort(row_keys(rows))
        stored = self._batches(dataset.id, range(dataset.version), rows.names)
        return any(np.array_equal(keys, np.sort(row_keys(batch))) for batch in stored)

    def _batches(self, id: str, numbers: range, names: Collection[str]) -> list[Table]:
        return [read_columns(self._file(id, at, "rows"), names) for at in numbers]

    def _file(self, id: str, batch: int, ending: str) -> Path:
        return self._folder / "batches" / f"{id}-{batch}.{ending}"

    def _named(self, name: str) -> Dataset | None:
        live = (dataset for dataset in self.all() if not dataset.withdrawn)
        return next((each for each in live if fold(each.manifest.name) == fold(name)), None)

    def _live(self, name: str) -> Dataset:
        if (dataset := self._named(name)) is None:
            names = ", ".join(each.manifest.name for each in self.all() if not each.withdrawn)
            raise NotFoundError(
                "unknown_dataset", f"There is no data set {name!r}. There are: {names or 'none'}."
            )
        return dataset

    def _save(self, dataset: Dataset) -> None:
        self._write_catalogue({each.id: each for each in [*self.all(), dataset]}.values())
        self._sweep()

    def _write_catalogue(self, datasets: Iterable[Dataset]) -> None:
        stored = [each.model_dump(mode="json") for each in datasets]
        write_atomically(self._catalogue, canonical({"format": FORMAT, "datasets": stored}))

    def _sweep(self) -> None:
        """Remove withdrawn rows, and whatever a crash left behind."""
        needed = {
            self._file(dataset.id, at, ending)
            for dataset in self.all()
            for at in range(dataset.version)
            for ending in (["marks"] if dataset.withdrawn else ["marks", "rows"])
        }
        for path in set(self._folder.glob("batches/*")) - needed:
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(self._folder / "lock", mode=0o600):
                if not self._catalogue.exists():
                    # Batches without a catalogue would be swept away, and their budgets forgotten.
                    if any(self._folder.glob("batches/*")):
                        raise damaged(self._catalogue)
                    self._write_catalogue([])
                self._sweep()
                yield
        except OSError as error:
            raise StorageError(
                "write_failed", f"Cannot write to {self._folder}: {error.strerror}."
            ) from error


def _row_hashes(manifest: Manifest, rows: Table) -> RowHashes:
    """Ids and times say little: unrelated files count from 1 and run through the same days."""
    keys = {column.name for column in manifest.columns if column.role in ("id", "time")}
    informative = [name for name in rows.names if name not in keys] or rows.names
    return RowHashes({name: hash_cells(rows.columns[name]) for name in informative})


def _without(rows: Table, held: Table, *, surely: bool) -> Table:
    """A row that is in a data set twice would count twice in one release.

    A few equal rows, as where two exports meet, are repeats too, unless such rows recur by chance.
    """
    ours, theirs = row_keys(rows), row_keys(held)
    matches = np.flatnonzero(np.isin(ours, theirs))
    if not len(matches):
        return rows
    left, keep = Counter(theirs.tolist()), np.ones(len(rows), bool)
    if not surely and (len(left) < 0.99 * len(held) or len(held) < _MIN_ROWS_FOR_CHANCE):
        return rows
    for row, key in zip(matches.tolist(), ours[matches].tolist(), strict=True):
        left[key] -= 1
        keep[row] = left[key] < 0
    return rows.take(np.flatnonzero(keep))


def _check_no_copies(manifest: Manifest, rows: Table, batches: Sequence[Table]) -> None:
    """An edited copy cannot be told from a new row for sure, so it cannot be left out."""
    if not len(rows) or not batches:
        return
    offsets = _offsets(rows)
    hashes, *stored = (_row_hashes(manifest, _less(table, offsets)) for table in (rows, *batches))
    if any(share_rows(hashes, other) for other in stored):
        raise InputError(
            "edited_rows",
            f"{rows.source} repeats rows of {manifest.name!r} with some values changed, and each "
            "would count twice. Append only new rows, or withdraw the data set and add the "
            "corrected file. What the rows have spent stays spent.",
        )


def _offsets(rows: Table) -> dict[str, float]:
    """The start of each column, such as a meter reading, whose values a hash cannot tell apart."""
    offsets = {}
    for name, cells in rows.columns.items():
        if isinstance(cells, np.ndarray) and cells.ndim == 1:
            values = np.unique(cells[~np.isnan(cells)])
            if 2 * len(np.unique(hash_cells(values))) < len(values):
                offsets[name] = float(values[0])
    return offsets


def _less(rows: Table, offsets: dict[str, float]) -> Table:
    moved = {name: rows.columns[name] - offset for name, offset in offsets.items()}
    return replace(rows, columns=rows.columns | moved)


def _units(tables: Sequence[Table], unit: str) -> list[NDArray[np.int64]]:
    """Each row's unit. Those of an earlier table have the lower numbers."""
    numbers: dict[str, int] = {}
    parts = []
    for table in tables:
        texts, codes = spellings(table.columns[unit])
        used, codes = np.unique(codes, return_inverse=True)
        own = [numbers.setdefault(unit_key(texts[at]), len(numbers)) for at in used]
        parts.append(np.array(own, np.int64)[codes])
    return parts
