"""An admitted supernode, played by the test, tries to plant results at an honest one."""

import asyncio

import pytest

from assay_core.config.home import Home
from assay_core.protocol.requests import Problem
from assay_supernode.cluster.messages import Find, Keep, Ping, Replica
from assay_supernode.cluster.peers import PEER_PATH, Peers
from benchmarks.chaos_cluster import until

FIRST, SECOND = "supernode-1", "supernode-2"
QUERIES = [{"heat": 20, "pressure": 1013}]


def calls_as(scene, key):
    def call(name, body):
        return asyncio.run(Peers(scene.network, key, scene.chain.history).call(name, body))

    return call


@pytest.fixture(scope="module")
def hostile(module_scene):
    key = Home(module_scene.home / "hostile").ensure_key()
    Home(module_scene.home / "admin").chain().admit(key.address, "hostile", ["supernode"], "other")
    call = calls_as(module_scene, key)
    until(lambda: all(call(name, Ping()) for name in module_scene.supernodes))
    return call


def test_only_an_admitted_supernode_is_answered(scene):
    assert scene.call("POST", PEER_PATH, content=b"\x80").status_code == 401
    assert calls_as(scene, Home(scene.folder("plant-1")).key)(FIRST, Ping()) is None


def test_a_running_request_cannot_be_ended_with_a_made_up_result(scene, hostile):
    other = scene.ask(wait=100, epsilon=scene.fresh())
    (done,) = hostile(FIRST, Find(request=other["id"])).replicas
    with scene.held(queries=QUERIES) as request:
        (true,) = hostile(FIRST, Find(request=request["id"])).replicas
        taken = true.record.model_copy(update={"holder": "hostile", "term": 9})
        borrowed = taken.changed(**dict(done.record.result) | {"id": request["id"]})
        failed = taken.changed(state="failed", error=Problem(code="planted", detail="Planted."))
        for name in scene.supernodes:
            hostile(name, Keep(replica=Replica(record=borrowed, job=done.job)))
            hostile(name, Keep(replica=Replica(record=failed, job=true.job)))
            assert scene.result(request, name)["state"] == "running"
    assert scene.ended(request, SECOND) == scene.ended(request, FIRST)


def test_even_in_a_dead_holders_place_it_cannot_change_the_answer(scene, hostile):
    scene.restart(SECOND, takeover=600)
    other = scene.ask(wait=100, epsilon=scene.fresh())
    (done,) = hostile(FIRST, Find(request=other["id"])).replicas
    with scene.held(queries=QUERIES) as request:
        (true,) = hostile(FIRST, Find(request=request["id"])).replicas
        scene.script(FIRST, SECOND, parted=True)
    result = scene.ended(request)
    scene.kill(FIRST)
    taken = true.record.model_copy(update={"holder": "hostile", "term": 9})
    borrowed = taken.changed(**dict(done.record.result) | {"id": request["id"]})
    hostile(SECOND, Keep(replica=Replica(record=borrowed, job=done.job)))
    other_queries = true.ask.replace("1013", "999")
    hostile(SECOND, Keep(replica=Replica(record=taken, ask=other_queries, job=true.job)))
    assert scene.result(request, SECOND)["state"] == "running"
    planted = taken.changed(state="done", predictions=[0.0], leader="nobody")
    hostile(SECOND, Keep(replica=Replica(record=planted, job=true.job)))
    served = scene.result(request, SECOND)
    assert (served["predictions"], served["leader"]) == (result["predictions"], result["leader"])
    scene.restart(FIRST, SECOND)
