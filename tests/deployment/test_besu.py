"""Besu itself cannot run here. These check its files, and our side of talking to such a chain."""

import json
import threading
import tomllib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import rlp
from eth_account import Account

from assay.deployment.besu import extra_data
from assay.testbed import provisioning
from benchmarks.block_time import members
from tests.chain_fixtures import bare_anvil
from tests.network import plant_files

STANDARD = {
    "eth_blockNumber",
    "eth_call",
    "eth_chainId",
    "eth_estimateGas",
    "eth_getBlockByNumber",
    "eth_getLogs",
    "eth_getTransactionByHash",
    "eth_getTransactionCount",
    "eth_getTransactionReceipt",
    "eth_sendRawTransaction",
}
LOG_RANGE = 4


def test_extra_data_matches_the_example_in_besus_manual():
    addresses = [
        "4592c8e45706cc08b8f44b11e43cba0cfc5892cb",
        "06e23768a0f59cf365e18c2e0c89e151bcdedc70",
        "c5327f96ee02d7bcbc1bf1236b8c15148971e1de",
        "ab5e7f4061c605820d3744227eed91ff8e2c8908",
    ]
    expected = "0xf87aa0" + "00" * 32 + "f854" + "".join(f"94{a}" for a in addresses) + "c080c0"
    assert extra_data([bytes.fromhex(address) for address in addresses]) == expected


def test_the_genesis_names_the_keys_that_were_written(assay, tmp_path):
    assay("besu", tmp_path / "besu", "--block-seconds", 3, home=tmp_path)
    folders = sorted(tmp_path.glob("besu/validator-*"))
    (text,) = {(folder / "genesis.json").read_text() for folder in folders}
    genesis = json.loads(text)
    owners = [Account.from_key((folder / "key").read_text()).address.lower() for folder in folders]
    listed = rlp.decode(bytes.fromhex(genesis["extraData"][2:]))[1]
    assert ["0x" + address.hex() for address in listed] == sorted(owners) and len(owners) == 4
    assert genesis["mixHash"] == (
        "0x63746963616c2062797a616e74696e65206661756c7420746f6c6572616e6365"
    )
    assert genesis["config"]["qbft"]["blockperiodseconds"] == 3
    for folder in folders:
        peers = json.loads((folder / "static-nodes.json").read_text())
        allowed = tomllib.loads((folder / "permissions_config.toml").read_text())
        host = tomllib.loads((folder / "config.toml").read_text())["p2p-host"]
        assert allowed == {"nodes-allowlist": peers} and sum(f"@{host}:" in p for p in peers) == 1
        assert (folder / "key").stat().st_mode & 0o077 == 0
    assay("besu", tmp_path / "besu", home=tmp_path, fails="file_exists")


def test_validators_that_keep_their_own_keys(assay, tmp_path):
    known = assay("besu", tmp_path / "first", home=tmp_path)
    enodes = [validator["enode"] for validator in known["validators"]]

    def write(enodes, **expected):
        options = [word for enode in enodes for word in ("--validator", enode)]
        return assay("besu", tmp_path / "second", *options, home=tmp_path, **expected)

    assert "at least 4" in write(enodes[:3], fails="bad_enode")
    assert "its own key" in write([*enodes, enodes[0]], fails="bad_enode")
    write([*enodes[1:], f"enode://{'1' * 128}@127.0.0.1:30303"], fails="bad_enode")
    assert write(enodes) == known
    assert not list(tmp_path.glob("second/*/key"))


@contextmanager
def like_qbft(anvil, port):
    """Before Anvil: it offers only standard methods, bounds log ranges, and shows QBFT headers."""
    foreign, upstream = set(), httpx.Client(base_url=anvil, trust_env=False, verify=False)

    def answer(call):
        if call["method"] not in STANDARD:
            foreign.add(call["method"])
            return {"id": call["id"], "error": {"code": -32601, "message": "Method not found"}}
        if call["method"] == "eth_getLogs":
            first, last = (int(call["params"][0][end], 16) for end in ("fromBlock", "toBlock"))
            if last - first >= LOG_RANGE:
                return {"id": call["id"], "error": {"code": -32005, "message": "Range too wide"}}
        reply = upstream.post("/", json=call).json()
        if call["method"] == "eth_getBlockByNumber" and reply["result"]:
            reply["result"] |= {"extraData": extra_data([bytes(20)] * 4), "difficulty": "0x1"}
        return reply

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            replies = json.dumps(list(map(answer, calls))).encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(replies)

        def log_message(self, *_):
            pass

    with upstream, ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield foreign
        finally:
            server.shutdown()


def test_a_whole_request_works_on_two_second_blocks(tmp_path):
    layout = provisioning.lay_out(home := tmp_path / "home", port=0, supernodes=1)
    with (
        bare_anvil(block_time=2) as anvil,
        like_qbft(anvil, layout.of("chain")[0].port) as foreign,
        members(home, layout, plant_files(tmp_path, 2)) as client,
    ):
        answer = client.ask("power", rounds=5)
        audit = client.audit(replay=True)
    assert (answer.state, len(answer.providers), answer.block.number) == ("done", 2, 1)
    assert not audit.problems and not foreign
