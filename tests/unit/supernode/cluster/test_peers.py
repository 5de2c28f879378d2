import pytest

from assay_core.base.errors import UnauthorisedError
from assay_core.base.frozen import sha256
from assay_core.config.home import Network
from assay_supernode.cluster.peers import Peers


def proof(plants, key, callee):
    peers = Peers(Network(rpc=plants.url, deployment=plants.deployment), key, plants.chain.history)
    return peers._prove("call", callee.address, b"body")


def test_a_call_counts_only_from_a_supernode_and_for_the_one_that_it_names(plants, hub):
    provider = plants.providers[0].key
    assert hub.peers.caller(proof(plants, plants.hub, plants.hub)) == ("hub", sha256(b"body"))
    for headers in (proof(plants, provider, plants.hub), proof(plants, plants.hub, provider), {}):
        with pytest.raises(UnauthorisedError):
            hub.peers.caller(headers)
