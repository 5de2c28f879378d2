"""The route behind the verify button, on a bare Anvil whose operator cheats."""

import asyncio
from types import SimpleNamespace

from assay_core.base.errors import UnavailableError
from assay_core.chain import abi
from assay_supernode.api.verification import verification
from assay_supernode.chain_view import ChainView
from tests.chain_fixtures import bare_anvil, rpc
from tests.unit.core.chain.consortium import Consortium


class Lost:
    async def transcript(self, job):
        raise UnavailableError("no_transcript", "Nobody holds it.")


def outcomes(group, number):
    view = ChainView(group.client(), group.admin.history().members["hub"].address)
    caller = SimpleNamespace(member=group.admin.member(group.requester))
    verdict = asyncio.run(verification(number, caller, view, Lost(), None))
    assert verdict.checked_by == "hub" and not verdict.ok
    return [check.outcome for check in verdict.checks]


def test_a_forged_admission_fails_and_a_lost_transcript_is_not_passed():
    with bare_anvil() as url:
        group = Consortium(url, providers=2)
        group.commit(group.open())
        group.admin.revoke("asker")
        rpc(url, "anvil_impersonateAccount", admin := group.admin.admin())
        data = "0x" + abi.encode_call("admit", group.requester, "asker", 4, "asker Ltd").hex()
        call = {"from": admin, "to": group.deployment.contract, "data": data, "gasPrice": "0x0"}
        rpc(url, "eth_sendTransaction", call)
        rpc(url, "evm_mine")
        group.commit(group.open())
        assert outcomes(group, 1) == ["passed"] * 6 + ["not checked"]
        assert outcomes(group, 2) == ["failed"] + ["passed"] * 5 + ["not checked"]
