from types import SimpleNamespace

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from assay_core.base import rates
from assay_core.privacy.accounting import FREE
from assay_core.protocol.grants import grant_in, issue
from assay_supernode.api import middleware, strangers
from assay_supernode.chain_view import ChainView
from tests.chain_fixtures import bare_anvil
from tests.unit.core.chain.consortium import Consortium

LIMITED = [429] * 4


@pytest.fixture(scope="module")
def group():
    with bare_anvil() as url:
        yield Consortium(url, providers=1)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(rates, "time", clock := SimpleNamespace(monotonic=lambda: 0.0))
    return clock


@pytest.fixture
def calls(group, clock, monkeypatch):
    """The statuses of some calls, where the limits are 4 a second and so 21 at once."""
    for module in (middleware, strangers):
        monkeypatch.setattr(module, "CALLS_A_SECOND", 4)
    app = FastAPI()
    app.state.view = ChainView(group.client(), group.requester)
    middleware.guard(app)
    app.add_middleware(strangers.StrangerLimit, app.state.view, None)

    @app.get("/")
    def route(caller: middleware.Authorised): ...

    def statuses(token, times=1, host="10.0.0.1"):
        with TestClient(app, client=(host, 1), headers={"Authorization": f"Bearer {token}"}) as api:
            return [api.get("/").status_code for _ in range(times)]

    return statuses


def token_of(group, address, seconds=600):
    return issue(group.keys[address], group.deployment, seconds, FREE)


def test_a_member_past_its_rate_is_refused_alone_and_until_it_has_waited(group, calls, clock):
    assert calls(token_of(group, group.requester), 25) == [200] * 21 + LIMITED
    assert calls(token_of(group, group.requester)) == [429]
    assert calls(token_of(group, group.seats[0].provider)) == [200]
    clock.monotonic = lambda: 1.0
    assert calls(token_of(group, group.requester)) == [200]


@pytest.mark.parametrize("kind", ["none", "expired", "revoked"])
def test_calls_without_a_valid_token_are_limited_and_keep_no_member_out(group, calls, kind):
    token = (
        "" if kind == "none" else token_of(group, group.requester, -1 if kind == "expired" else 600)
    )
    if kind == "revoked":
        group.chains[group.requester].revoke_grant(grant_in(token).id)
    assert calls(token, 25) == [401] * 21 + LIMITED
    assert calls(token_of(group, group.requester)) == [200]
    assert calls("", host="10.0.0.2") == [401]


def test_one_ipv6_network_counts_as_one_address(calls):
    assert calls("", 25, "2001:db8::1") == [401] * 21 + LIMITED
    assert calls("", host="2001:db8::2") + calls("", host="2001:db8:1::1") == [429, 401]
