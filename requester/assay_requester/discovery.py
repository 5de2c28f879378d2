"""Finding the deployment for an auditor who has an RPC URL and no network file."""

from __future__ import annotations

from contextlib import closing
from typing import Any

from assay_core.base.errors import InputError, NotFoundError
from assay_core.base.frozen import NO_HASH
from assay_core.chain import abi
from assay_core.chain.access import Credentials
from assay_core.chain.endpoint import LOG_RANGE
from assay_core.chain.records import Deployment
from assay_core.chain.rpc import Rpc
from assay_core.chain.signing import keccak
from assay_core.config.home import Network

_ADMIN_CHANGED = "0x" + keccak(b"AdminChanged(address,uint64)").hex()
"""The contract's first event."""
_UNKNOWN = Deployment(chain_id=1, contract="0x" + "0" * 40, id=NO_HASH, first_block=0)


def discover(
    url: str, contract: str | None = None, credentials: Credentials | None = None
) -> Network:
    """Nothing vouches for the result: whoever runs the chain could have made it all up."""
    Rpc(url, verify=False).close()  # It names a malformed URL before the rule on TLS does.
    network = Network(rpc=url, deployment=_UNKNOWN).held_by(credentials or Credentials())
    with closing(Rpc(url, network.tls(url) or False, credentials)) as rpc:
        chain_id, created = int(rpc.call("eth_chainId"), 16), _created(rpc)
        networks: dict[str, Deployment] = {}
        for at, block in created.items():
            # A successor has its predecessor's id, and a network goes by its first contract.
            if salt := _deployment_id(rpc, at):
                first = Deployment(chain_id=chain_id, contract=at, id=salt, first_block=block)
                networks.setdefault(salt, first)
        named = (
            _deployment_id(rpc, contract.lower())
            if contract and contract.lower() in created
            else None
        )
    found = [each for each in networks.values() if not contract or each.id == named]
    if not found:
        where = f" at {contract}" if contract else ""
        raise NotFoundError("no_deployment", f"{rpc.name} holds no contract of Assay's{where}.")
    if len(found) > 1:
        raise InputError(
            "several_deployments",
            f"{rpc.name} holds {len(found)} of Assay's contracts. Name one with --contract: "
            + ", ".join(deployment.contract for deployment in found[:10]),
        )
    return network.model_copy(update={"deployment": found[0]})


def _created(rpc: Rpc) -> dict[str, int]:
    """Each contract that wrote the event, and the chain block in which it first did."""
    latest, created = int(rpc.call("eth_blockNumber"), 16), dict[str, int]()
    for start in range(0, latest + 1, LOG_RANGE):
        span = {"fromBlock": hex(start), "toBlock": hex(min(start + LOG_RANGE - 1, latest))}
        for log in rpc.call("eth_getLogs", {"topics": [_ADMIN_CHANGED], **span}):
            created.setdefault(log["address"].lower(), int(log["blockNumber"], 16))
    return created


def _deployment_id(rpc: Rpc, contract: str) -> str | None:
    call = {"to": contract, "data": "0x" + abi.encode_call("deploymentId").hex()}
    reply: dict[str, Any] = rpc.batch(("eth_call", [call, "latest"]))[0]
    salt = str(reply.get("result"))[2:]
    return salt if len(salt) == 64 else None
