import asyncio

import pytest

from assay_core.protocol.job import Participant, readers
from assay_supernode.api.entitlements import Entitlements
from assay_supernode.requests.allowances import AllowanceReader
from tests.unit.core.chain.consortium import refused


def gets(hub, job, key):
    """The model's job, if the member with this key may have the model."""
    entitlements = Entitlements(hub.view, hub.artifacts, AllowanceReader(hub.links))
    digest = hub.view.latest.jobs[job.id].block.block.model
    member, grant = hub.table.chain.member(key.address), hub.table.grant_of(key)
    return asyncio.run(entitlements.model(member, grant, digest)).terms.job


def reads(hub, job, key):
    entitlements = Entitlements(hub.view, hub.artifacts, AllowanceReader(hub.links))
    member = hub.table.chain.member(key.address)
    return asyncio.run(entitlements.audits(member, hub.view.latest.jobs[job.id]))


@pytest.fixture
def policy(plants):
    """Sets keys of the owners' policies, for one test."""
    before = [provider.site.policy for provider in plants.providers]

    def change(owners=plants.providers, **keys):
        for provider, old in zip(owners, before, strict=False):
            old.model_copy(update=keys).save(provider.site.policy_file)

    yield change
    change()


def test_only_auditors_whom_the_owners_named_get_a_model_or_a_transcript(plants, hub, policy):
    named, unnamed = (plants.admit(name, "auditor")[0] for name in ("named", "the admin's own"))
    policy(auditors=("named",))
    seats = [Participant(**dict(p) | {"auditors": ("named",)}) for p in plants.job().participants]
    keys = readers(plants.chain.members(), plants.requester.address, seats)
    asyncio.run(hub.finish(job := hub.open(participants=seats, readers=keys)))
    assert gets(hub, job, named) == gets(hub, job, plants.requester) == job.id
    with refused("no_share_record"):
        gets(hub, job, unnamed)
    assert [reads(hub, job, key) for key in (named, unnamed, plants.requester)] == [1, 0, 0]


def test_a_requester_that_one_owner_now_excludes_gets_the_model_no_more(finished, plants, policy):
    assert gets(*finished, plants.requester)
    policy(plants.providers[:1], requesters=("someone else",))
    with refused("no_share_record", "no longer answers"):
        gets(*finished, plants.requester)
