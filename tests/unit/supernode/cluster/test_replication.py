import asyncio

import pytest

from assay_supernode.cluster.messages import Replica
from assay_supernode.cluster.replication import Replication
from tests.unit.supernode.hub import ASK, stored_request

TEXT = ASK.model_dump_json()


def kept(hub, replica):
    replication = Replication(hub.view, hub.store, hub.peers, hub.artifacts, {}, None)
    asyncio.run(replication.accept("other", replica))
    return hub.store.request(replica.record.result.id)


@pytest.mark.parametrize("change", [{"deadline": 2**32}, {"content": "0" * 64}])
def test_a_replica_cannot_change_what_was_asked(hub, plants, change):
    record = stored_request(plants.grant, holder="other")
    assert kept(hub, Replica(record=record.model_copy(update=change), ask=TEXT)) is None
    assert kept(hub, Replica(record=record, ask=TEXT.replace("planning", "spying"))) is None
    assert kept(hub, Replica(record=record, ask=TEXT)) == record


def test_a_done_is_worked_out_again_and_needs_the_requests_own_job(finished, hub, plants):
    first, job = finished
    told = {"state": "done", "job": job.id, "quality": {"value": 0.0}}
    stranger = stored_request(plants.grant, holder="other").changed(**told)
    assert kept(hub, Replica(record=stranger, job=first.store.job(job.id))) is None
    own = kept(hub, Replica(record=first.record.changed(**told), job=first.store.job(job.id)))
    assert own.result.state == "done" and own.result.quality["value"] != 0.0
