"""What a caller may ask of the chain: standard reads, and transactions that emit an event."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any

from pydantic import ValidationError

from assay.chain.anvil import GAS_LIMIT, AnvilError
from assay.chain.filters import Filter, Filters
from assay.chain.journaled import BlockCopy, JournaledChain
from assay.chain.readers import Readers
from assay_core.base.errors import AssayError, InputError, LimitError, RefusedError
from assay_core.chain import abi
from assay_core.chain.signing import keccak
from assay_core.chain.transactions import Transaction, parse

MAX_LOG_RANGE = 5000
MAX_HEADERS = 1024
"""The most blocks in one fee history, or in one answer of a block filter."""
MAX_FEE = 10**12
MAX_TRANSACTION = 512 * 1024

READS = frozenset(
    {
        "eth_blockNumber",
        "eth_chainId",
        "eth_getBalance",
        "eth_getBlockByHash",
        "eth_getBlockByNumber",
        "eth_getBlockReceipts",
        "eth_getBlockTransactionCountByHash",
        "eth_getBlockTransactionCountByNumber",
        "eth_getCode",
        "eth_getStorageAt",
        "eth_getTransactionByBlockHashAndIndex",
        "eth_getTransactionByBlockNumberAndIndex",
        "eth_getTransactionByHash",
        "eth_getTransactionCount",
        "eth_getTransactionReceipt",
        "eth_syncing",
        "net_version",
        "web3_clientVersion",
    }
)
_CHECKED = {"eth_sendRawTransaction", "eth_call", "eth_estimateGas", "eth_getLogs"}
_CHECKED |= {"eth_feeHistory", "eth_newFilter", "eth_newBlockFilter", "eth_uninstallFilter"}
_CHECKED |= {"eth_getFilterChanges", "eth_getFilterLogs", "assay_getBlocks", "assay_restoreBlocks"}
_DEPLOYMENT_ID = "0x" + abi.encode_call("deploymentId").hex()
_MAX_FILTER = 2**14
_LATEST = ("latest", "pending", "safe", "finalized", None)
_CALL_FIELDS = ("from", "to", "data", "input", "gas", "value")


class Gate:
    """Answers JSON-RPC requests, and refuses those that a member may not make."""

    def __init__(self, chain: JournaledChain, readers: Readers) -> None:
        self._chain = chain
        self._readers = readers
        self._filters = Filters()

    def answer(
        self, request: object, caller: Hashable, refusal: AssayError | None
    ) -> dict[str, Any]:
        """The JSON-RPC reply to one request. With a `refusal`, only a public one gets a result."""
        fields = request if isinstance(request, dict) else {}
        reply = {"jsonrpc": "2.0", "id": id_of(request)}
        method, params = fields.get("method"), fields.get("params", [])
        try:
            if not isinstance(method, str) or not isinstance(params, list):
                raise InputError("bad_request", "A request has a method and a list of params.")
            if not is_public(request):
                self._chain.require_whole()
                if refusal:
                    raise refusal
            return {**reply, "result": self._dispatch(method, params, caller)}
        except AnvilError as error:
            return {**reply, "error": error.error}
        except AssayError as error:
            return {**failure(error), **reply}

    def _dispatch(self, method: str, params: list[Any], caller: Hashable) -> Any:
        match method, params:
            case "eth_sendRawTransaction", [str(raw)]:
                return self._send(raw)
            case (("eth_call" | "eth_estimateGas"), [dict(call), *tag]) if len(tag) <= 1:
                return self._simulate(method, call, *tag)
            case "eth_getLogs", [dict(query)]:
                return self._logs(query)
            case "eth_feeHistory", [count, newest, *rest] if len(rest) <= 1:
                return self._fee_history(count, newest, *rest)
            case "eth_newFilter", [dict(query)]:
                return self._filters.add(caller, self._log_filter(query))
            case "eth_newBlockFilter", []:
                return self._filters.add(caller, Filter(None, self._chain.height + 1))
            case "eth_getFilterChanges", [str(id)]:
                return self._changes(self._filters.get(caller, id))
            case "eth_getFilterLogs", [str(id)]:
                watched = self._filters.get(caller, id).query
                return [] if watched is None else self._logs(watched)
            case "eth_uninstallFilter", [str(id)]:
                return self._filters.remove(caller, id)
            case "eth_accounts", []:
                return []
            case "assay_getBlocks", [int(first)]:
                return [copy.model_dump() for copy in self._chain.copies(first)]
            case "assay_restoreBlocks", [list(copies)]:
                return self._restore(copies)
            case (("eth_gasPrice" | "eth_maxPriorityFeePerGas"), _):
                return "0x0"
        if method not in READS | _CHECKED:
            raise RefusedError("method_not_allowed", f"The gate does not offer {method[:64]!r}.")
        if method in _CHECKED or not all(isinstance(param, str | int) for param in params):
            raise InputError("bad_request", f"These are not the standard params of {method}.")
        return self._chain.ask(method, *params)

    def _simulate(self, method: str, call: dict[str, Any], tag: object = "latest") -> Any:
        """Runs at the wall clock's time, however long ago the latest block was mined."""
        if tag not in (*_LATEST, hex(self._chain.height)):
            raise RefusedError("state_pruned", "Only the latest state is kept. Read the logs.")
        fields = {name: call[name] for name in _CALL_FIELDS if call.get(name) is not None}
        if not all(isinstance(value, str) for value in fields.values()):
            raise InputError("bad_request", "The fields of a call are hex strings.")
        if "to" not in fields:
            self._require_admin(fields.get("from", ""))
        fields["gas"] = hex(min(_quantity(fields.get("gas", hex(GAS_LIMIT))), GAS_LIMIT))
        now = self._chain.clock()
        if method == "eth_call":
            return self._chain.ask(method, fields, "latest", None, {"time": hex(now)})
        # One run, where Anvil's own search takes ten. A third more covers refunds (at most a
        # fifth of the gas) and the 1/64 that each call holds back.
        return hex(min(int(self._trace(fields, now)["gasUsed"], 16) * 4 // 3, GAS_LIMIT))

    def _trace(self, call: dict[str, Any], now: int) -> dict[str, Any]:
        """Run a call without keeping its effects. A revert is raised, with its data."""
        options = {
            "tracer": "callTracer",
            "tracerConfig": {"withLog": True},
            "blockOverrides": {"time": hex(now)},
        }
        trace: dict[str, Any] = self._chain.ask("debug_traceCall", call, "latest", options)
        if "error" in trace:
            raise AnvilError({"code": 3, "message": trace["error"], "data": trace.get("output")})
        return trace

    def _logs(self, query: dict[str, Any]) -> Any:
        first, last = (self._block_number(query.get(end)) for end in ("fromBlock", "toBlock"))
        if min(last, self._chain.height) - first >= MAX_LOG_RANGE:
            raise LimitError("range_too_wide", f"Ask for at most {MAX_LOG_RANGE} blocks at once.")
        return self._chain.ask("eth_getLogs", query)

    def _log_filter(self, query: dict[str, Any]) -> Filter:
        fields = ("address", "topics", "fromBlock", "toBlock")
        query = {name: query[name] for name in fields if query.get(name) is not None}
        if len(str(query)) > _MAX_FILTER:
            raise LimitError("too_large", f"A filter has at most {_MAX_FILTER} characters.")
        self._logs({**query, "fromBlock": "latest", "toBlock": "latest"})  # It names any fault.
        return Filter(query, self._chain.height + 1)

    def _changes(self, watched: Filter) -> Any:
        """What is new since the last call. After a long pause it comes in several parts."""
        first, query = watched.next_block, watched.query
        if query is None:
            last = min(self._chain.height, first + MAX_HEADERS - 1)
            found = [self._header(number)["hash"] for number in range(first, last + 1)]
        else:
            last = min(self._chain.height, first + MAX_LOG_RANGE - 1)
            if query.get("fromBlock") not in _LATEST:
                first = max(first, self._block_number(query["fromBlock"]))
            end = min(last, self._block_number(query.get("toBlock")))
            span = {"fromBlock": hex(first), "toBlock": hex(end)}
            found = self._logs(query | span) if first <= end else []
        watched.next_block = last + 1
        return found

    def _fee_history(self, count: object, newest: object, percentiles: object = None) -> Any:
        """Anvil's own history lacks the blocks that it loaded from a snapshot."""
        if not isinstance(percentiles, list | None) or len(percentiles or ()) > 100:
            raise InputError("bad_request", "Give a list of at most 100 percentiles.")
        last = min(self._block_number(newest), self._chain.height)
        wanted = count if isinstance(count, int) else _quantity(count)
        numbers = range(last + 1 - max(min(wanted, MAX_HEADERS, last + 1), 0), last + 1)
        return {
            "oldestBlock": hex(numbers.start),
            "baseFeePerGas": ["0x0"] * (len(numbers) + 1),
            "gasUsedRatio": [int(self._header(n)["gasUsed"], 16) / GAS_LIMIT for n in numbers],
            "reward": [["0x0"] * len(percentiles or ())] * len(numbers),
        }

    def _header(self, number: int) -> Any:
        return self._chain.ask("eth_getBlockByNumber", hex(number), False)

    def _block_number(self, tag: object) -> int:
        if tag in _LATEST:
            return self._chain.height
        return 0 if tag == "earliest" else _quantity(tag)

    def _restore(self, copies: list[Any]) -> int:
        try:
            return self._chain.restore([BlockCopy.model_validate(copy) for copy in copies])
        except ValidationError:
            raise InputError("bad_request", "Send blocks as assay_getBlocks gave them.") from None

    def _send(self, text: str) -> str:
        if len(text) > 2 + 2 * MAX_TRANSACTION:
            raise LimitError("too_large", f"A transaction has at most {MAX_TRANSACTION} bytes.")
        try:
            raw = bytes.fromhex(text.removeprefix("0x"))
        except ValueError:
            raise InputError("bad_transaction", "The transaction is not hex.") from None
        now = self._chain.clock()
        self._check(parse(raw), now)
        self._chain.mine("0x" + raw.hex(), now)
        return "0x" + keccak(raw).hex()

    def _check(self, sent: Transaction, now: int) -> None:
        """Gas is free, so only a transaction that succeeds and emits an event is mined."""
        if sent.chain_id != self._chain.chain_id:
            raise RefusedError("wrong_chain", f"This chain's id is {self._chain.chain_id}.")
        nonce = int(self._chain.ask("eth_getTransactionCount", sent.sender, "latest"), 16)
        if sent.nonce != nonce:
            side = "low" if sent.nonce < nonce else "high"
            raise RefusedError("bad_nonce", f"nonce too {side}: the next is {nonce}.")
        if sent.gas > GAS_LIMIT:
            raise LimitError("too_large", f"A transaction may use at most {GAS_LIMIT} gas.")
        if sent.fee > MAX_FEE:
            raise LimitError("too_large", f"Gas is free here. Offer at most {MAX_FEE} wei for it.")
        if sent.to is None:
            self._require_admin(sent.sender)
        call = {"from": sent.sender, "to": sent.to, "data": "0x" + sent.data.hex()}
        trace = self._trace({**call, "gas": hex(sent.gas)}, now)
        if sent.value or (sent.to and not _records_an_event(trace)):
            raise RefusedError(
                "no_effect", "The gate takes only calls to a contract that record an event."
            )

    def _require_admin(self, sender: str) -> None:
        if sender.lower() not in self._readers.admins:
            raise RefusedError("not_admin", "Only the admin creates contracts.")


def is_public(request: object) -> bool:
    """Anyone may check a network file against the chain, and give back blocks that it lost."""
    match request:
        case {"method": "eth_chainId" | "eth_blockNumber" | "assay_restoreBlocks"}:
            return True
        case {"method": "eth_call", "params": [{"to": str(), "data": data}, "latest"]}:
            return bool(data == _DEPLOYMENT_ID)
    return False


def is_write(request: object) -> bool:
    writes = ("eth_sendRawTransaction", "assay_restoreBlocks")
    return isinstance(request, dict) and request.get("method") in writes


def is_transaction(request: object) -> bool:
    return isinstance(request, dict) and request.get("method") == "eth_sendRawTransaction"


def id_of(request: object) -> str | int | None:
    number = request.get("id") if isinstance(request, dict) else None
    return number if isinstance(number, str | int) else None


def failure(error: AssayError) -> dict[str, Any]:
    """A JSON-RPC error, whose `data` carries Assay's code for the cause."""
    numbers = {"method_not_allowed": -32601, "bad_request": -32600, "bad_json": -32700}
    number = -32603 if error.status >= 500 else numbers.get(error.code, -32000)
    content = {"code": number, "message": error.message, "data": {"assay": error.code}}
    return {"jsonrpc": "2.0", "id": None, "error": content}


def _records_an_event(trace: dict[str, Any]) -> bool:
    """The contract's libraries record theirs in calls of their own."""
    calls = (call for call in trace.get("calls") or () if "error" not in call)
    return bool(trace.get("logs")) or any(map(_records_an_event, calls))


def _quantity(text: object) -> int:
    if not isinstance(text, str) or not re.fullmatch("0x[0-9a-fA-F]{1,16}", text):
        raise InputError("bad_request", "A block number or an amount of gas is hex, such as 0x1f.")
    return int(text, 16)
