import pytest

from tests.chain_fixtures import bare_anvil
from tests.protocol.table import Table


@pytest.fixture(scope="session")
def anvil():
    with bare_anvil() as url:
        yield url


@pytest.fixture(scope="session")
def table(anvil, tmp_path_factory):
    return Table(anvil, tmp_path_factory.mktemp("table"))
