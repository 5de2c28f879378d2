"""Providers that are slow, dead, hostile, restored from a backup, revoked or out of time."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from assay_core.config.home import Home
from assay_node.consent.policy import Policy
from benchmarks.chaos_checks import unfinished
from benchmarks.chaos_cluster import until

FIRST, ONE = "supernode-1", "plant-1"


def rounds_of(result):
    assert result["state"] == "done", result["error"]
    return {provider["name"]: provider["rounds"] for provider in result["providers"]}


def charged(scene, result, name=ONE):
    at = [provider["name"] for provider in result["providers"]].index(name)
    return scene.job(result).spent[at]


def test_a_slow_provider_is_waited_for_and_a_dead_one_is_not(scene):
    with scene.held(among=[ONE]) as request:
        until(lambda: scene.result(request)["waiting_for"] == [f"{ONE} (working)"])
    assert rounds_of(scene.ended(request))[ONE] == 3
    with scene.held(among=[ONE]) as request:
        scene.kill(ONE)
    assert rounds_of(scene.ended(request))[ONE] < 3


def test_a_provider_that_the_job_needs_is_named_and_waited_for(scene):
    with scene.held(among=scene.providers[:2]) as request:
        scene.kill(*scene.providers[:2])
    until(lambda: f"{ONE} (offline)" in scene.result(request)["waiting_for"])
    scene.heal()
    assert scene.ended(request)["state"] == "done"


@pytest.mark.parametrize("fault", [{"hold": 4}, {"busy": True}])
def test_a_straggler_does_not_hold_a_job_up(scene, fault):
    scene.restart(FIRST, straggler=1)
    scene.script(ONE, **fault)
    assert rounds_of(scene.ask(wait=100, epsilon=scene.fresh(), rounds=1))[ONE] <= 1
    scene.restart(FIRST)


def test_a_job_without_a_quorum_fails_with_the_names_and_frees_the_rest(scene):
    scene.restart(FIRST, lost=2)
    with scene.held(among=scene.providers[:2]) as request:
        scene.kill(*scene.providers[:2])
    error = scene.ended(request)["error"]
    assert error["code"] == "no_quorum"
    assert f"{ONE} (offline)" in error["detail"]
    scene.restart(FIRST)
    until(lambda: len(scene.job(request).settled) == len(scene.providers))
    assert all(spent.mu2 < scene.job(request).terms.cost.mu2 for spent in scene.job(request).spent)


def test_the_next_in_rank_sends_the_block_for_a_dead_leader(scene):
    (scene.home / "die-before-the-block").touch()
    result = scene.ask(wait=100, epsilon=scene.fresh())
    (dead,) = (name for name in scene.providers if not scene.alive(name))
    assert result["state"] == "done"
    assert result["leader"] != dead


def test_last_weeks_backup_does_not_give_budget_back(scene, tmp_path):
    scene.kill(ONE)
    shutil.copytree(scene.folder(ONE), tmp_path / "backup")
    scene.heal()
    scene.ask(wait=100, epsilon=scene.fresh())
    until(lambda: not any(unfinished(scene)))
    before = sum(use["mu2"] for use in scene.ledger(ONE).log())
    scene.kill(ONE)
    shutil.move(scene.folder(ONE), tmp_path / "latest")
    shutil.copytree(tmp_path / "backup", scene.folder(ONE))
    scene.heal()
    assert "restored_backup" in scene.log(ONE)
    assert sum(use["mu2"] for use in scene.ledger(ONE).log()) == before


@pytest.mark.parametrize("noticed_by", ["its mark", "the transcript"])
def test_a_backup_from_mid_job_releases_nothing_twice_and_pays_in_full(scene, tmp_path, noticed_by):
    ledger, backup = scene.folder(ONE) / "ledger.sqlite", tmp_path / "ledger.sqlite"
    with scene.held(2) as request:
        with closing(sqlite3.connect(ledger)) as live, closing(sqlite3.connect(backup)) as copy:
            live.backup(copy)
        scene.script(*scene.providers, hold=5)
        until(lambda: len(scene.ledger(ONE).releases(request["job"])) == 5)
        until(lambda: (scene.home / f"{ONE}.tap").read_text().count(request["job"]) == 5)
        scene.script(*scene.providers[1:], hold=6)
        until(lambda: len(scene.ledger("plant-2").releases(request["job"])) == 6)
        scene.kill(ONE)
        with closing(sqlite3.connect(ledger)) as live, closing(sqlite3.connect(backup)) as copy:
            (mark,) = live.execute("SELECT name FROM mark").fetchone()
            copy.backup(live)
            if noticed_by == "the transcript":  # As if the host's memory had been restored too.
                live.execute("UPDATE mark SET name = ?", [mark])
                live.commit()
        scene.script(ONE)
        scene.heal()
    result = scene.ended(request)
    assert result["state"] == "done"
    until(lambda: len(scene.job(result).settled) == len(scene.providers))
    assert charged(scene, result) == scene.job(result).terms.cost
    assert len(scene.ledger(ONE).releases(request["job"])) == 2


def test_scoring_validation_rows_is_not_taken_for_a_lost_release(scene):
    rows = [{"heat": heat, "pressure": 1013, "power": 480 - 2 * heat} for heat in range(5, 35)]
    result = scene.ask(wait=100, epsilon=scene.fresh(), validation=rows)
    # The validation rows may drop an update, but every provider releases one in each round.
    used, dropped = rounds_of(result), result["defence"]["dropped_updates"]
    assert {rounds + dropped.get(name, 0) for name, rounds in used.items()} == {3}


def test_a_skewed_clock_is_named_before_anything_is_spent(scene):
    scene.restart(ONE, skew=-300)
    result = scene.ask(wait=100, epsilon=scene.fresh())
    (passed_over,) = result["passed_over"]
    assert (passed_over["provider"], passed_over["why_not"]["code"]) == (ONE, "clock_skew")
    assert ONE not in rounds_of(result)
    scene.restart(ONE)


def test_a_provider_that_changes_its_key_in_mid_job_still_votes(scene):
    with scene.held(among=scene.providers[:2]) as request:
        scene.kill(*scene.providers[:2])
        for name in scene.providers[:2]:
            Home(scene.folder(name)).rotate()
    scene.heal()
    assert scene.ended(request)["state"] == "done"


def test_a_job_goes_on_without_a_member_that_is_revoked(scene):
    admin, address = Home(scene.home / "admin").chain(), Home(scene.folder(ONE)).key.address
    with scene.held() as request:
        admin.revoke(ONE)
        until(lambda: len(scene.call("GET", "/v1/datasets").json()["datasets"]) == 3)
    assert rounds_of(scene.ended(request))["plant-2"] == 3
    assert len(scene.job(request).block.votes) == 3
    admin.admit(address, ONE, ["provider"], ONE)


def test_a_sealed_job_that_loses_a_member_runs_the_round_again(new_scene):
    with new_scene(trust="majority") as scene:
        with scene.held(among=[ONE], rounds=6) as request:
            scene.kill(ONE)
        result = scene.ended(request)
        assert (result["state"], result["mode"]) == ("done", "sealed")
        assert any("A member was lost" in line["message"] for line in result["progress"])
        scene.check()


def test_the_plan_keeps_to_each_owners_partners_and_features(scene):
    files = [scene.folder(name) / "policy.toml" for name in scene.providers]
    policy = Policy.load(files[0])
    policy.model_copy(update={"partners": ("plant-2",)}).save(files[0])
    policy.model_copy(update={"features": ("heat",)}).save(files[3])
    try:
        result = scene.ask(wait=100, epsilon=scene.fresh())
    finally:
        for file in files:
            policy.save(file)
    assert {provider["name"] for provider in result["providers"]} == {"plant-2", "plant-3"}
    causes = {one["provider"]: one["why_not"]["code"] for one in result["passed_over"]}
    assert causes == {"plant-1": "partner_refused", "plant-4": "feature_refused"}
