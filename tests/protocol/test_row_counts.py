"""A provider remembers the row counts that it released, and vouches for no others."""

import time

import pytest

from assay_core.data.manifest import Column
from assay_core.privacy.row_counts import RowCount
from assay_core.protocol.messages import Recall, Settle
from assay_node.datasets.registration import register
from tests.network import plant
from tests.protocol.table import TASK, Table, refused


@pytest.fixture
def plants(anvil, tmp_path):
    return Table(anvil, tmp_path, providers=2)


def count(plants, task=TASK):
    """Release a job's first step twice, and never show the providers its entry."""
    replay = plants.open(task)
    plants.releases(replay)
    payload = plants.releases(replay)[0].payload
    return replay.call.step.count_in(payload, task.mechanism)


def test_a_released_count_is_offered_again_and_later_ones_sharpen_it(plants):
    assert plants.enquire().row_count is None
    first = count(plants)
    plants.restart(0)
    assert plants.enquire().row_count == first
    second = count(plants, TASK.model_copy(update={"mechanism": "laplace"}))
    best = plants.enquire().row_count
    assert best == second.combined(first)
    assert best.rows == pytest.approx(2_000, abs=4 * best.noise)


def test_a_count_is_of_one_target_in_one_range_of_batches(plants, tmp_path):
    first = count(plants)
    for target, known in [
        (Column(name="POWER", type="number"), first),
        (Column(name="state", type="category"), None),
    ]:
        assert plants.enquire(task=TASK.model_copy(update={"target": target})).row_count == known
    provider = plants.providers[0]
    plant(77).to_csv(tmp_path / "later.csv", index=False)
    dataset, _ = provider.site.datasets.append("plant-1", tmp_path / "later.csv")
    register(provider.site, provider.chain, dataset)
    assert plants.enquire().row_count is None


def test_a_job_must_carry_a_count_that_the_provider_gave(plants):
    first = count(plants)
    count(plants)
    for given in (first, plants.enquire().row_count, None):
        assert plants.propose(plants.job(row_counts=(given, None)))[0].signature
    altered = RowCount(rows=first.rows + 1, noise=first.noise)
    for counts in [(altered, None), (plants.enquire(1).row_count, first), (first,)]:
        refused(plants.propose(plants.job(row_counts=counts))[0], "wrong_row_count")


@pytest.mark.parametrize("seconds", [1, 5, 300])
def test_a_job_with_little_time_left_gets_its_consents(table, seconds):
    end = int(time.time()) + seconds
    assert all(answer.signature for answer in table.propose(table.job(expiry=end, deadline=end)))


@pytest.mark.parametrize("chain_lags", [False, True])
def test_a_consent_is_not_released_once_its_job_has_opened(plants, chain_lags, monkeypatch):
    """Otherwise the owners that had not heard would pay for the first step of two jobs."""
    provider, opened, unopened = plants.providers[0], plants.open().job, plants.job()
    plants.propose(unopened)
    if chain_lags:
        assert provider.answer(Recall(id=opened.id, coordinator="first")).live
        monkeypatch.setattr(provider.chain, "job_state", lambda _: "unknown")
    dataset = opened.terms.seats[0].dataset
    refusal, settled = (
        provider.answer(Settle(id=job.id, dataset=dataset, unless_open=True))
        for job in (opened, unopened)
    )
    refused(refusal, "consent_used")
    assert settled.settlement.settlement.spent.mu2 == 0
    assert set(provider.site.ledger.live("job")) == {opened.id}
