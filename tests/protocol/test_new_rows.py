"""What a provider releases for a request that waits for new rows, and what that costs."""

import pytest

from assay_core.data.reading import read_table
from assay_core.privacy.accounting import FREE, budget_of
from assay_core.protocol.messages import Enquiry, NewRowsEnquiry
from assay_node.datasets.registration import register
from tests.network import plant
from tests.protocol.table import TASK, Table, refused

ONE_COUNT = TASK.cost.share(0.01)


@pytest.fixture
def owner(anvil, tmp_path):
    return Table(anvil, tmp_path, providers=1)


def append(table, seed, rows, budget=None):
    provider = table.providers[0]
    dataset, _ = provider.site.datasets.append("plant-1", read_table(plant(seed, rows)), budget)
    register(provider.site, provider.chain, dataset)


def count(table, first_batch, request="a" * 32):
    provider = table.providers[0]
    dataset = provider.site.datasets.all()[0].id
    enquiry = Enquiry(dataset=dataset, task=TASK, grant=table.grant, purpose="", request=request)
    return provider.answer(NewRowsEnquiry(enquiry=enquiry, first_batch=first_batch))


def used(table):
    site = table.providers[0].site
    return [site.ledger.used(batch.accounts[0]) for batch in site.datasets.all()[0].batches]


def test_a_request_pays_for_each_new_batch_once(owner):
    assert count(owner, 1).count is None
    append(owner, 5, 600)
    first = count(owner, 1)
    assert first.paid and first.count.rows == pytest.approx(600, abs=4 * first.count.noise)
    assert first.count.noise > 10
    owner.restart(0)
    assert count(owner, 1) == first
    assert count(owner, 1, "b" * 32) == first.model_copy(update={"paid": False})
    append(owner, 6, 900)
    both = count(owner, 1).count
    assert both.rows == pytest.approx(1_500, abs=4 * both.noise)
    count(owner, 0)
    assert used(owner) == [FREE, ONE_COUNT, ONE_COUNT]


def test_no_count_is_made_without_the_owners_leave_or_room_for_the_job(owner):
    append(owner, 5, 600, budget_of(0.5))
    refused(count(owner, 1), "budget_exhausted")
    append(owner, 6, 600)
    site = owner.providers[0].site
    site.policy.model_copy(update={"approve_by_hand": True}).save(site.policy_file)
    refused(count(owner, 1), "awaiting_approval")
    assert used(owner) == [FREE] * 3
