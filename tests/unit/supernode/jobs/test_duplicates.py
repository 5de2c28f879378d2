"""Two cache hits were written for one request. Every supernode must settle on the first."""

import asyncio
import time
from types import SimpleNamespace as Fake

from assay_supernode.jobs.duplicates import DuplicateJobs
from assay_supernode.storage.artifacts import Artifacts

DEADLINE = int(time.time()) + 600
ONE, TWO = "1" * 64, "2" * 64
FIRST = Fake(job=Fake(id=ONE), validation=b"", has_its_validation=True)


def chosen(opener, store, peers, ask=None):
    def on_chain(job, supernode):
        seats = (Fake(provider="plant"),)
        terms = Fake(job=job, deadline=DEADLINE, requester="buyer", purpose="", seats=seats)
        return Fake(terms=terms, supernode=supernode, cause=None)

    jobs = {ONE: on_chain(ONE, opener), TWO: on_chain(TWO, "here")}
    history = Fake(jobs=jobs, name_at=str)
    record = Fake(
        received=time.time(),
        deadline=DEADLINE,
        grant=Fake(requester="buyer"),
        question=Fake(purpose=""),
        result=Fake(job=TWO),
        made=lambda job: True,
    )
    view = Fake(name="here", latest=history, address_now=str)
    store = Fake(job=store.get, add_job=lambda *_: None)
    artifacts = Artifacts(view, store, peers, Fake(ask=ask))
    request = Fake(record=record, waiting_for=lambda _: None)
    duplicates = DuplicateJobs(view, store, peers, artifacts, request)
    return asyncio.run(duplicates.first(history)).terms.job


def test_an_own_job_counts_even_if_it_was_mined_after_it_was_given_up():
    assert chosen("here", {ONE: FIRST}, Fake()) == ONE


def test_an_opener_that_returns_during_the_search_is_asked():
    async def call(name, question):
        return Fake(transcript=FIRST)

    async def ask_a_provider(*_, **__):
        peers.present = ["there"]

    peers = Fake(present=[], call=call, away_for=lambda _: 0.0 if peers.present else 3.0)
    assert chosen("there", {}, peers, ask_a_provider) == ONE


def test_an_opener_that_disowns_its_job_is_not_waited_for():
    async def call(name, question):
        return Fake(transcript=None)

    assert chosen("there", {}, Fake(present=["there"], call=call)) == TWO
