"""Anvil and the journal, which always agree.

Between two calls, Anvil holds exactly the journal's blocks. Whenever that is in doubt it is
discarded and rebuilt, so nobody ever reads a block that is not on disk.
"""

from __future__ import annotations

import gzip
import hmac
import logging
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from assay.chain.anvil import Anvil, AnvilError
from assay.chain.journal import Journal, JournalEntry
from assay_core.base.disk import write_atomically
from assay_core.base.errors import ProtocolError, StorageError, UnavailableError
from assay_core.chain.backup import PAGE_BYTES
from assay_core.chain.transactions import parse

SNAPSHOT_EVERY = 500
"""Mining slows as the state grows, so replaying all blocks would take quadratic time."""
_SMALL_STEP = 10
"""If the clock is set back by at most so many seconds, the chain's time waits for it."""
_WAIT_FOR_COPIES = 5.0
"""Seconds. It is well below the time for which a client waits for an answer."""

log = logging.getLogger(__name__)


class BlockCopy(JournalEntry):
    """A block as members keep it. Only this journal's secret gives the authentication code."""

    code: str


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
        self.acknowledged = self._journal.noted_height()
        """The highest block that the chain is known to have had."""
        self._writable_at = 0.0
        self._latest_hash = ""
        self._anvil: Anvil | None = None
        self._rebuild()

    def clock(self) -> int:
        """The next block's time. It follows the wall clock back, or one wrong time would last."""
        now = int(time.time())
        return self._latest_time if 0 < self._latest_time - now <= _SMALL_STEP else now

    def reload_if_changed(self) -> None:
        """Follow a journal that something else has cut or replaced while the chain ran."""
        if self._journal.changed():
            self.close()
            self._rebuild()

    def require_whole(self) -> None:
        """Without its newest blocks, the chain would give old answers and use numbers again."""
        if self.height < self.acknowledged:
            raise UnavailableError(
                "chain_rewound",
                f"The chain has lost its blocks after {self.height}; it had reached "
                f"{self.acknowledged}. It goes on once a member that has a copy connects, "
                "such as with `assay doctor`.",
            )

    def ask(self, method: str, *params: Any) -> Any:
        """Anvil's answer to a method that changes nothing."""
        try:
            return self._running().call(method, *params)
        except ConnectionError:
            self.close()
            return self._running().call(method, *params)

    def mine(self, transaction: str, timestamp: int, expected_hash: str | None = None) -> None:
        """Put the transaction into a block of its own, and that into the journal."""
        anvil = self._running()
        try:
            unfunded = _submit(anvil, transaction)
        except ConnectionError:
            self.close()
            raise
        try:
            if unfunded:
                _fund_and_submit(anvil, transaction)
            block = _mine(anvil, timestamp, self._latest_time)
            if len(block["transactions"]) != 1:
                raise UnavailableError("anvil_failed", "Anvil did not mine the transaction.")
            number, hashed = self.height + 1, block["hash"]
            if expected_hash not in (None, hashed):
                raise self._differs(number)
            self._journal.append(
                JournalEntry(number=number, time=timestamp, hash=hashed, transaction=transaction)
            )
        except BaseException:
            self.close()
            raise
        self.height, self._latest_time, self._latest_hash = number, timestamp, hashed
        self._acknowledge(number)

    def copies(self, first: int) -> list[BlockCopy]:
        """One page of blocks, from number `first` on."""
        page, parent, size = [], "", 0
        for entry in self._journal.entries_from(max(first - 1, 1)):
            if entry.number >= first:
                page.append(BlockCopy(**dict(entry), code=self._code(parent, entry)))
                if (size := size + len(entry.transaction)) > PAGE_BYTES:
                    break
            parent = entry.hash
        return page

    def restore(self, copies: Iterable[BlockCopy]) -> int:
        """Mine again, at their own times, the blocks that the chain lacks. Returns how many."""
        before = self.height
        for copy in copies:
            if copy.number <= self.height:
                continue
            if not hmac.compare_digest(
                copy.code.encode(), self._code(self._latest_hash, copy).encode()
            ):
                raise ProtocolError(
                    "chain_rewound",
                    f"The copy of block {copy.number} does not follow this chain's block "
                    f"{self.height}. Its operator must restore a newer journal.",
                )
            unnoticed_loss = copy.number > self.acknowledged
            self.mine(copy.transaction, copy.time, copy.hash)
            if unnoticed_loss:
                self._writable_at = time.monotonic() + _WAIT_FOR_COPIES
            log.warning("Block %d was lost, and is restored from a member's copy.", copy.number)
        return self.height - before

    def seconds_until_writable(self) -> float:
        """After a loss that only a member's copy revealed, other members may have later blocks.

        A new transaction would take their place, so it waits while the other members reconnect.
        """
        return max(self._writable_at - time.monotonic(), 0.0)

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

    def _code(self, parent: str, entry: JournalEntry) -> str:
        text = f"{parent} {entry.number} {entry.time} {entry.hash} {entry.transaction}"
        return hmac.digest(self._journal.header.secret.encode(), text.encode(), "sha256").hex()

    def _acknowledge(self, height: int) -> None:
        self.acknowledged = max(self.acknowledged, height)
        self._journal.note_height(self.acknowledged)

    def _running(self) -> Anvil:
        if self._anvil and self._anvil.alive():
            return self._anvil
        log.warning("Anvil has stopped. It is restored from the journal.")
        self.close()
        return self._rebuild()

    def _rebuild(self) -> Anvil:
        anvil = self._start()
        try:
            self._replay(anvil)
        except BaseException:
            anvil.stop()
            raise
        self._acknowledge(max(self.height, self.snapshot_height))
        if self.height < self.snapshot_height:
            anvil.stop()
            self._snapshot.unlink()
            return self._rebuild()
        if self.height < self.acknowledged:
            log.warning(
                "%s ends at block %d, but the chain had reached %d. It waits for a member's copy. "
                "To go on without those blocks, stop the chain and delete %s.",
                *(self._journal.path, self.height, self.acknowledged, self._journal.height_file),
            )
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
        latest = JournalEntry(
            number=0, time=self._journal.header.genesis_time, hash="", transaction=""
        )
        for entry in self._journal.entries():
            if entry.number > self.snapshot_height:
                with suppress(AnvilError):  # Then the hashes differ.
                    if _submit(anvil, entry.transaction):
                        _fund_and_submit(anvil, entry.transaction)
                block = _mine(anvil, entry.time, latest.time)
            if entry.number >= self.snapshot_height and block["hash"] != entry.hash:
                raise self._differs(entry.number)
            latest = entry
        self.height, self._latest_time, self._latest_hash = latest.number, latest.time, latest.hash

    def _differs(self, number: int) -> StorageError:
        return StorageError(
            "replay_differs",
            f"Block {number} does not come out as {self._journal.path} records it. Use "
            "the version of Anvil that made the chain, and no other chain's snapshot.",
        )


def _submit(anvil: Anvil, transaction: str) -> bool:
    """True if Anvil turned it down only because its sender cannot pay the fee that it offers."""
    try:
        anvil.call("eth_sendRawTransaction", transaction)
    except AnvilError as error:
        if "insufficient funds" not in str(error).lower():
            raise
        return True
    return False


def _fund_and_submit(anvil: Anvil, transaction: str) -> None:
    """Tools such as `cast` offer a fee even where gas is free. Ether has no other use here."""
    sent = parse(bytes.fromhex(transaction[2:]))
    anvil.call("anvil_setBalance", sent.sender, hex(sent.gas * sent.fee))
    anvil.call("eth_sendRawTransaction", transaction)


def _mine(anvil: Anvil, timestamp: int, previous: int) -> dict[str, Any]:
    if timestamp < previous:
        anvil.call("evm_setTime", timestamp)
    anvil.call("evm_mine", timestamp)
    return dict(anvil.call("eth_getBlockByNumber", "latest", False))
