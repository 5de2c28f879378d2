import asyncio

import pytest

from assay_core.base.errors import JobEndedError, ProtocolError, RefusedError
from assay_supernode.jobs import closing
from assay_supernode.jobs.quorum import QuorumCollector


async def reply(value):
    if isinstance(value, Exception):
        raise value
    return value


def collect(hub, job, values, needed):
    calls = {index: reply(value) for index, value in enumerate(values)}
    collector = QuorumCollector(hub.view, hub.links, hub.request, job)
    return asyncio.run(collector.collect("the step", calls, needed))


def test_a_refusal_is_borne_only_while_the_rest_are_a_quorum(hub):
    job, values = hub.open(), ["yes", RefusedError("withdrawn", "It is withdrawn.")]
    assert collect(hub, job, values, needed=1) == {0: "yes"}
    with pytest.raises(ProtocolError, match=r"2 of 2 must answer .* plant-2 \(withdrawn\)"):
        collect(hub, job, values, needed=2)


def test_nothing_is_collected_for_a_job_that_has_ended_on_the_chain(hub):
    job = hub.open()
    asyncio.run(closing.close(hub.view, hub.links, job.terms, "cancelled"))
    asyncio.run(hub.view.read())
    with pytest.raises(JobEndedError):
        collect(hub, job, ["yes", "yes"], needed=2)
