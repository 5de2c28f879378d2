"""Who joins and why a request is refused, given real owners' offers."""

from dataclasses import replace

import pytest

from assay_core.features.profiles import Listing
from assay_core.protocol.messages import Noted, Refusal
from assay_supernode.jobs.links import Offline
from assay_supernode.requests.plan import Plan
from assay_supernode.requests.planning import offers_and_refusals
from assay_supernode.retrieval.catalogue import ListedDataset
from tests.protocol.table import TASK
from tests.unit.supernode.hub import ASK

OWN_TASK = TASK.model_copy(update={"rounds": 7})
"""No other test puts it in the cache."""
SPENT = Refusal(code="budget_spent", message="The budget is spent.")


@pytest.fixture(scope="module")
def plan(plants):
    willing = []
    for place, provider in enumerate(plants.providers):
        own = provider.site.datasets.all()[0]
        listing = Listing(dataset=own.id, version=own.version, manifest=own.manifest)
        willing.append(
            (ListedDataset(listing, f"plant-{place + 1}"), plants.enquire(place, OWN_TASK))
        )
    return Plan(ASK, plants.grant, plants.chain.history(), OWN_TASK, b"", {}, willing)


def test_an_owner_without_budget_is_passed_over_and_keeps_the_caches_key(plan):
    first, (listed, offer) = plan.willing
    short = replace(plan, willing=[first, (listed, offer.model_copy(update={"shortfall": SPENT}))])
    assert (plan.joining, short.joining) == (plan.willing, [first])
    assert [(c.provider, c.why_not.code) for c in short.passed_over] == [("plant-2", SPENT.code)]
    assert (short.refusal, short.fingerprint) == (None, plan.fingerprint)


def test_the_one_cause_of_all_refusals_is_the_requests_and_unfit_data_does_not_count(plan):
    (first, _), (second, _) = plan.willing
    unfit = (second, Refusal(code="unfit", message="It has no column 'heat'."))
    assert replace(plan, willing=(), refused=[(first, SPENT)], unfit=[unfit]).refusal.code == (
        SPENT.code
    )
    assert replace(plan, willing=(), unfit=[unfit]).refusal.code == "no_providers"


def test_a_request_waits_where_most_are_away_and_not_where_they_only_say_so(plan):
    first, (second, _) = plan.willing
    for kind, code in ((Offline, "providers_absent"), (Refusal, None)):
        why = kind(code="offline", message="It is not connected.", retryable=True)
        away = [(replace(second, provider=name), why) for name in ("plant-2", "plant-3")]
        refusal = replace(plan, willing=[first], refused=away).refusal
        assert (refusal and refusal.code) == code


def test_a_provider_joins_once_with_its_best_data_set_that_can_pay(plan):
    (best, offer), _ = plan.willing
    other = replace(best, listing=best.listing.model_copy(update={"dataset": "1" * 64}))
    second = offer.model_copy(update={"seat": offer.seat.model_copy(update={"dataset": "1" * 64})})
    spent, owner = offer.model_copy(update={"shortfall": SPENT}), offer.seat.provider
    for first, joins, spare in ((offer, best, other), (spent, other, best)):
        willing, refused = offers_and_refusals([(best, owner, first), (other, owner, second)])
        assert [listed for listed, _ in willing] == [joins]
        assert [(listed, why.code) for listed, why in refused] == [(spare, "not_picked")]


def test_an_answer_that_is_no_offer_of_the_data_set_is_a_refusal(plan):
    (listed, offer), (_, anothers) = plan.willing
    for answer in (Noted(), anothers):
        willing, ((_, why),) = offers_and_refusals([(listed, offer.seat.provider, answer)])
        assert (willing, why.code) == ([], "malformed_message")
