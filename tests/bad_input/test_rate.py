from types import SimpleNamespace
from unittest.mock import MagicMock

from fastapi import FastAPI
from fastapi.testclient import TestClient

from assay_core.chain.signing import Key
from assay_core.privacy.accounting import FREE
from assay_core.protocol.grants import Grant, issue
from assay_supernode.api import middleware
from tests.bad_input.mutation import DEPLOYMENT


def test_a_member_past_its_rate_is_refused_alone_and_until_it_has_waited(monkeypatch):
    clock, asked = SimpleNamespace(monotonic=lambda: 0.0), []

    def holder(grant, chain):
        asked.append(grant)
        return SimpleNamespace(address=grant.requester)

    monkeypatch.setattr(middleware, "time", clock)
    monkeypatch.setattr(middleware, "CALLS_A_SECOND", 4)
    monkeypatch.setattr(Grant, "holder", holder)
    app = FastAPI()
    app.state.view = MagicMock()
    middleware.guard(app)

    @app.get("/")
    def route(caller: middleware.Authorised): ...

    with TestClient(app) as client:

        def call(key):
            token = issue(key, DEPLOYMENT, 60, FREE)
            return client.get("/", headers={"Authorization": f"Bearer {token}"}).status_code

        hasty, other = Key.generate(), Key.generate()
        assert [call(hasty) for _ in range(25)] == [200] * 21 + [429] * 4
        assert len(asked) == 21
        assert call(other) == 200
        clock.monotonic = lambda: 1.0
        assert call(hasty) == 200
