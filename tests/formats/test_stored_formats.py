"""What format 1 wrote keeps opening. The files in `1/` are from one testbed of made-up plants.

Never write them again. A new format gets a folder of its own, and a migration for this one.
"""

import shutil
from pathlib import Path

import pytest

from assay import Model
from assay_core.home import Home
from assay_core.privacy.accounting import epsilon_of
from assay_node.site import Site
from assay_requester.bundle import verify_bundle
from assay_supernode.store import Store
from tests.chain_fixtures import gate
from tests.network import plant


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "1", tmp_path / "stored"))


def test_a_transcript_replays_to_its_model(stored):
    """If this fails after a change to learning or defence, raise `PROGRAM`."""
    found = verify_bundle((stored / "evidence").read_bytes(), (stored / "model").read_bytes())
    assert (found["problems"], found["replayed"]) == ([], True)


def test_a_model_predicts(stored):
    rows = plant(99, 200)
    assert abs(Model.load(stored / "model").predict(rows).predictions - rows.power).mean() < 6


def test_a_providers_folder_keeps_its_rows_policy_and_spending(stored):
    site = Site(stored / "provider")
    (dataset,) = site.datasets.all()
    rows = site.datasets.snapshot(dataset.id, 0, 1, dataset.manifest.columns).rows
    assert rows["power"].tolist() == plant(0, 1_500).power.tolist()
    assert site.policy.requesters == ("requester",)
    assert 0.97 < epsilon_of(site.ledger.used(dataset.batches[0].accounts[0])) <= 1


def test_the_journal_and_the_store_hold_the_job(stored):
    with gate(stored / "chain", "0x" + "1" * 40) as url:
        (record,) = Home(stored).network.model_copy(update={"rpc": url}).chain().history().blocks
    transcript = Store(stored / "supernode").transcript(record.block.job)
    assert transcript.job.id == record.block.job
    assert len(transcript.entries) > 8
