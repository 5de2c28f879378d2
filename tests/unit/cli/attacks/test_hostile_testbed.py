"""Hostile providers as real processes, on a real chain."""

import pytest

from tests.network import assay, plant, plant_files, running

ATTACKS = ("--attack", "plant-2=label-flip", "--attack", "plant-4=Refuse_To_Sign")
ASK = ("ask", "--target", "state", "--feature", "heat", "--label", "hot", "--label", "cool")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    files = plant_files(folder, 5, rows=3_000)
    with running(folder / "home", files, "--supernodes", 1, *ATTACKS) as network:
        yield network


@pytest.fixture(scope="module")
def result(network):
    return network.run(*ASK, "--rounds", 8)


def test_the_poisoner_is_expelled_in_the_block_and_earns_nothing(result):
    providers = {provider["name"]: provider for provider in result["providers"]}
    assert [name for name, provider in providers.items() if provider["expelled"]] == ["plant-2"]
    assert providers["plant-2"]["credit"] == 0 < providers["plant-1"]["credit"]
    assert result["leader"] != "plant-2"
    assert result["quality"]["value"] > 0.8


def test_the_result_and_the_progress_carry_the_evidence(result):
    (found,) = result["defence"]["expelled"]
    assert found["provider"] == "plant-2"
    assert found["error"] > found["threshold"]
    assert f"{found['error']:.3f}" in found["evidence"]
    assert any(line["suspects"] == ["plant-2"] for line in result["progress"])
    assert any("plant-2 is expelled" in line["message"] for line in result["progress"])


def test_the_audit_replays_the_expulsion(network, result):
    audit = network.run("audit", "--replay")
    assert audit["ok"]
    assert result["defence"]["expelled"][0]["evidence"] in str(audit).replace("\\'", "'")


def test_an_expelled_provider_is_picked_last(network, result):
    preview = network.run(*ASK, "--dry-run", "--max-providers", 4)
    assert [other["provider"] for other in preview["passed_over"]] == ["plant-2"]


def test_validation_rows_are_scored_in_the_transcript(network, result, tmp_path):
    plant(99, 300).to_csv(rows := tmp_path / "validation.csv", index=False)
    checked = network.run(*ASK, "--rounds", 3, "--validation", rows, "--defence", "lfr")
    assert not checked["cached"]
    assert checked["defence"]["dropped_updates"]["plant-2"] >= 1
    assert not any(provider["expelled"] for provider in checked["providers"])
    assert network.run("audit", "--replay")["ok"]


def test_the_chain_and_the_audit_accept_a_provider_that_is_set_aside(network, result):
    short = network.run(*ASK, "--rounds", 4)  # It ends before the suspect's harm test.
    (found,) = (provider for provider in short["providers"] if provider["set_aside"])
    assert (found["name"], found["rounds"], found["credit"]) == ("plant-2", 0, 0)
    assert (found["mae"], found["expelled"]) == (None, False)
    assert short["leader"] != "plant-2"
    assert network.run("audit", "--replay")["ok"]


@pytest.mark.parametrize(
    ("given", "status"), [("plant-1=no-such-kind", 1), ("nobody=alie", 1), ("plant-1", 2)]
)
def test_a_wrong_attack_is_refused(network, given, status):
    assay("up", "--attack", given, "--detach", "--home", network.home, status=status)
    assert all(process["alive"] for process in network.run("status")["processes"])
