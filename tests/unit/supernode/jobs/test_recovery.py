import asyncio

import pytest

from assay_core.base.errors import OtherCoordinatorError
from assay_supernode.jobs import closing
from assay_supernode.jobs.recovery import ConsentsReleasedError
from tests.unit.supernode.hub import Hub


def test_nobody_pays_for_a_job_whose_consents_were_released_as_it_opened(hub, plants):
    job, (unaware, told) = hub.open(), plants.providers
    told.site.ledger.end(job.id)
    with pytest.raises(ConsentsReleasedError):
        asyncio.run(hub.finish(job))
    assert unaware.site.ledger.releases(job.id) == {}


def test_a_late_release_of_the_consents_does_not_stop_a_job(hub):
    job = hub.open()
    late = closing.settlements(hub.view, hub.links, job.id, job.terms.seats, unless_open=True)
    assert asyncio.run(late) == ()
    assert asyncio.run(hub.finish(job)).state == "committed"


def test_a_takeover_goes_on_from_the_providers_transcript(hub, plants, tmp_path):
    job, heir = hub.open(), Hub(plants, tmp_path / "heir", hub.record)
    first = asyncio.run(hub.take_up(job))
    asyncio.run(first.train())
    paid = plants.used()
    second = asyncio.run(heir.take_up(job))
    assert second.replay.entries == first.replay.entries[:-1]  # Nobody was shown the last.
    with pytest.raises(OtherCoordinatorError):
        asyncio.run(closing.commit(hub.view, hub.links, hub.request, first))
    asyncio.run(second.train())
    assert (second.replay.head, plants.used()) == (first.replay.head, paid)
