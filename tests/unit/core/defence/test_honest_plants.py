"""The benchmark's plants that differ, once each, and attackers that pose as such plants."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from assay.attacks.kinds import KINDS
from assay_core.chain.records import UNSCORED
from benchmarks.defence_plants import CASES, pump, run, turbine


@pytest.mark.parametrize("case", CASES)
def test_a_plant_that_differs_is_trained_on_ranked_and_credited(case):
    found = run(CASES[case], seed=0)
    assert found.wronged == []
    last = found.outcome.shares[-1]
    assert last.rounds >= 4
    assert last.credit > 0
    assert last.score != UNSCORED


def test_the_model_finds_the_faults_of_a_pump_at_another_operating_point():
    found = run(CASES["operating-point"], seed=1)
    assert found.errors[-1] < 0.02  # To answer "fine" always is wrong on 35% of the rows.
    assert max(found.errors) < 0.25
    assert found.outcome.model.header.encoding.scales["vibration"][0].spread > 0.05


def test_a_label_that_one_plant_alone_holds_keeps_its_share():
    model = run(CASES["one-class-each+one-row"], seed=1).outcome.model
    assert model.baseline == pytest.approx(np.full(4, 0.25), abs=0.05)


@pytest.mark.parametrize(
    "plant",
    [partial(pump, rate=0.03), partial(pump, rate=0.3), turbine],
    ids=["3%", "30%", "power"],
)
def test_reversed_labels_are_not_excused_by_statistics_that_show_them(plant):
    throughout = replace(KINDS["label-flip"], when=lambda _: True)
    found = run([plant] * 7, seed=0, attacks={1: throughout, 2: throughout})
    assert found.wronged == ["provider-2", "provider-3"]
