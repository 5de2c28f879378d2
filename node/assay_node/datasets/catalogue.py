"""The file that lists a provider's data sets and their batches."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from assay_core.base.disk import write_atomically
from assay_core.base.errors import StorageError
from assay_core.base.frozen import Frozen, Hash, canonical
from assay_core.data.manifest import Manifest
from assay_core.privacy.accounting import Cost
from assay_node.datasets.batches import damaged

FORMAT = 2
"""Format 1 kept coarse hashes beside every batch, and had no `profile`. It is read as it is."""


class Batch(Frozen):
    """Rows that were added together, and their budget."""

    accounts: tuple[str, ...]
    """The names under which the ledger charges it: its own, and those of rows that it repeats."""
    limit: Cost
    due: float | None = None
    """For a batch that a source fills: the time at which it is published."""


class Dataset(Frozen):
    """A manifest and its batches."""

    id: Hash
    manifest: Manifest
    batches: tuple[Batch, ...]
    withdrawn: bool = False

    @property
    def version(self) -> int:
        return len(self.batches)

    def published(self, now: float) -> Dataset:
        """Without a source's batch that is not yet due, and any after it."""
        early = (at for at, batch in enumerate(self.batches) if (batch.due or 0) > now)
        return self.model_copy(update={"batches": self.batches[: next(early, None)]})

    @property
    def accounts(self) -> list[str]:
        """The ledger's accounts of all its rows."""
        return sorted({account for batch in self.batches for account in batch.accounts})


class Catalogue:
    """Reads the list of data sets, and replaces it atomically."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._cached: tuple[bytes, list[Dataset]] = (b"", [])

    def read(self) -> list[Dataset]:
        try:
            content = self.path.read_bytes()
            if not content or content != self._cached[0]:
                stored = json.loads(content)
                if stored["format"] not in (1, FORMAT):
                    raise StorageError(
                        "unknown_format",
                        f"{self.path} has format {stored['format']}; this release reads up to "
                        f"{FORMAT}.",
                    )
                self._cached = content, list(map(Dataset.model_validate, stored["datasets"]))
        except FileNotFoundError:
            return []
        except (OSError, ValueError, KeyError, TypeError):
            raise damaged(self.path) from None
        return list(self._cached[1])

    def write(self, datasets: Iterable[Dataset]) -> None:
        stored = [each.model_dump(mode="json") for each in datasets]
        write_atomically(self.path, canonical({"format": FORMAT, "datasets": stored}))
