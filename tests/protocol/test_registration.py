"""What a provider's main loop puts on the chain when its owner changes data sets."""

from types import SimpleNamespace

import pytest

from assay_core.data.reading import read_table
from assay_core.privacy.accounting import budget_of, cost_of
from assay_node.consent.policy import Policy
from assay_node.datasets.profiling import listing_of
from assay_node.privacy.ledger import Charge, Use
from assay_node.site import limits
from assay_node.worker import Worker
from tests.network import plant
from tests.protocol.table import REQUESTER, Table


@pytest.fixture
def table(anvil, tmp_path):
    return Table(anvil, tmp_path, providers=1)


def publish(provider):
    """One turn of the main loop. Returns the names that it would announce."""
    member = SimpleNamespace(roles=["provider"])
    worker = Worker(SimpleNamespace(announce=lambda _: member), provider)
    worker._publish(provider.site.datasets.all())
    return [listing.manifest.name for listing in worker._presence.listings]


@pytest.mark.parametrize("name", ["plant-1", "renamed"])
def test_rows_that_are_added_again_keep_their_spending_and_quotas(table, name):
    (provider,) = table.providers
    site, cost = provider.site, cost_of(1.0)
    policy = Policy.load(site.policy_file).model_copy(update={"requester_quota": 1.1})
    policy.save(site.policy_file)
    use = Use(kind="job", dataset="plant-1", requester=REQUESTER)
    site.ledger.hold("job", use, cost, limits(site.datasets.all()[0], 0, 1), 2**40)
    site.ledger.charge("job", 0, "", Charge("sum", "all", cost), b"0")
    site.ledger.end("job")
    site.datasets.withdraw("plant-1")
    again, _ = site.datasets.add(read_table(plant(0)), budget_of(100), name=name)
    assert publish(provider) == [name]
    assert table.chain.dataset(again.id).budgets[0].spent == cost
    assert table.enquire(dataset=again.id).shortfall.code == "quota_exhausted"


def test_one_data_sets_error_blocks_no_other(table, caplog):
    (provider,) = table.providers
    datasets = provider.site.datasets
    damaged, _ = datasets.add(read_table(plant(6)), budget_of(8), name="damaged")
    (profiles := provider.site.folder / "profiles").mkdir()
    (profiles / f"profile-{damaged.id}-0.json").write_text("{")
    datasets.add(read_table(plant(7)), budget_of(8), name="last")
    assert publish(provider) == ["plant-1", "last"]
    assert "Cannot register damaged" in caplog.text


def test_a_new_title_reaches_the_chain_without_a_new_batch(table):
    (provider,) = table.providers
    dataset = provider.site.datasets.edit("plant-1", title="Kiln")
    publish(provider)
    state = table.chain.dataset(dataset.id)
    assert state.listing == listing_of(provider.site, dataset, 1).digest()
    assert len(state.budgets) == 1
