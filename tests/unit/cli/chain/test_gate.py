import shutil
import time
from contextlib import closing
from urllib.parse import urljoin

import httpx
import pytest
from eth_account import Account

from assay.chain.anvil import GAS_LIMIT
from assay.chain.gate import MAX_FEE
from assay.chain.journaled import JournaledChain
from assay.chain.server import MAX_BATCH, MAX_BODY
from assay_core.chain import abi
from assay_core.chain.client import deploy
from assay_core.chain.signing import Key
from assay_core.chain.transactions import sign_transaction
from tests.chain_fixtures import gate, rpc, with_token
from tests.unit.core.chain.consortium import Consortium, random_hash, refused

ADMIN = Key.generate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("chain")


@pytest.fixture(scope="module")
def net(folder):
    with gate(folder, ADMIN.address) as url:
        yield Consortium(with_token(url, ADMIN), 2, ADMIN)


def cause(reply):
    return reply["error"]["data"]["assay"]


def post(net, **body):
    return httpx.post(net.url, trust_env=False, **body)


def send(net, key, to, data, nonce=0, gas=10**6, chain_id=None):
    raw = sign_transaction(key, chain_id or net.deployment.chain_id, nonce, gas, to, data)
    return rpc(net.url, "eth_sendRawTransaction", "0x" + raw.hex())


@pytest.mark.parametrize(
    "method",
    ["anvil_setStorageAt", "evm_mine", "eth_sendUnsignedTransaction", "debug_traceCall", ""],
)
def test_other_methods_are_refused_in_batches_too(net, method):
    assert cause(rpc(net.url, method)) == "method_not_allowed"
    allowed, other = post(net, json=[{"id": 1, "method": "eth_chainId"}, {"method": method}]).json()
    assert int(allowed["result"], 16) == net.deployment.chain_id
    assert cause(other) == "method_not_allowed"


def test_nobody_grows_the_journal_without_the_contracts_leave(net, folder):
    member = net.keys[net.admit("idle", "requester")]
    before = (folder / "journal").read_bytes()
    stranger, contract = Key.generate(), net.deployment.contract
    revoke = abi.encode_call("revokeGrant", random_hash())
    reverted = send(net, stranger, contract, revoke)["error"]
    assert abi.decode_refusal(bytes.fromhex(reverted["data"][2:])).code == "not_member"
    assert cause(send(net, stranger, contract, abi.encode_call("owner"))) == "no_effect"
    assert cause(send(net, stranger, ADMIN.address, b"")) == "no_effect"
    assert cause(send(net, stranger, ADMIN.address, b"data")) == "no_effect"
    assert cause(send(net, stranger, None, b"\0")) == "not_admin"
    assert cause(send(net, member, contract, revoke, nonce=1)) == "bad_nonce"
    assert cause(send(net, member, contract, revoke, chain_id=1)) == "wrong_chain"
    assert "error" in send(net, member, contract, revoke, gas=25_000)
    assert "error" in send(net, member, contract, revoke, gas=100)
    for junk in ["0x", "0xzz", "0x02c0", "0xc9808080808080808080"]:
        assert cause(rpc(net.url, "eth_sendRawTransaction", junk)) == "bad_transaction"
    with refused("not_admin"):
        deploy(net.url, stranger)
    assert (folder / "journal").read_bytes() == before
    assert "result" in send(net, member, contract, revoke)


def test_a_transaction_of_type_2_is_taken_with_a_fee_that_nobody_has_ether_for(
    net, folder, tmp_path
):
    key, grant = net.keys[net.admit("modern", "requester")], random_hash()
    call = {
        "to": net.deployment.contract,
        "data": "0x" + abi.encode_call("revokeGrant", grant).hex(),
    }
    gas = int(rpc(net.url, "eth_estimateGas", call | {"from": key.address})["result"], 16)
    call |= {"to": bytes.fromhex(call["to"][2:]), "chainId": net.deployment.chain_id, "gas": gas}
    for fee in (MAX_FEE + 1, 1):
        fields = call | {"nonce": 0, "maxFeePerGas": fee, "maxPriorityFeePerGas": fee}
        raw = Account.sign_transaction(fields, key.secret).raw_transaction
        rpc(net.url, "eth_sendRawTransaction", raw.to_0x_hex())
        assert net.admin.grant_revoked(key.address, grant) == (fee == 1)
    shutil.copy(folder / "journal", tmp_path)
    with closing(JournaledChain(tmp_path)) as replayed:
        assert replayed.height == net.admin.height()


def test_bad_requests_get_their_cause(net):
    assert cause(post(net, content=b"{").json()) == "bad_json"
    assert cause(post(net, content=b"[" * 100_000).json()) == "bad_json"
    assert cause(post(net, json=7).json()) == "bad_request"
    assert cause(post(net, json={"method": "eth_call", "params": {}}).json()) == "bad_request"
    assert post(net, json=[{}] * (MAX_BATCH + 1)).status_code == 413
    assert post(net, content=b" " * (MAX_BODY + 1)).status_code == 413
    assert post(net, content=iter([b" " * MAX_BODY, b" "])).status_code == 413
    call = {"to": net.deployment.contract}
    assert cause(rpc(net.url, "eth_call", call, "latest", {})) == "bad_request"
    assert cause(rpc(net.url, "eth_call", call, "0x1")) == "state_pruned"
    assert cause(rpc(net.url, "eth_getLogs", {"fromBlock": "soon"})) == "bad_request"
    assert "error" in rpc(net.url, "eth_getBlockByNumber", "soon", False)
    assert httpx.get(urljoin(net.url, "/healthz"), trust_env=False).json()["status"] == "ok"


def test_chain_time_follows_the_wall_clock(net):
    for _ in range(20):
        net.chains[net.requester].revoke_grant(random_hash())
    assert net.admin.events()[0][-1].time <= time.time()

    terms = net.open(deadline=net.admin.now() + 3)
    height = rpc(net.url, "eth_blockNumber")
    time.sleep(max(terms.deadline + 1.05 - time.time(), 0))
    assert terms.deadline < net.admin.now() <= time.time()
    assert rpc(net.url, "eth_blockNumber") == height
    net.client(Key.generate()).close(terms, "deadline", [])
    assert net.admin.job_state(terms.job) == "closed"


def test_fees_and_receipts_are_given_as_tools_ask_for_them(net):
    sent = net.chains[net.requester].revoke_grant(random_hash())
    fees = rpc(net.url, "eth_feeHistory", "0x3", "latest", [20, 50.5])["result"]
    assert int(fees["oldestBlock"], 16) == sent.chain_block - 2
    assert (fees["baseFeePerGas"], fees["reward"]) == (["0x0"] * 4, [["0x0"] * 2] * 3)
    assert fees["gasUsedRatio"][-1] == sent.gas / GAS_LIMIT
    assert rpc(net.url, "eth_feeHistory", 10**9, "0x1")["result"]["oldestBlock"] == "0x0"
    assert cause(rpc(net.url, "eth_feeHistory", "many", "latest")) == "bad_request"
    (receipt,) = rpc(net.url, "eth_getBlockReceipts", hex(sent.chain_block))["result"]
    assert receipt["transactionHash"] == sent.transaction


def test_a_filter_gives_each_new_log_or_block_once_and_only_to_its_maker(net):
    def changes(id, url=net.url):
        return rpc(url, "eth_getFilterChanges", id)

    query = {"address": net.deployment.contract, "topics": [abi.topic("GrantRevoked")]}
    logs = rpc(net.url, "eth_newFilter", query)["result"]
    blocks = rpc(net.url, "eth_newBlockFilter")["result"]
    sent = net.chains[net.requester].revoke_grant(random_hash())
    other = net.keys[net.admit("watcher", "auditor")]
    assert cause(changes(logs, with_token(net.url, other))) == "not_found"
    (log,) = changes(logs)["result"]
    assert log["transactionHash"] == sent.transaction
    first, _ = changes(blocks)["result"]
    assert first == log["blockHash"]
    assert changes(logs)["result"] == changes(blocks)["result"] == []
    whole = rpc(net.url, "eth_newFilter", query | {"fromBlock": "earliest"})["result"]
    assert rpc(net.url, "eth_getFilterLogs", whole)["result"][-1] == log
    assert rpc(net.url, "eth_uninstallFilter", logs)["result"] is True
    assert cause(changes(logs)) == "not_found"
    assert "error" in rpc(net.url, "eth_newFilter", {"address": "nowhere"})
