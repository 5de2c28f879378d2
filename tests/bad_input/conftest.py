import httpx
import pytest

from assay_core.chain.signing import Key
from assay_core.config.home import Home
from assay_core.privacy.accounting import cost_of
from assay_core.protocol.grants import issue
from tests.network import plant_files, running


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad_input")
    with running(folder / "home", plant_files(folder, 1), "--supernodes", 1) as network:
        yield network


@pytest.fixture(scope="session")
def api(network):
    with network.http() as client:
        yield client


@pytest.fixture(scope="session")
def anonymous(network):
    with httpx.Client(base_url=network.info["url"], timeout=120, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def done(api):
    """The one request that spends any budget."""
    ask = {"target": "power", "features": ["heat"], "queries": [{"heat": 21}], "rounds": 2}
    result = api.post("/v1/requests", params={"wait": 100}, json=ask).json()
    assert result["state"] == "done", result
    return result


@pytest.fixture(scope="session")
def rival(network):
    """The token of a second requester, which is no auditor and which no owner answers."""
    admin, key = Home(network.home / "admin").chain(), Key.generate()
    admin.admit(key.address, "rival", ["requester"], "rival")
    return issue(key, admin.deployment, 3_600, cost_of(10.0))


@pytest.fixture
def nothing_spent(api, done):
    """Fails the test if it has moved a budget."""

    def spent():
        return [found["epsilon_spent"] for found in api.get("/v1/datasets").json()["datasets"]]

    before = spent()
    assert before
    yield
    assert spent() == before
