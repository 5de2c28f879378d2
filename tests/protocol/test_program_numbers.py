"""Providers that conspire cannot avoid replay through the program that their job names."""

import time

import pytest

from assay_core.base.errors import RefusedError
from assay_core.base.frozen import sha256
from assay_core.protocol.job import Job
from assay_core.protocol.replay import Replay
from assay_core.protocol.wire import pack
from assay_core.workflows.training.workflow import Training
from assay_requester.audit import audit
from tests.protocol.table import Table

MADE_UP = b"a model that no training gave"


@pytest.fixture
def table(anvil, tmp_path):
    """A deployment of its own, as the audit reads every block."""
    return Table(anvil, tmp_path)


def audited(table, monkeypatch, *programs):
    """Commit a block for each program. Any but the current one names a made-up model."""
    served = {}
    with monkeypatch.context() as conspiring:
        conspiring.setattr(Job, "check_program", lambda _: None)
        for program in programs:
            table.train(replay := table.open(program=program))
            if program != Training.version:
                replay.model_file = MADE_UP
            block, job = replay.block(int(time.time())), replay.job
            votes = [provider.key.sign(table.deployment, block) for provider in table.providers]
            table.ranked(job, block)[0].chain.commit(job.terms, block, votes, table.settle(job))
            number = len(table.chain.history().blocks)
            served[f"/v1/blocks/{number}/transcript"] = pack(replay.transcript)
            served[f"/v1/models/{sha256(replay.model_file)}"] = replay.model_file
    return audit(table.chain, served.__getitem__)


def test_a_job_of_an_earlier_release_is_refused_with_that_releases_name(table):
    job = table.job(program=1)
    assert {answer.code for answer in table.propose(job)} == {"other_version"}
    with pytest.raises(RefusedError, match=r"Assay 0\.1\.0 began this job"):
        Replay(table.deployment, job)


@pytest.mark.parametrize("program", [0, Training.version + 1])
def test_a_program_that_no_release_had_is_a_problem(table, monkeypatch, program):
    found = audited(table, monkeypatch, program)
    assert ([p.code for p in found.problems], found.replay_with) == (["other_version"], {})


def test_the_contract_opens_no_job_of_the_first_program(table, monkeypatch):
    with pytest.raises(RefusedError, match="workflow"):
        audited(table, monkeypatch, 1)
