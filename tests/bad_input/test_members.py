"""Damaged messages, transcripts and calls, put to a real provider, replay and gate."""

import json
import logging
import secrets
from contextlib import suppress

import httpx
import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay_core.base.errors import AssayError
from assay_core.chain.signing import Key
from assay_core.chain.transactions import sign_transaction
from assay_core.protocol.messages import Advance, Down, Enquiry, Proposal, Refusal
from assay_core.protocol.replay import Replay
from assay_core.protocol.transcript import Transcript
from assay_core.protocol.wire import pack, unpack
from tests.bad_input.mutation import damaged_bytes, damaged_tree, fuzz
from tests.chain_fixtures import bare_anvil
from tests.protocol.table import TASK, Table


def damaged_message(message):
    return damaged_tree(message.model_dump()).map(msgpack.packb) | damaged_bytes(pack(message))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    with bare_anvil() as url:
        yield Table(url, tmp_path_factory.mktemp("table"), providers=1)


@pytest.fixture(scope="module")
def replay(table):
    table.train(replay := table.open())
    return replay


@pytest.fixture(scope="module")
def questions(table, replay):
    job = replay.job
    dataset = job.participants[0].seat.dataset
    bodies = (
        Enquiry(dataset=dataset, task=TASK, grant=table.grant, purpose="planning"),
        Proposal(job=job.model_copy(update={"nonce": secrets.token_hex(32)})),
        Advance(id=job.id, start=0, entries=tuple(replay.entries[:2]), job=job),
    )
    return st.one_of([damaged_message(Down(number=1, body=body)) for body in bodies])


@settings(fuzz, max_examples=300)
@given(data=st.data())
def test_a_provider_names_the_cause_and_releases_nothing_new(table, questions, data):
    before = table.used()
    with suppress(AssayError):
        answer = table.providers[0].answer(unpack(Down, data.draw(questions)).body)
        assert not isinstance(answer, Refusal) or answer.code != "provider_error"
    assert table.used() == before


@fuzz
@given(data=st.data())
def test_a_damaged_transcript_never_gives_another_model(table, replay, data):
    content = data.draw(damaged_message(replay.transcript))
    with suppress(AssayError):
        found = Replay.of(table.deployment, unpack(Transcript, content))
        assert found.model_file == replay.model_file


@pytest.fixture(scope="module")
def gate(network):
    logging.getLogger("httpx").setLevel(logging.WARNING)
    with httpx.Client(base_url=network.info["rpc"], trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def calls(gate, network):
    to = network.info["contract"]
    chain = int(gate.post("/", json={"id": 1, "method": "eth_chainId"}).json()["result"], 16)
    raw = sign_transaction(Key(b"\1" * 32), chain, 0, 10**6, to, b"\0" * 4)

    def call(method, *params):
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    sound = [
        call("eth_call", {"from": to, "to": to, "data": "0x", "gas": "0xffff"}, "latest"),
        call("eth_estimateGas", {"to": to, "data": "0x", "value": "0x0"}),
        call("eth_getLogs", {"fromBlock": "0x0", "toBlock": "latest", "topics": [None]}),
        call("eth_getBlockByNumber", "0x1", False),
        [call("eth_getStorageAt", to, "0x0", "latest"), call("eth_blockNumber")],
    ]
    sent = damaged_bytes(raw).map(lambda raw: call("eth_sendRawTransaction", f"0x{raw.hex()}"))
    documents = st.one_of(sent, *map(damaged_tree, sound))
    return documents.map(json.dumps) | damaged_bytes(json.dumps(sound).encode())


@settings(fuzz, max_examples=300)
@given(data=st.data())
def test_the_gate_answers_every_call_in_json_rpc(gate, calls, data):
    answer = gate.post("/", content=data.draw(calls))
    assert answer.status_code < 500
    for reply in replies if isinstance(replies := answer.json(), list) else [replies]:
        assert ("result" in reply) != ("error" in reply)
