"""Any supernode serves any request, and carries a dead one's job on."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from assay_requester.client import Client
from assay_supernode.storage.store import Store
from benchmarks.chaos_cluster import until

FIRST, SECOND = "supernode-1", "supernode-2"
QUERIES = [{"heat": 20, "pressure": 1013}]


def paid_once(scene, result):
    (job,) = scene.jobs_like(result)
    return result["state"] == "done" and job.state == "committed"


def holds(scene, name, result):
    store = Store(scene.folder(name))
    return store.root(result["job"]) and store.model(result["model"]["sha256"])


def test_a_result_outlives_its_supernode_at_once(scene):
    result = scene.ask(wait=100, epsilon=scene.fresh(), queries=QUERIES)
    scene.kill(FIRST)
    copy = scene.ended(result, SECOND)
    for field in ("state", "model", "block", "predictions", "providers", "quality"):
        assert copy[field] == result[field]
    events = scene.call("GET", f"/v1/requests/{result['id']}/events", SECOND).text
    assert "event: result" in events
    assert scene.call(
        "GET", f"/v1/blocks/{result['block']['number']}/transcript", SECOND
    ).is_success
    assert scene.ask(SECOND, wait=100, epsilon=result["epsilon"])["cached"]


def test_a_supernode_that_was_down_or_lost_its_disk_catches_up(scene):
    scene.kill(SECOND)
    for path in scene.folder(SECOND).glob("store.sqlite*"):
        path.unlink()
    shutil.rmtree(scene.folder(SECOND) / "models", ignore_errors=True)
    result = scene.ask(wait=100, epsilon=scene.fresh(), queries=QUERIES)
    scene.heal()
    store = Store(scene.folder(SECOND))
    until(lambda: holds(scene, SECOND, result) and store.request(result["id"]))
    scene.kill(FIRST)
    assert scene.result(result, SECOND) == result


def test_a_dead_supernodes_job_is_carried_on_at_no_extra_cost(scene):
    with scene.held(queries=QUERIES) as request:
        assert scene.result(request, SECOND)["progress"] == request["progress"]
        scene.kill(FIRST)
    result = scene.ended(request, SECOND)
    assert paid_once(scene, result)
    assert result["job"] == request["job"]
    assert len(result["predictions"]) == 1
    assert {provider["rounds"] for provider in result["providers"]} == {3}
    scene.heal()
    assert scene.ended(request, FIRST)["predictions"] == result["predictions"]


def test_an_opening_costs_nothing_where_most_consents_were_released(scene):
    unaware, *others = scene.providers
    with scene.held("proposal", among=[unaware]) as request:
        until(lambda: all(scene.ledger(name).knows(request["job"]) for name in others))
        for name in others:
            scene.ledger(name).end(request["job"])
    result = scene.ended(request)
    assert result["state"] == "done"
    assert result["job"] != request["job"]
    assert not scene.ledger(unaware).releases(request["job"])


def test_a_job_is_rebuilt_from_the_ledgers_when_only_they_are_left(scene):
    with scene.held() as request:
        scene.kill(FIRST, *scene.providers)
    scene.start(*scene.providers)
    assert paid_once(scene, scene.ended(request, SECOND))


def test_the_block_is_sent_when_the_supernode_dies_after_the_vote(scene):
    with scene.held("lead") as request:
        leader = next(n for n in scene.providers if scene.folder(n).with_name(f"{n}.held").exists())
        scene.kill(FIRST, leader)
    scene.start(leader)
    assert paid_once(scene, scene.ended(request, SECOND))


def test_a_restarted_supernode_goes_on_with_its_own_job(scene):
    scene.kill(SECOND)
    with scene.held() as request:
        scene.kill(FIRST)
        scene.start(FIRST)
        until(lambda: scene.health(FIRST).get("providers") == len(scene.providers))
    assert paid_once(scene, scene.ended(request))


def test_two_supernodes_that_both_run_a_job_do_not_fork_it(scene):
    with scene.held(rounds=20) as request:
        scene.script(*scene.supernodes, parted=True)
        until(lambda: f"{request['job']}: goes on after step" in scene.log(SECOND))
    first, second = (scene.ended(request, name) for name in scene.supernodes)
    assert paid_once(scene, first)
    assert first["block"] == second["block"]
    assert any("other_coordinator" in scene.log(name) for name in scene.providers)


def test_two_supernodes_that_both_plan_a_request_tell_the_same_result(scene):
    with scene.held("enquiry") as request:
        until(lambda: Store(scene.folder(SECOND)).request(request["id"]))
        scene.script(*scene.supernodes, parted=True)
        until(lambda: f"{request['id']}: taken over" in scene.log(SECOND))
    first, second = (scene.ended(request, name) for name in scene.supernodes)
    assert first["state"] == "done"
    assert (first["job"], first["block"]) == (second["job"], second["block"])


def test_consents_that_a_dead_supernode_never_used_are_given_back(scene):
    with scene.held("proposal") as request:
        second = Store(scene.folder(SECOND))
        until(lambda: (copy := second.request(request["id"])) and copy.result.job)
        scene.kill(FIRST)
    assert paid_once(scene, scene.ended(request, SECOND))
    assert not any(request["job"] in scene.ledger(name).live() for name in scene.providers)


def test_a_job_survives_two_of_three_supernodes(new_scene):
    with new_scene(providers=2, supernodes=3) as scene:
        with scene.held() as request:
            scene.kill(FIRST)
            others = scene.supernodes[1:]
            heir, *_ = until(lambda: [n for n in others if "goes on after step" in scene.log(n)])
            scene.kill(heir)
        result = scene.ended(request, next(name for name in others if name != heir))
        assert paid_once(scene, result)
        scene.heal()
        assert all(scene.ended(request, n)["block"] == result["block"] for n in scene.supernodes)


def test_a_repeated_post_is_the_same_request_at_any_supernode(scene):
    epsilon = scene.fresh()
    posted = [scene.ask(name, key="once", epsilon=epsilon) for name in (FIRST, FIRST, SECOND)]
    assert len({request["id"] for request in posted}) == 1
    assert paid_once(scene, scene.ended(posted[0], SECOND))
    assert scene.ask(key="once", wait=100, epsilon=scene.fresh())["id"] != posted[0]["id"]


def test_the_client_follows_its_request_to_another_supernode(scene):
    scene.script(*scene.providers, hold=4)
    lines, client = [], Client(scene.network, scene.token)
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(client.ask, "power", epsilon=scene.fresh(), on_progress=lines.append)
        until(lambda: any(line.startswith("Reserved") for line in lines))
        scene.kill(FIRST)
        scene.script(*scene.providers)
        assert paid_once(scene, asking.result().document())
    client.close()


def test_a_silent_stream_is_kept_alive(scene):
    with (
        scene.held() as request,
        scene.http.stream(
            "GET", f"{scene.url(FIRST)}/v1/requests/{request['id']}/events"
        ) as stream,
    ):
        assert ": alive" in stream.iter_lines()
    assert scene.ended(request)["state"] == "done"


def test_a_cancel_at_the_other_supernode_lasts_across_a_restart_of_all(scene):
    with scene.held() as request:
        cancelled = scene.call("DELETE", f"/v1/requests/{request['id']}", SECOND).json()
        scene.kill(*scene.names)
    assert cancelled["state"] == "cancelled"
    scene.heal()
    until(lambda: len(scene.job(request).settled) == len(scene.providers))
    assert scene.job(request).cause == "cancelled"
    assert all(spent.mu2 < scene.job(request).terms.cost.mu2 for spent in scene.job(request).spent)
    assert {scene.result(request, name)["state"] for name in scene.supernodes} == {"cancelled"}


def test_a_cancel_while_the_holder_is_dead_is_not_undone_when_it_returns(scene):
    with scene.held("proposal") as request:
        scene.kill(FIRST)
        assert scene.call("DELETE", f"/v1/requests/{request['id']}", SECOND).is_success
    blocks = len(scene.chain.history().blocks)
    scene.heal()
    assert scene.ended(request)["state"] == "cancelled"
    assert len(scene.chain.history().blocks) == blocks


def test_a_cancel_at_any_moment_ends_the_request_and_its_job(scene):
    """The module's last check finds any job that stays open or unsettled."""
    for lines in (0, 1, 2, 7, 8, 9):
        request = scene.ask(epsilon=scene.fresh())
        while not request["block"] and len(request["progress"]) < lines:
            request = scene.result(request)
        told = scene.call("DELETE", f"/v1/requests/{request['id']}").json()["state"]
        assert told in ("cancelled", "done")
        assert {scene.ended(request, name)["state"] for name in scene.supernodes} == {told}
