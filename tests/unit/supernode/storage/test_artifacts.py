import asyncio

import pytest

from assay_core.base.errors import NoTranscriptError
from assay_core.base.frozen import sha256


def test_a_lost_model_is_replayed_from_a_providers_transcript(finished, hub):
    record = hub.view.latest.jobs[finished[1].id]
    assert sha256(asyncio.run(hub.artifacts.model(record))) == record.block.block.model
    assert hub.store.root(record.terms.job) == record.block.block.root


def test_a_transcript_that_is_not_its_blocks_is_never_served(finished, hub):
    whole = finished[0].store.transcript(finished[1].id)
    hub.store.add_job(whole.job, b"")
    hub.store.put_entries(whole.job.id, 0, whole.entries[:-1])
    hub.links.linked.clear()
    with pytest.raises(NoTranscriptError):
        asyncio.run(hub.artifacts.transcript(whole.job.id))
