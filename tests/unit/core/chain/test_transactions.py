import pytest
import rlp
from eth_account import Account

from assay_core.chain.signing import CURVE_ORDER, Key
from assay_core.chain.transactions import Transaction, parse, true_sender
from tests.unit.core.chain.consortium import refused

KEY, TO = Key(bytes(range(32))), "0x" + "ab" * 20
ACCESS = [{"address": TO, "storageKeys": ["0x" + "00" * 31 + "01"]}]
DYNAMIC = {"type": 2, "maxFeePerGas": 5, "maxPriorityFeePerGas": 1, "accessList": []}
KINDS = [
    {"gasPrice": 0},
    DYNAMIC,
    DYNAMIC | {"accessList": ACCESS},
    {"type": 1, "gasPrice": 2, "accessList": ACCESS},
]


def signed(kind, to=TO, chain_id=7):
    """The raw transaction, and the same as an endpoint reports it."""
    fields = {"chainId": chain_id, "nonce": 3, "gas": 10**6, "value": 0, **kind}
    body = {"to": bytes.fromhex(to[2:]) if to else b"", "data": b"\0\1"}
    done = Account.sign_transaction(fields | body, KEY.secret)
    fields |= {"v": done.v, "r": done.r, "s": done.s, "to": to, "input": "0x0001", "from": TO}
    reported = {name: hex(v) if isinstance(v, int) else v for name, v in fields.items()}
    return bytes(done.raw_transaction), reported


@pytest.mark.parametrize("to", [TO, None])
@pytest.mark.parametrize("kind", KINDS)
def test_the_sender_comes_from_the_signature(kind, to):
    raw, reported = signed(kind, to)
    assert true_sender(reported, 7) == KEY.address
    assert true_sender(reported, 8) != KEY.address
    assert true_sender(reported | {"input": "0x0002"}, 7) != KEY.address
    if kind.get("accessList"):
        with refused("bad_transaction"):
            parse(raw)
    else:
        fee = kind.get("maxFeePerGas", kind.get("gasPrice"))
        assert parse(raw) == Transaction(KEY.address, 7, 3, 10**6, to, 0, b"\0\1", fee)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("junk", [None, 5, "", "0x", "-0x1", "0x" + "f" * 99, [1], [{}], {"a": 1}])
def test_a_damaged_field_never_raises(kind, junk):
    reported = signed(kind)[1]
    for name in reported.keys() - {"from", "chainId"}:
        if not (name == "accessList" and not kind[name] and not junk):
            assert true_sender(reported | {name: junk}, 7) != KEY.address, name


def test_a_high_s_or_a_missing_chain_id_is_refused():
    raw, _ = signed(KINDS[0])
    *fields, v, r, s = rlp.decode(raw)
    mirrored = rlp.encode([*fields, 99 - int.from_bytes(v), r, CURVE_ORDER - int.from_bytes(s)])
    assert Account.recover_transaction(mirrored).lower() == KEY.address
    for bad in (mirrored, signed(KINDS[0], chain_id=None)[0], b"", b"\2", b"\2\xc0", raw[:-1]):
        with refused("bad_transaction"):
            parse(bad)
