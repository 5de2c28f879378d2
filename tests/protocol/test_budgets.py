from assay_core.chain.client import Chain, deploy
from assay_core.chain.signing import Key
from assay_core.privacy.accounting import epsilon_of
from assay_node.datasets.registration import register
from tests.network import plant
from tests.protocol.table import TASK, Table, refused


def finish(table, task=TASK):
    replay = table.open(task)
    block = table.train(replay)
    votes = [vote.signature for vote in table.votes(replay, block)]
    leader = table.ranked(replay.job, block)[0]
    leader.chain.commit(replay.job.terms, block, votes, table.settle(replay.job))
    return replay


def test_a_budget_runs_out(anvil, tmp_path):
    table = Table(anvil, tmp_path, providers=1, budget=1.3)
    finish(table)
    assert 0.97 < epsilon_of(table.used()) <= 1
    refused(table.enquire().shortfall, "budget_exhausted")
    refused(table.propose(table.job())[0], "budget_exhausted")


def test_consents_cannot_promise_the_same_budget_twice(anvil, tmp_path):
    table = Table(anvil, tmp_path, providers=1, budget=1.3)
    first, second = table.job(), table.job()
    assert table.propose(first)[0].signature
    refused(table.propose(second)[0], "budget_exhausted")
    table.settle(first)
    assert table.propose(second)[0].signature


def test_a_new_chain_does_not_reset_the_budget(anvil, tmp_path):
    table = Table(anvil, tmp_path, providers=1, budget=1.3)
    finish(table)
    provider, admin = table.providers[0], Key.generate()
    deployment = deploy(anvil, admin)
    Chain(anvil, deployment, admin).admit(provider.key.address, "plant", ["provider"], "plant")
    chain, (dataset,) = Chain(anvil, deployment, provider.key), provider.site.datasets.all()
    register(provider.site, chain, dataset)
    assert chain.dataset(dataset.id).budgets[0].spent == table.used()


def test_appended_rows_have_a_budget_of_their_own(anvil, tmp_path):
    table = Table(anvil, tmp_path, providers=1, budget=1.3)
    finish(table)
    provider, before = table.providers[0], table.used()
    plant(77).to_csv(tmp_path / "later.csv", index=False)
    dataset, _ = provider.site.datasets.append("plant-1", tmp_path / "later.csv")
    register(provider.site, provider.chain, dataset)
    seat = finish(table).job.terms.seats[0]
    assert (seat.first_batch, seat.version) == (1, 2)
    assert table.used() == before
    refused(table.enquire().shortfall, "budget_exhausted")


def test_a_job_that_stops_early_frees_the_rest(anvil, tmp_path):
    table = Table(anvil, tmp_path, providers=2)
    replay = finish(table, TASK.model_copy(update={"rounds": 20, "target_quality": 1000.0}))
    spent = table.chain.dataset(replay.job.terms.seats[0].dataset).budgets[0].spent
    assert spent == table.used()
    assert spent.mu2 < 0.75 * replay.job.cost.mu2
