"""Whatever our parsers are given, they return something usable or raise an AssayError."""

import base64
import json
import subprocess
import sys
import zlib
from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.numpy import load, save

from assay.chain.journal import Journal, JournalEntry
from assay.simulation import simulate
from assay_core.base.errors import AssayError
from assay_core.chain.signing import Key
from assay_core.data.reading import read_bytes
from assay_core.models.model import Model
from assay_core.models.task import Task
from assay_core.privacy.accounting import cost_of
from assay_core.privacy.grid import pack_keys, pack_values, unpack_keys, unpack_values
from assay_core.privacy.steps import Examples
from assay_core.protocol.details import Details, decrypt, encrypt, exchange_key, public_hex
from assay_core.protocol.grants import grant_in, issue
from assay_core.protocol.messages import Down
from assay_core.protocol.wire import unpack
from assay_core.workflows.validation import pack_rows, unpack_rows
from tests.bad_input.mutation import DEPLOYMENT, damaged_bytes, damaged_tree, fuzz
from tests.privacy_audit.jobs import COLUMNS, ordinary

KEY = Key(b"\1" * 32)
DETAILS = Details(target="power", features=("heat",), model="auto", epsilon=1)
TENSORS = arrays.arrays(
    st.sampled_from(["i1", "i4", "i8", "u1", "u8", "f2", "f4", "f8", "?", "c8"]),
    arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3),
)


def damaged_file(sound, metadata=None):
    """A safetensors file with damaged bytes, or a sound one with one tensor exchanged."""
    tensors = load(sound)
    exchanges = st.dictionaries(st.sampled_from([*sorted(tensors), "other"]), TENSORS, max_size=2)
    return damaged_bytes(sound) | exchanges.map(lambda new: save(tensors | new, metadata))


@fuzz
@given(st.data())
def test_releases(data):
    values = np.arange(20) * 30.0 ** (np.arange(20) == 9)
    with suppress(AssayError):
        found = unpack_values(data.draw(damaged_file(pack_values(values))), 20)
        assert (found.shape, found.dtype.kind) == ((20,), "i")
    keys = {"a": 3, "é": 9}
    encoded = damaged_tree(keys).map(lambda tree: json.dumps(tree).encode())
    with suppress(AssayError):
        found = unpack_keys(data.draw(damaged_bytes(pack_keys(keys)) | encoded))
        assert all(type(weight) is int and 0 < weight < 2**31 for weight in found.values())


@fuzz
@given(st.data())
def test_validation_rows(data):
    columns = tuple(COLUMNS[name] for name in ("power", "state", "note", "window"))
    with suppress(AssayError):
        rows = unpack_rows(data.draw(damaged_file(pack_rows(ordinary(2), columns))), columns)
        assert [rows[c.name].shape for c in columns] == [(2, *c.shape) for c in columns]
        assert rows["power"].dtype == np.float64
        assert all(text is None or text.encode() for text in (*rows["state"], *rows["note"]))


@fuzz
@given(st.data())
def test_tokens(data):
    token = issue(KEY, DEPLOYMENT, 60, cost_of(1.0))
    fields = json.loads(base64.urlsafe_b64decode(token.removeprefix("assay1_") + "=="))
    encoded = damaged_tree(fields).map(lambda t: base64.urlsafe_b64encode(json.dumps(t).encode()))
    damaged = data.draw(damaged_bytes(token.encode()) | encoded).decode("latin-1")
    with suppress(AssayError):
        grant = grant_in(damaged)
        if grant != grant_in(token):
            grant.holder(type("Chain", (), {"deployment": DEPLOYMENT}))
            pytest.fail("An altered grant was accepted.")


@fuzz
@given(st.data())
def test_details(data):
    sound = bytes.fromhex(encrypt(DETAILS, b"seed", [public_hex(exchange_key(KEY))]))
    no_key = st.just(sound[:1] + bytes(32) + sound[33:])
    assert decrypt(data.draw(damaged_bytes(sound) | no_key).hex(), KEY) in (None, DETAILS)


def test_one_readers_unusable_key_stops_no_other_reader():
    readers = ["00" * 32, "ab", public_hex(exchange_key(KEY))]
    assert decrypt(encrypt(DETAILS, b"seed", readers), KEY) == DETAILS


def test_more_names_than_a_share_record_holds_are_refused():
    with pytest.raises(AssayError, match="fewer features"):
        encrypt(DETAILS.model_copy(update={"features": ("x" * 40,) * 2_000}), b"seed", [])


@pytest.fixture(scope="module", params=["auto", "mlp"])
def model(request):
    features = [COLUMNS[name] for name in ("heat", "shift", "note", "window")]
    task = Task(
        target=COLUMNS["state"], features=features, model=request.param, epsilon=30, rounds=1
    )
    return simulate(task, [ordinary(1_000)]).model.described({})


@fuzz
@given(data=st.data())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_model_files(model, data):
    header = model.header.model_dump(mode="json")
    encoded = damaged_tree(header).map(lambda t: save(model.tensors, {"assay": json.dumps(t)}))
    files = damaged_file(model.to_bytes(), {"assay": json.dumps(header)})
    with suppress(AssayError):
        found = Model.from_bytes(data.draw(encoded | files))
        if {*found.features} <= {*model.features}:
            assert found.outputs(Examples(ordinary(2))).shape == (2, len(found.labels))


@fuzz
@given(data=st.data())
def test_the_journal_loses_at_most_a_torn_last_line(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "journal"
    entries = [JournalEntry(number=n, time=n, hash="0x1", transaction="0x2") for n in (1, 2, 3)]
    documents = [{"format": 1}, *(entry.model_dump() for entry in entries)]

    def written(documents):
        lines = [json.dumps(document).encode() for document in documents]
        return b"".join(b"%08x %s\n" % (zlib.crc32(line), line) for line in lines)

    path.write_bytes(content := data.draw(damaged_bytes(written(documents))))
    with suppress(AssayError):
        found = list(Journal(path).entries())
        assert found == entries[: len(found)]
        assert len(found) >= content.count(b"\n") - 1
    path.write_bytes(written(data.draw(damaged_tree(documents))))
    with suppress(AssayError):
        list(Journal(path).entries())


@pytest.mark.parametrize(
    "content",
    [b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", msgpack.packb([[[]] * 50_000] * 50), "text"],
    ids=["deep", "a false length", "many items", "text"],
)
def test_a_message_that_would_fill_the_memory_is_refused(content):
    with pytest.raises(AssayError, match="This is no Down"):
        unpack(Down, content)


@pytest.mark.parametrize(
    "read",
    [
        lambda deep: read_bytes(deep.encode(), "rows.json"),
        lambda deep: Model.from_bytes(save({}, {"assay": deep})),
    ],
    ids=["rows", "model"],
)
def test_deep_nesting_is_refused_whatever_the_recursion_limit(read):
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(100_000)  # Importing web3 does this.
    try:
        with pytest.raises(AssayError):
            read("[" * 1_000_000)
    finally:
        sys.setrecursionlimit(before)


def test_a_deeply_nested_transaction_does_not_end_a_process_that_holds_a_key(tmp_path):
    code = """
import pathlib, sys
from rlp.codec import length_prefix
from assay_core.chain import transactions
from assay_core.config.home import Home
Home(pathlib.Path(sys.argv[1])).ensure_key()
nested = b""
for _ in range(20_000):
    nested = length_prefix(len(nested), 0xC0) + nested
fields = bytes([1] * 5) + nested + bytes([37, 1, 1])
transactions.parse(length_prefix(len(fields), 0xC0) + fields)
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert "InputError: The transaction is not" in done.stderr, done.returncode
