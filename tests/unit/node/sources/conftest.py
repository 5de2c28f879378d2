import time
from datetime import UTC, datetime

import numpy as np
import pytest

from assay_core.data.manifest import Column, Manifest
from assay_core.data.reading import read_table
from assay_core.privacy.accounting import budget_of, cost_of
from assay_node.privacy.ledger import Use
from assay_node.site import Site, limits
from assay_node.sources.feed import Feed
from assay_node.sources.source import Source
from tests.deployment.conftest import assay  # noqa: F401
from tests.servers import Mosquitto

COLUMNS = (
    Column(name="time", type="time", role="time"),
    Column(name="machine", type="category", role="id"),
    Column(name="heat", type="number", unit="degC"),
    Column(name="state", type="category"),
    Column(name="operator", type="category", role="private"),
)


class Plant:
    """A provider's home whose data set `pumps` begins with the first 200 readings."""

    START = 1_700_000_000

    def __init__(self, home):
        self.home, self.site = home, Site(home)

    def add(self, name="pumps", numbers=range(200), machine="M1", **manifest):
        rows = read_table([self.row(number, machine=machine) for number in numbers])
        declared = Manifest(name=name, columns=COLUMNS, **manifest)
        self.site.datasets.add(rows, budget_of(8), declared)
        return self

    def row(self, number, **changes):
        return {
            "time": datetime.fromtimestamp(self.START + number, UTC).isoformat(),
            "machine": "M1",
            "heat": round(float(np.random.default_rng(number % 2**32).normal(50, 5)), 4),
            "state": "on" if number % 3 else "off",
            "operator": "Ada Lovelace",
        } | changes

    @property
    def dataset(self):
        return self.site.datasets.named("pumps")

    @property
    def folder(self):
        return self.site.datasets.source_folder(self.dataset.id)

    def feed(self):
        return Feed(self.site, self.dataset, Source.load(self.folder))

    def turn(self):
        """One turn of the schedule, by a provider that has just started."""
        (feed := self.feed()).open_batch(time.time())
        assert feed.deliver()

    def sizes(self):
        return [self.site.datasets.rows_in(self.dataset, at) for at in range(self.dataset.version)]

    def snapshot(self, first=0):
        return self.site.datasets.snapshot(
            self.dataset.id, first, self.dataset.version, COLUMNS[:4]
        )

    def numbers(self, first=0):
        return sorted((self.snapshot(first).rows["time"] - self.START).tolist())

    def consent(self):
        """As for a job on all the batches."""
        accounts = limits(self.dataset, 0, self.dataset.version)
        use = Use(kind="job", dataset="pumps")
        self.site.ledger.hold(str(time.time_ns()), use, cost_of(1), accounts, time.time() + 600)


@pytest.fixture
def plant(tmp_path):
    return Plant(tmp_path / "home")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running
