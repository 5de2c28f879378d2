"""A supernode can spend under a token only what its requester asked for."""

import pytest

from assay_core.data.manifest import Column
from assay_core.privacy.accounting import FREE, cost_of
from assay_core.protocol.grants import grant_in, issue, signing_form, split
from assay_core.protocol.messages import Consent
from assay_core.protocol.orders import Order
from assay_core.workflows.training.ask import Ask
from tests.protocol.table import TASK, Table, refused

ASKED = {"target": "Power", "purpose": "planning", "model": "linear", "rounds": 3}


@pytest.fixture(scope="module")
def table(anvil, tmp_path_factory):
    return Table(anvil, tmp_path_factory.mktemp("requesters"), providers=1, budget=8.0)


def signed(table, **changes):
    """What a supernode holds once the command has sent it a request."""
    token = issue(table.requester, table.deployment, 3_600, cost_of(50.0))
    bearer, key = split(signing_form(table.requester, table.deployment, token))
    order = Order.signed(Ask(**ASKED | changes), key)
    return grant_in(bearer).model_copy(update={"order": order})


def on_chain(table):
    return table.chain.dataset(table.providers[0].site.datasets.all()[0].id).budgets[0].spent


def test_jobs_that_are_opened_and_never_settled_pass_no_limit_and_use_no_budget(table):
    grant = table.grant_of(table.requester, epsilon=1.1)
    for closes in (True, False, True):
        job = table.job(grant=grant)
        (consent,) = table.propose(job)
        refused(table.propose(table.job(grant=grant))[0], "token_limit")
        table.settle(job)  # The provider frees its hold, and the supernode keeps the settlement.
        table.chain.open(job.terms, [consent.signature])
        if closes:
            table.chain.close(job.terms, "no cause", [])
        assert on_chain(table) == job.cost
    table.restart(0)
    table.providers[0].forget_overdue()
    assert on_chain(table) == FREE


def test_a_job_that_is_closed_without_a_word_costs_only_what_it_released(table):
    table.step(replay := table.open())
    table.chain.close(replay.job.terms, "no cause", [])
    table.providers[0].forget_overdue()
    assert on_chain(table) == table.used() != FREE


@pytest.mark.parametrize(
    "asked",
    [
        {"target": "state"},
        {"epsilon": 0.5},
        {"purpose": "audit"},
        {"defence": "err"},
        {"features": ["heat"]},
        {"exclude": ["Pressure"]},
        {"cached_only": True},
        {"min_organisations": 2},
    ],
    ids=lambda asked: next(iter(asked)),
)
def test_a_job_must_be_what_was_signed(table, asked):
    refused(table.propose(table.job(grant=signed(table, **asked)))[0], "unsigned_request")


def test_an_alias_cannot_pass_one_column_off_as_another(table):
    target = Column(name="heat", type="number", aliases=("power",))
    task = TASK.model_copy(update={"target": target, "features": TASK.features[1:]})
    refused(table.propose(table.job(task, grant=signed(table)))[0], "unsigned_request")


def test_the_signature_can_be_neither_dropped_nor_moved(table):
    grant = signed(table, epsilon=0.5)
    changed = grant.order.model_copy(update={"question": Ask(**ASKED)})
    for changes, code in (
        ({"order": None}, "unsigned_request"),
        ({"order": changed}, "unsigned_request"),
        ({"order": signed(table).order}, "unsigned_request"),
        ({"order": None, "signer": None}, "bad_token"),
    ):
        refused(table.propose(table.job(grant=grant.model_copy(update=changes)))[0], code)


def test_a_signed_request_pays_for_one_job(table):
    grant = signed(table, features=["heat", "pressure"])
    given_back = table.job(grant=grant)
    assert isinstance(table.propose(given_back)[0], Consent)
    table.settle(given_back)
    first, second = table.open(grant=grant), table.open(grant=grant)
    table.step(first)
    refused(table.show(0, second), "request_used")
    refused(table.propose(table.job(grant=grant))[0], "request_used")
    table.step(first)
