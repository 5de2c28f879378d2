"""The contract, on any EVM chain, through standard `eth_*` methods only.

Every request also asks for the deployment id and the chain's height, so that no answer from a
chain that was reset or rewound is ever accepted.
"""

from __future__ import annotations

import secrets
import ssl
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, get_args

from assay_core.base.errors import InputError, ProtocolError
from assay_core.base.frozen import Address, Hash, Hex
from assay_core.chain import abi
from assay_core.chain.events import Event
from assay_core.chain.history import History
from assay_core.chain.records import (
    ROLES,
    Block,
    DatasetState,
    Deployment,
    JobState,
    Member,
    Receipt,
    Role,
    Rotation,
    SignedSettlement,
    Terms,
)
from assay_core.chain.rpc import Call, EndpointError, Rpc, result_of
from assay_core.chain.sender import Sender
from assay_core.chain.signing import Key, struct_hash
from assay_core.privacy.accounting import Cost

LOG_RANGE = 1000
"""The most chain blocks in one `eth_getLogs`."""
_BATCH = 50
_STATES: tuple[JobState, ...] = get_args(JobState)


def deploy(rpc: str, key: Key, verify: ssl.SSLContext | bool = True) -> Deployment:
    """Create the contract, with `key` as its admin."""
    link, salt = Rpc(rpc, verify), secrets.token_hex(32)
    try:
        chain_id = int(link.call("eth_chainId"), 16)
        sender = Sender(link, chain_id, key)
        code = bytes.fromhex(abi.artifact()["bytecode"][2:] + salt)
        estimate = int(link.call("eth_estimateGas", sender.describe(None, code)), 16)
        receipt = sender.send(None, code, estimate)
    finally:
        link.close()
    return Deployment(
        chain_id=chain_id,
        contract=receipt["contractAddress"].lower(),
        id=salt,
        first_block=int(receipt["blockNumber"], 16),
    )


@lru_cache(maxsize=1)
def _members(answer: str) -> tuple[Member, ...]:
    """Cached, since every provider asks every few seconds, and the answer seldom changes."""
    return tuple(Member(**found) for found in abi.decode_result("members", answer))


class Chain:
    """A client of one deployment, safe to share between threads. A write returns once mined."""

    def __init__(
        self,
        rpc: str,
        deployment: Deployment,
        key: Key | None = None,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        self.deployment = deployment
        self._rpc = Rpc(rpc, verify)
        self._sender = Sender(self._rpc, deployment.chain_id, key) if key else None
        self._id_call = self._call("deploymentId")
        self._height = 0
        self._checkpoint: tuple[int, str] | None = None
        """The number and hash of the last chain block whose events were read."""
        self._syncing = threading.Lock()
        self._readings = self._read_through = 0
        """How many readings of the history have begun, and the last that succeeded."""
        self._history, self._cursor = History(), deployment.first_block

    @property
    def unreachable(self) -> bool:
        return self._rpc.unreachable

    def admit(
        self, address: Address, name: str, roles: Sequence[Role], organisation: str
    ) -> Receipt:
        if unknown := set(roles) - set(ROLES):
            raise InputError("bad_roles", f"{min(unknown)!r} is not one of {', '.join(ROLES)}.")
        bits = sum(1 << ROLES.index(role) for role in set(roles))
        return self._write("admit", address, name, bits, organisation)

    def revoke(self, name: str) -> Receipt:
        return self._write("revoke", name)

    def announce(self, exchange_key: Hex, url: str) -> Receipt:
        return self._write("announce", exchange_key, url)

    def rotate(self, new_key: Key) -> Receipt:
        """Move the membership to `new_key`, with which this client then sends."""
        old, expiry = self._own_sender().key.address, self.now() + 600
        rotation = Rotation(member=old, successor=new_key.address, expiry=expiry)
        proof = new_key.sign(self.deployment, rotation)
        receipt = self._write("rotate", new_key.address, expiry, proof)
        self._sender = Sender(self._rpc, self.deployment.chain_id, new_key)
        return receipt

    def revoke_grant(self, id: Hash) -> Receipt:
        return self._write("revokeGrant", id)

    def offer_admin(self, address: Address) -> Receipt:
        return self._write("transferOwnership", address)

    def accept_admin(self) -> Receipt:
        return self._write("acceptOwnership")

    def register(self, id: Hash, name: str, listing: Hash, limit: Cost, spent: Cost) -> Receipt:
        return self._write("register", id, name, listing, limit, spent)

    def append(self, id: Hash, listing: Hash, limit: Cost, spent: Cost) -> Receipt:
        return self._write("append", id, listing, limit, spent)

    def charge(self, id: Hash, batch: int, cost: Cost) -> Receipt:
        """Add `cost` to what the batch has spent."""
        return self._write("charge", id, batch, cost)

    def withdraw(self, id: Hash) -> Receipt:
        return self._write("withdraw", id)

    def open(self, terms: Terms, consents: Sequence[Hex]) -> Receipt:
        return self._write("open", terms, consents)

    def reuse(self, terms: Terms, consents: Sequence[Hex]) -> Receipt:
        return self._write("reuse", terms, consents)

    def commit(
        self,
        terms: Terms,
        block: Block,
        votes: Sequence[Hex],
        settlements: Sequence[SignedSettlement],
    ) -> Receipt:
        return self._write("commit", terms, block, votes, settlements)

    def close(self, terms: Terms, cause: str, settlements: Sequence[SignedSettlement]) -> Receipt:
        return self._write("close", terms, cause, settlements)

    def settle(self, terms: Terms, settlement: SignedSettlement) -> Receipt:
        return self._write("settle", terms, settlement)

    def admin(self) -> Address:
        return str(self._read("owner"))

    def member(self, address: Address) -> Member | None:
        """The member whose current address this is. A revoked one comes back not `active`."""
        found = self._read("member", address)
        return Member(**found) if found["name"] and found["address"] == address.lower() else None

    def members(self) -> list[Member]:
        return list(_members(*self.ask(self._call("members"))))

    def dataset(self, id: Hash) -> DatasetState | None:
        found = self._read("dataset", id)
        return DatasetState(**found) if found["budgets"] else None

    def job_state(self, id: Hash) -> JobState:
        return _STATES[int(self._read("jobState", id)["state"])]

    def is_open(self, terms: Terms) -> bool:
        """Whether the job is open, with exactly these terms."""
        found = self._read("jobState", terms.job)
        return (_STATES[found["state"]], found["terms"]) == ("open", struct_hash(terms).hex())

    def grant_revoked(self, requester: Address, id: Hash) -> bool:
        return bool(self._read("grantRevoked", requester, id))

    def now(self) -> int:
        """The latest block's timestamp; behind the gate, the one that a new block would get."""
        return int(self._read("clock"))

    def events(self, start: int = 0) -> tuple[list[Event], int]:
        """All events from chain block `start` on, and the `start` for the next call."""
        latest = self._latest_block()
        found: list[Event] = []
        start, span = max(start, self.deployment.first_block), LOG_RANGE
        while start <= latest:
            end = min(start + span - 1, latest)
            query = {"address": self.deployment.contract, "fromBlock": hex(start)}
            try:
                (logs,) = self.ask(("eth_getLogs", [{**query, "toBlock": hex(end)}]))
            except EndpointError:
                if start == end:
                    raise
                span = (end - start + 1) // 2  # This endpoint has a tighter limit.
                continue
            found += filter(None, map(abi.decode_event, logs))
            start = end + 1
        return found, start

    def events_of(self, *transactions: str) -> list[Event]:
        """The contract's events in these transactions, without reading the rest of history."""
        receipts = self.ask(*(("eth_getTransactionReceipt", [sent]) for sent in transactions))
        logs = (log for receipt in receipts if receipt for log in receipt["logs"])
        own = (log for log in logs if log["address"].lower() == self.deployment.contract)
        return list(filter(None, map(abi.decode_event, own)))

    def transactions(self, hashes: Sequence[str]) -> dict[str, Any]:
        """Each transaction as the endpoint gives it, or None where it has none."""
        found: list[Any] = []
        for start in range(0, len(hashes), _BATCH):
            part = hashes[start : start + _BATCH]
            found += self.ask(*(("eth_getTransactionByHash", [sent]) for sent in part))
        return dict(zip(hashes, found, strict=True))

    def history(self) -> History:
        """The state as of now. What it returns never changes, so any thread may read it."""
        asked = self._readings
        with self._syncing:
            if self._read_through > asked:  # A reading that began after this call has ended.
                return self._history
            self._readings += 1
            events, cursor = self.events(self._cursor)
            history = self._history.copy() if events else self._history
            for event in events:
                history.apply(event)
            self._history, self._cursor, self._read_through = history, cursor, self._readings
            return history

    @property
    def last_history(self) -> History:
        """The newest state that any thread has read."""
        return self._history

    def disconnect(self) -> None:
        self._rpc.close()

    def _latest_block(self) -> int:
        """Also notices a chain that was rewound and has since grown past its old height."""
        checkpoint = self._checkpoint
        tags = ["latest", hex(checkpoint[0])] if checkpoint else ["latest"]
        blocks = self.ask(*(("eth_getBlockByNumber", [tag, False]) for tag in tags))
        if checkpoint and (blocks[1] or {}).get("hash") != checkpoint[1]:
            raise self._rewound(f"its block {checkpoint[0]} has changed")
        number = int(blocks[0]["number"], 16)
        self._checkpoint = number, blocks[0]["hash"]
        return number

    def _call(self, function: str, *arguments: object) -> Call:
        data = "0x" + abi.encode_call(function, *arguments).hex()
        return "eth_call", [{"to": self.deployment.contract, "data": data}, "latest"]

    def _read(self, function: str, *arguments: object) -> Any:
        return abi.decode_result(function, *self.ask(self._call(function, *arguments)))

    def _write(self, function: str, *arguments: object) -> Receipt:
        sender, contract = self._own_sender(), self.deployment.contract
        data = abi.encode_call(function, *arguments)
        (estimate,) = self.ask(("eth_estimateGas", [sender.describe(contract, data)]))
        receipt = sender.send(contract, data, int(estimate, 16))
        number = int(receipt["blockNumber"], 16)
        self._height = max(self._height, number)
        return Receipt(
            transaction=receipt["transactionHash"],
            chain_block=number,
            gas=int(receipt["gasUsed"], 16),
        )

    def ask(self, *calls: Call) -> list[Any]:
        """The results of JSON-RPC calls, from a chain that was neither reset nor rewound."""
        seen = self._height
        chain_id, salt, height, *replies = self._rpc.batch(
            ("eth_chainId", []), self._id_call, ("eth_blockNumber", []), *calls
        )
        if (
            int(result_of(chain_id), 16) != self.deployment.chain_id
            or result_of(salt) != "0x" + self.deployment.id
        ):
            raise ProtocolError(
                "wrong_chain",
                f"The chain at {self._rpc.name} does not hold deployment {self.deployment.id}. "
                "It was reset, or belongs to another network: check the address.",
            )
        number = int(result_of(height), 16)
        if number < seen:
            raise self._rewound(f"it had reached block {seen}, and is now at {number}")
        self._height = max(self._height, number)
        return [result_of(reply) for reply in replies]

    def _rewound(self, evidence: str) -> ProtocolError:
        return ProtocolError(
            "chain_rewound",
            f"The chain at {self._rpc.name} went backwards: {evidence}. Restore its latest data, "
            "or restart this process to accept the loss.",
        )

    def _own_sender(self) -> Sender:
        if self._sender is None:
            raise InputError("no_key", "Writing to the chain needs a key, and none was given.")
        return self._sender
