"""Many requests at once, and the short chaos run."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from assay_node.site import Site
from benchmarks import chaos, chaos_checks
from benchmarks.chaos_cluster import Cluster
from benchmarks.load import race


def test_fifty_requests_race_for_the_last_of_a_budget(starter, tmp_path):
    with Cluster(starter, tmp_path, providers=3, budget=2) as cluster:
        results = race(cluster)
        assert chaos_checks.breaches(cluster, results) == []
        history = cluster.chain.history()
    ends = Counter((r["epsilon"], r["error"] and r["error"]["code"]) for r in results)
    assert {code for _, code in ends} == {None, "budget_exhausted"}
    assert set(ends.values()) == {5}, "equal requests end alike"
    assert len(history.blocks) == sum(code is None for _, code in ends) == 3
    assert all(len(result["providers"]) == 3 for result in results if result["block"])


def test_reads_and_cache_hits_are_answered_while_jobs_train(scene):
    cached = scene.ask(wait=100, epsilon=scene.fresh())
    with scene.held() as training, ThreadPoolExecutor(8) as pool:
        hits = pool.map(lambda _: scene.ask(wait=100, epsilon=cached["epsilon"]), range(8))
        assert all(hit["cached"] for hit in hits)
        assert scene.call("GET", "/v1/shares").is_success
        assert scene.result(training)["state"] == "running"
    assert scene.ended(training)["state"] == "done"


def test_a_short_chaos_run_breaks_nothing(starter, tmp_path):
    with Cluster(starter, tmp_path, providers=4) as cluster:
        told, faults, breaches = chaos.run(cluster, jobs=24, seed=1, longest=1.0, gap=2)
        assert faults.total()
        assert breaches == []
        _the_checks_find_planted_faults(cluster, told[0])


def _the_checks_find_planted_faults(cluster, result):
    with (cluster.home / "plant-1.tap").open("r+") as tap:
        job, step, _ = tap.readline().split()
        tap.seek(0, os.SEEK_END)
        tap.write(f"{job} {step} other-noise\n")
    assert "twice" in next(chaos_checks.second_noise(cluster))
    with Site(cluster.folder("plant-1")).ledger.transaction() as db:
        db.execute("UPDATE jobs SET spent_mu2 = spent_mu2 / 2 WHERE id = ?", [job])
    assert "undercounts" in next(chaos_checks.short_budgets(cluster))
    (cluster.folder("supernode-2") / "models" / result["model"]["sha256"]).write_bytes(b"rot")
    assert "lacks the model" in next(chaos_checks.lost_results(cluster, []))
