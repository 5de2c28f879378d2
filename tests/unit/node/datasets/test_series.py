"""A data set's series, as a job gets them, and remaining life."""

import pytest

from assay_core.data.manifest import Column, Manifest
from assay_core.data.series import Lag, Series
from assay_core.privacy.accounting import cost_of
from assay_node.datasets.store import Datasets

TIME = Column(name="time", type="time", role="time")
LIFE = Column(name="life", type="number", unit="h", range=(0, 5))
COLUMNS = (Column(name="pump", type="category", role="id"), TIME, LIFE)


@pytest.fixture
def added(tmp_path):
    file, store = tmp_path / "runs.csv", Datasets(tmp_path / "store")
    file.write_text(
        "pump,time\na,2024-01-01 09:00\nb,2024-01-01 01:00\n"
        "a,2024-01-01 01:00\nA,2024-01-01 07:30\n"
    )
    manifest = Manifest(name="runs", series="pump", remaining_life="life", columns=COLUMNS)
    return store, *store.add(file, cost_of(8), manifest)


def test_remaining_life_counts_down_to_each_series_last_row(added):
    store, dataset, report = added
    assert store.snapshot(dataset.id, 0, 1, [LIFE]).rows["life"].tolist() == [0, 0, 5, 1.5]
    assert 'privacy_unit = "pump"' in " ".join(report.notes)


def test_a_series_goes_on_only_across_the_batches_that_a_job_pays_for(added, tmp_path):
    store, dataset, _ = added
    (file := tmp_path / "more.csv").write_text("pump,time,life\nb,2024-01-02 01:00,3\n")
    store.append("runs", file)
    for first_batch, previous in ((0, [3, -1, -1, 2, 1]), (1, [-1])):
        timeline = store.snapshot(dataset.id, first_batch, 2, [LIFE], Series(time=TIME)).timeline
        assert timeline.earlier([Lag(rows=1)])[0].tolist() == previous
