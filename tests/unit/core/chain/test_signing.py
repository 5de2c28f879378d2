import pytest
from eth_account import Account
from eth_account.messages import encode_typed_data

from assay_core.base.errors import InputError, UnauthorisedError
from assay_core.base.frozen import sha256
from assay_core.chain.records import (
    Block,
    Deployment,
    Rotation,
    Seat,
    Settlement,
    Share,
    Statement,
    Terms,
    quorum,
)
from assay_core.chain.signing import CURVE_ORDER, Key, block_hash, signer
from assay_core.chain.transactions import sign_transaction
from assay_core.privacy.accounting import Cost

KEY = Key(bytes(range(32)))
A, B, H, J = "0x" + "0a" * 20, "0x" + "b0" * 20, "01" * 32, "fe" * 32
DEPLOYMENT = Deployment(chain_id=7, contract=A, id=H, first_block=1)
STATEMENT = Statement(kind="étape", job=J, content=H, expiry=9)
MESSAGES = [
    Terms(
        job=J,
        requester=A,
        purpose="prévoir",
        fingerprint=H,
        cost=Cost(mu2=2**63 - 1, delta=1),
        seats=[Seat(provider=p, dataset=H, first_batch=1, version=3) for p in (A, B)],
        sealed=True,
        deadline=5,
        expiry=6,
        details="00ff",
    ),
    Block(
        job=J,
        model=H,
        root=J,
        shares=[Share(score=2**32 - 1, rounds=2, credit=3, expelled=True)],
        time=1,
        expiry=2,
    ),
    Settlement(job=J, dataset=H, spent=Cost(mu2=1, delta=2), expiry=3),
    Rotation(member=A, successor=B, expiry=4),
    STATEMENT,
]
TYPES = {
    "Cost": "uint64 mu2,uint64 delta",
    "Seat": "address provider,bytes32 dataset,uint32 firstBatch,uint32 version",
    "Share": "uint32 score,uint32 rounds,uint64 credit,bool expelled",
    "Terms": "bytes32 job,address requester,string purpose,bytes32 fingerprint,bytes32 source,"
    "Cost cost,Seat[] seats,bool sealed,uint64 deadline,uint64 expiry,bytes details",
    "Block": "bytes32 job,bytes32 model,bytes32 root,Share[] shares,uint64 time,uint64 expiry",
    "Settlement": "bytes32 job,bytes32 dataset,Cost spent,uint64 expiry",
    "Rotation": "address member,address successor,uint64 expiry",
    "Statement": "string kind,bytes32 job,bytes32 content,uint64 expiry",
}


def typed(kind, value, types):
    """The value as eth_account takes it. Fills `types` with those that it meets."""
    if kind.endswith("[]"):
        return [typed(kind[:-2], item, types) for item in value]
    if kind not in TYPES:
        return bytes.fromhex(value) if kind.startswith("bytes") else value
    members = [member.split() for member in TYPES[kind].split(",")]
    types[kind] = [{"type": inner, "name": name} for inner, name in members]
    return {
        name: typed(inner, getattr(value, name.replace("Batch", "_batch")), types)
        for inner, name in members
    }


@pytest.mark.parametrize("message", MESSAGES, ids=lambda message: type(message).__name__)
def test_signatures_equal_those_of_eth_account(message):
    types = {}
    data = typed(type(message).__name__, message, types)
    domain = {"name": "Assay", "version": "1", "chainId": 7, "verifyingContract": A}
    signable = encode_typed_data(domain | {"salt": bytes.fromhex(H)}, types, data)
    expected = bytes(Account.sign_message(signable, KEY.secret).signature).hex()
    assert KEY.sign(DEPLOYMENT, message) == expected
    assert signer(DEPLOYMENT, message, expected) == Account.from_key(KEY.secret).address.lower()


def test_transactions_equal_those_of_eth_account():
    fields = {"chainId": 7, "nonce": 3, "gas": 10**6, "gasPrice": 0, "data": b"\0\1"}
    expected = Account.sign_transaction(fields | {"to": bytes.fromhex(A[2:])}, KEY.secret)
    assert sign_transaction(KEY, 7, 3, 10**6, A, b"\0\1") == expected.raw_transaction


@pytest.mark.parametrize("change", [{"chain_id": 8}, {"contract": B}, {"id": J}])
def test_a_signature_holds_in_one_deployment(change):
    signature = KEY.sign(DEPLOYMENT, STATEMENT)
    assert signer(DEPLOYMENT.model_copy(update=change), STATEMENT, signature) != KEY.address


def test_malformed_signatures_are_refused():
    good = KEY.sign(DEPLOYMENT, STATEMENT)
    high_s = f"{good[:64]}{CURVE_ORDER - int(good[64:128], 16):064x}{55 - int(good[128:], 16):02x}"
    out_of_range = ["00" * 64 + "1b", "ff" * 32 + good[64:], f"{5:064x}{good[64:]}"]
    for bad in ["", "zz", good[:-2], good + "00", good[:-2] + "00", *out_of_range, high_s]:
        with pytest.raises(UnauthorisedError):
            signer(DEPLOYMENT, STATEMENT, bad)


def test_a_key_is_checked_and_never_printed():
    for secret in [b"", b"\1", bytes(32), b"\xff" * 32]:
        with pytest.raises(InputError):
            Key(secret)
    assert KEY.secret.hex() not in repr(KEY)


def test_a_quorum_is_the_least_number_above_two_thirds():
    assert [quorum(size) for size in (1, 2, 3, 4, 5, 6, 16)] == [1, 2, 3, 3, 4, 5, 11]


def test_signatures_and_hashes_are_those_of_the_first_release():
    messages = [*MESSAGES, MESSAGES[1].model_copy(update={"shares": ()})]
    made = [KEY.sign(DEPLOYMENT, message) for message in messages]
    made.append(block_hash(H, 2, *messages[:2], A))
    made.append(sign_transaction(KEY, 7, 3, 10**6, None, b"\0\1").hex())
    expected = "4dd3eb4f7390b6df36c06f643084dd8a5a3659516ca65d5a9a17f8e3719caef5"
    assert sha256("".join(made).encode()) == expected
