import asyncio

from assay_core.protocol.replay import Replay
from assay_supernode.jobs import closing
from assay_supernode.jobs.duplicates import ABANDONED, DuplicateJobs
from tests.unit.supernode.hub import Hub


def chosen(hub):
    duplicates = DuplicateJobs(hub.view, hub.store, hub.peers, hub.artifacts, hub.request)
    job = asyncio.run(duplicates.first(hub.table.chain.history()))
    return job and job.terms.job


def abandon(hub, job):
    asyncio.run(closing.close(hub.view, hub.links, job.terms, ABANDONED))


def test_the_first_job_on_the_chain_is_the_requests_until_it_is_abandoned(hub):
    first, second = hub.open(), hub.open()
    assert chosen(hub) == first.id
    abandon(hub, first)
    assert chosen(hub) == second.id


def test_a_job_that_an_owner_has_paid_for_is_never_replaced(hub, plants):
    job = hub.open()
    plants.releases(Replay(plants.deployment, job))
    abandon(hub, job)
    assert chosen(hub) == job.id


def test_an_equal_requests_job_is_not_taken(hub, plants, tmp_path):
    twin = hub.record.model_copy(update={"nonce": "0" * 64})
    other = Hub(plants, tmp_path / "hub", twin.changed(id=twin.due_id))
    other.open()
    assert chosen(hub) is None
