"""The chain's endpoint lies, in each kind of reply that a provider or a requester reads.

The operator is this test. It runs a bare Anvil, where it can send a transaction in anyone's name,
so that views, logs and receipts all agree with the lie. It can also change any single reply.
"""

import time

import pytest

from assay_core.chain import abi
from assay_core.chain.client import Chain, deploy
from assay_core.chain.endpoint import view
from assay_core.chain.records import Rotation
from assay_core.chain.signing import Key
from assay_core.chain.transactions import sign_transaction
from assay_core.privacy.accounting import FREE
from assay_core.protocol.job import Participant
from assay_core.protocol.messages import Offer, Proposal
from assay_core.protocol.replay import Replay
from assay_node.consent.policy import Policy
from assay_node.jobs.provider import Provider
from tests.chain_fixtures import bare_anvil, impersonate, lie, rpc
from tests.protocol.table import TASK, Table, refused

STRANGER = Key(b"\7" * 32)


@pytest.fixture(scope="module")
def seated(tmp_path_factory):
    with bare_anvil() as url:
        folder = tmp_path_factory.mktemp("lying-chain")
        table = Table(url, folder, budget=3.0, trust="majority", organisations="abcc")
        for site in (provider.site for provider in table.providers):
            anyone = {"requesters": ("*",)}
            Policy.load(site.policy_file).model_copy(update=anyone).save(site.policy_file)
        yield table


@pytest.fixture
def table(seated, tmp_path):
    """Each test gets the same chain, and clients that have read nothing of it."""
    mark = rpc(seated.url, "evm_snapshot")["result"]
    seated.chain = Chain(seated.url, seated.deployment, seated.hub)
    seated.admin = Chain(seated.url, seated.deployment, seated.admin_key)
    for seat in range(len(seated.providers)):
        start(seated, seat, tmp_path)
    yield seated
    rpc(seated.url, "evm_revert", mark)


def start(table, seat, folder):
    old = table.providers[seat]
    chain = Chain(table.url, table.deployment, old.key, pin_file=folder / f"{seat}.json")
    table.providers[seat] = Provider(old.site, chain, old.key)
    return chain


def forge(table, sender, function, *arguments):
    return impersonate(table.url, table.deployment.contract, sender, function, *arguments)


def calls(function, method, params):
    data = bytes.fromhex(params[0]["data"][2:]) if method == "eth_call" else b""
    return abi.decode_call(function, data) is not None


def lie_in_view(chain, function, said):
    lie(chain, lambda method, params, result: said if calls(function, method, params) else result)


def true_view(table, function, *arguments):
    method, params = view(table.deployment.contract, function, *arguments)
    return rpc(table.url, method, *params)["result"]


def refuses_the_stranger(table):
    refused(table.enquire(grant=table.grant_of(STRANGER)), "not_admitted")
    job = table.job(grant=table.grant_of(STRANGER))
    refused(table.providers[0].answer(Proposal(job=job)), "not_admitted")
    refused(table.show(0, Replay(table.deployment, job)), "no_consent")


def test_views_that_put_a_strangers_key_under_a_members_name(table):
    true, false = table.requester.address[2:], STRANGER.address[2:]

    def swapped(method, params, result):
        if calls("member", method, params) and false in params[0]["data"]:
            call = params[0] | {"data": params[0]["data"].replace(false, true)}
            return rpc(table.url, method, call, "latest")["result"].replace(true, false)
        return result

    lie(table.providers[0].chain, swapped)
    refuses_the_stranger(table)


@pytest.mark.parametrize("shown", ["unsigned", "none", "empty", "other", "edited", "own"])
def test_a_forged_admission_whatever_transaction_is_shown_for_it(table, shown):
    admin, arguments = table.admin.admin(), (STRANGER.address, "ally", 4, "ally")
    data = "0x" + abi.encode_call("admit", *arguments).hex()
    receipt = table.admin.admit(Key.generate().address, "other", ["requester"], "other")
    other = rpc(table.url, "eth_getTransactionByHash", receipt.transaction)["result"]
    forged = forge(table, admin, "admit", *arguments)
    rpc(table.url, "anvil_setNonce", STRANGER.address, "0x99")
    own = signed_by_the_stranger(table, data)
    replies = {
        "none": None,
        "empty": {},
        "other": other,
        "edited": other | {"input": data, "nonce": "0x99"},
        "own": own | {"from": admin},
    }

    def swapped(method, params, result):
        asked = (method, params) == ("eth_getTransactionByHash", [forged])
        return replies.get(shown, result) if asked else result

    lie(table.providers[0].chain, swapped)
    assert table.chain.stored_members()[-1].address == STRANGER.address
    refuses_the_stranger(table)


def signed_by_the_stranger(table, data):
    """A true transaction with this call. The contract refuses it, and the chain still holds it."""
    chain_id, contract = table.deployment.chain_id, table.deployment.contract
    raw = sign_transaction(STRANGER, chain_id, 0x99, 10**6, contract, bytes.fromhex(data[2:]))
    sent = rpc(table.url, "eth_sendRawTransaction", "0x" + raw.hex())["result"]
    return rpc(table.url, "eth_getTransactionByHash", sent)["result"]


def test_a_forged_change_of_key(table):
    old, expiry = table.requester.address, int(time.time()) + 3600
    rotation = Rotation(member=old, successor=STRANGER.address, expiry=expiry)
    forge(table, old, "rotate", STRANGER.address, expiry, STRANGER.sign(table.deployment, rotation))
    refuses_the_stranger(table)


def test_a_forged_change_of_admin(table):
    forge(table, table.admin.admin(), "transferOwnership", STRANGER.address)
    (usurper := Chain(table.url, table.deployment, STRANGER)).accept_admin()
    usurper.admit(STRANGER.address, "ally", ["requester"], "ally")
    refuses_the_stranger(table)


def test_logs_of_an_upgrade_to_a_strangers_contract(table):
    own = deploy(table.url, STRANGER)
    receipt = Chain(table.url, own, STRANGER).admit(STRANGER.address, "ally", ["requester"], "ally")
    (admitted,) = rpc(table.url, "eth_getTransactionReceipt", receipt.transaction)["result"]["logs"]
    named = ["0x" + at[2:].zfill(64) for at in (table.deployment.contract, own.contract)]
    upgraded = admitted | {"topics": [abi.topic("Upgraded"), *named], "data": "0x" + "0" * 64}

    def added(method, params, result):
        if calls("VERSION", method, params):
            return {"error": {"code": 3, "message": "execution reverted", "data": "0x"}}
        return [*result, upgraded, admitted] if method == "eth_getLogs" else result

    lie(chain := table.providers[0].chain, added)
    assert chain.contract() == table.deployment.contract
    refused(table.enquire(grant=table.grant_of(STRANGER)), "not_admitted")


def test_a_revocation_that_was_seen_cannot_be_hidden_after_a_restart(table, tmp_path):
    revoked = table.admin.revoke("requester").transaction
    refused(table.enquire(), "not_admitted")
    forge(table, table.admin.admin(), "admit", table.requester.address, "requester", 4, "requester")

    def hidden(method, _, result):
        logs = method == "eth_getLogs"
        return [log for log in result if log["transactionHash"] != revoked] if logs else result

    lie(start(table, 0, tmp_path), hidden)
    refused(table.enquire(), "chain_rewound")


def test_a_view_that_denies_the_revocation_of_a_token(table):
    Chain(table.url, table.deployment, table.requester).revoke_grant(table.grant.id)
    lie_in_view(table.providers[0].chain, "grantRevoked", "0x" + "0" * 64)
    refused(table.enquire(), "token_revoked")


@pytest.mark.parametrize(
    ("asked", "said", "code"),
    [("eth_chainId", "0x1", "wrong_chain"), ("eth_blockNumber", "0x1", "chain_rewound")],
)
def test_another_chain_or_an_earlier_height(table, asked, said, code):
    assert isinstance(table.enquire(), Offer)
    lie(table.providers[0].chain, lambda method, _, result: said if method == asked else result)
    refused(table.enquire(), code)


def test_views_that_call_a_budget_unspent_and_a_job_open(table):
    provider, task = table.providers[0], TASK.model_copy(update={"epsilon": 2.5})
    dataset, second = provider.site.datasets.all()[0].id, table.job(task)
    unspent = true_view(table, "dataset", dataset)
    first = table.open(task).job
    lie_in_view(provider.chain, "dataset", unspent)
    assert provider.chain.dataset(dataset).budgets[0].spent == FREE
    refused(provider.answer(Proposal(job=second)), "budget_exhausted")
    lie_in_view(provider.chain, "jobState", true_view(table, "jobState", first.id))
    refused(table.show(0, Replay(table.deployment, second)), "no_consent")
    table.settle(first)


@pytest.mark.parametrize("forged", ["key", "organisation", "role", "revoked", "twice"])
def test_a_sealed_sum_holds_only_the_admins_providers_and_their_own_keys(table, forged):
    """Each lie would let the operator unmask a release, or lower each provider's noise."""
    *others, last = table.job().participants
    admin, address = table.admin.admin(), last.seat.provider
    match forged:
        case "key":
            forge(table, address, "announce", "ab" * 32, "")
        case "organisation":
            forge(table, admin, "admit", address, last.name, 1, "d")
        case "role":
            address = table.hub.address
        case "revoked":
            table.admin.revoke(last.name)
            forge(table, admin, "admit", address, last.name, 1, last.organisation)
        case "twice":
            address = others[1].seat.provider
    stored = next(each for each in table.chain.stored_members() if each.address == address)
    job = table.job(sealed=True, participants=[*others, Participant.of(last.seat, stored, ())])
    refused(table.providers[0].answer(Proposal(job=job)), "wrong_roster")
