"""Anvil and the journal, which always agree.

Between two calls, Anvil holds exactly the journal's blocks. Whenever that is in doubt it is
discarded and rebuilt, so nobody ever reads a block that is not on disk.
"""

from __future__ import annotations

import gzip
import logging
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from assay.chain.anvil import Anvil, AnvilError
from assay.chain.journal import Journal, JournalEntry
from assay_core.base.disk import write_atomically
from assay_core.base.errors import StorageError, UnavailableError

SNAPSHOT_EVERY = 500
"""Mining slows as the state grows, so replaying all blocks would take quadratic time."""

log = logging.getLogger(__name__)


class JournaledChain:
    """An Anvil process whose blocks are all in the journal. For one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self._snapshot = folder / "snapshot-1.json.gz"
        if self._snapshot.exists() and not (folder / "journal").exists():
            raise StorageError(
                "journal_damaged", f"{folder} has lost its journal. Restore it from a backup."
            )
        self._journal = Journal(folder / "journal")
        self.chain_id = self._journal.header.chain_id
        self.height = self.snapshot_height = self._latest_time = 0
        self._anvil: Anvil | None = None
        self._restore()

    def clock(self) -> int:
        """The next block's time: the wall clock's, unless that was set back."""
        return max(int(time.time()), self._latest_time)

    def ask(self, method: str, *params: Any) -> Any:
        """Anvil's answer to a method that changes nothing."""
        try:
            return self._running().call(method, *params)
        except ConnectionError:
            self.close()
            return self._running().call(method, *params)

    def mine(self, transaction: str, timestamp: int) -> None:
        """Put the transaction into a block of its own, and that into the journal."""
        anvil = self._running()
        try:
            anvil.call("eth_sendRawTransaction", transaction)
        except ConnectionError:
            self.close()
            raise
        try:
            block = _mine(anvil, timestamp)
            if len(block["transactions"]) != 1:
                raise UnavailableError("anvil_failed", "Anvil did not mine the transaction.")
            number, hashed = self.height + 1, block["hash"]
            self._journal.append(
                JournalEntry(number=number, time=timestamp, hash=hashed, transaction=transaction)
            )
        except BaseException:
            self.close()
            raise
        self.height, self._latest_time = number, timestamp

    def take_snapshot(self) -> None:
        """A failure costs only time at the next start."""
        self.snapshot_height = self.height
        try:
            write_atomically(self._snapshot, bytes.fromhex(self.ask("anvil_dumpState")[2:]))
        except (StorageError, AnvilError, ConnectionError) as error:
            log.warning("No snapshot was taken: %s", error)

    def close(self) -> None:
        if self._anvil:
            self._anvil.stop()
        self._anvil = None

    def _running(self) -> Anvil:
        if self._anvil and self._anvil.alive():
            return self._anvil
        log.warning("Anvil has stopped. It is restored from the journal.")
        self.close()
        return self._restore()

    def _restore(self) -> Anvil:
        anvil = self._start()
        try:
            self._replay(anvil)
        except BaseException:
            anvil.stop()
            raise
        self._anvil = anvil
        return anvil

    def _start(self) -> Anvil:
        genesis = self.chain_id, self._journal.header.genesis_time
        if self._snapshot.exists():
            try:
                with tempfile.NamedTemporaryFile(suffix=".json") as state:
                    with gzip.open(self._snapshot) as packed:
                        shutil.copyfileobj(packed, state)
                    state.flush()
                    return Anvil(*genesis, Path(state.name))
            except (OSError, EOFError, zlib.error, UnavailableError) as error:
                log.warning("%s is unusable (%s). All blocks are replayed.", self._snapshot, error)
        try:
            return Anvil(*genesis)
        except OSError as error:
            raise StorageError("write_failed", f"Cannot start Anvil: {error}.") from error

    def _replay(self, anvil: Anvil) -> None:
        block = anvil.call("eth_getBlockByNumber", "latest", False)
        self.snapshot_height = int(block["number"], 16)
        height, self._latest_time = 0, self._journal.header.genesis_time
        for entry in self._journal.entries():
            height, self._latest_time = entry.number, entry.time
            if height > self.snapshot_height:
                with suppress(AnvilError):  # Then the hashes differ.
                    anvil.call("eth_sendRawTransaction", entry.transaction)
                block = _mine(anvil, entry.time)
            if height >= self.snapshot_height and block["hash"] != entry.hash:
                raise StorageError(
                    "replay_differs",
                    f"Block {height} does not come out as {self._journal.path} records it. Use "
                    "the version of Anvil that made the chain, and no other chain's snapshot.",
                )
        if height < (reached := max(self.snapshot_height, self.height)):
            raise StorageError(
                "journal_damaged",
                f"{self._journal.path} ends at block {height}, but the chain had reached "
                f"{reached}. Restore it from a backup.",
            )
        self.height = height


def _mine(anvil: Anvil, timestamp: int) -> dict[str, Any]:
    anvil.call("evm_mine", timestamp)
    return dict(anvil.call("eth_getBlockByNumber", "latest", False))
