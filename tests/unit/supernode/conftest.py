import asyncio

import pytest

from tests.chain_fixtures import bare_anvil
from tests.protocol.table import Table
from tests.unit.supernode.hub import Hub


@pytest.fixture(scope="session")
def plants(tmp_path_factory):
    with bare_anvil() as url:
        yield Table(url, tmp_path_factory.mktemp("plants"), providers=2)


@pytest.fixture
def hub(plants, tmp_path):
    return Hub(plants, tmp_path / "hub")


@pytest.fixture(scope="session")
def finished(plants, tmp_path_factory):
    """A supernode whose request has a block, and the job of that block."""
    hub = Hub(plants, tmp_path_factory.mktemp("finished"))
    job = hub.open()
    asyncio.run(hub.finish(job))
    return hub, job
