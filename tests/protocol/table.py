"""Real providers and a real chain in one process. The test plays the supernode, honest or not."""

import secrets
import time

from assay.testbed.provisioning import REQUESTER, stock
from assay_core.chain.client import Chain, deploy
from assay_core.chain.records import ranking
from assay_core.chain.signing import Key
from assay_core.data.manifest import Column
from assay_core.models.task import Task
from assay_core.privacy.accounting import cost_of
from assay_core.protocol.details import exchange_key, public_hex
from assay_core.protocol.grants import grant_in, issue
from assay_core.protocol.job import Job, Participant, auditors_among, readers
from assay_core.protocol.messages import Advance, Enquiry, Proposal, Refusal, Settle
from assay_core.protocol.replay import Replay
from assay_core.protocol.transcript import Entry
from assay_core.workflows.training.workflow import Training
from assay_node.datasets.registration import register
from assay_node.jobs.provider import Provider
from assay_node.site import Site
from tests.network import plant_files

TASK = Task(
    target=Column(name="power", type="number"),
    features=(Column(name="heat", type="number"), Column(name="pressure", type="number")),
    model="linear",
    rounds=3,
)


def refused(answer, code):
    assert isinstance(answer, Refusal), answer
    assert answer.code == code, answer


class Table:
    def __init__(self, url, folder, providers=4, budget=100.0, trust="nobody", organisations=None):
        self.url, admin = url, Key.generate()
        self.deployment = deploy(url, admin)
        self.admin, self.admin_key = Chain(url, self.deployment, admin), admin
        self.hub, self.chain = self.admit("hub", "supernode")
        self.requester = self.admit(REQUESTER, "requester")[0]
        self.grant = self.grant_of(self.requester)
        self.providers = []
        for place, path in enumerate(plant_files(folder, providers)):
            stock(folder / path.stem, path, budget, trust)
            key, chain = self.admit(path.stem, "provider", organisations and organisations[place])
            site = Site(folder / path.stem)
            register(site, chain, site.datasets.all()[0])
            self.providers.append(Provider(site, chain, key))

    def admit(self, name, role, organisation=None):
        key = Key.generate()
        self.admin.admit(key.address, name, [role], organisation or name)
        chain = Chain(self.url, self.deployment, key)
        chain.announce(public_hex(exchange_key(key)), "")
        return key, chain

    def grant_of(self, key, seconds=3600, epsilon=500.0):
        return grant_in(issue(key, self.deployment, seconds, cost_of(epsilon)))

    def restart(self, seat):
        old = self.providers[seat]
        self.providers[seat] = Provider(Site(old.site.folder), old.chain, old.key)

    def enquire(self, seat=0, task=TASK, grant=None, purpose="planning", dataset=None):
        provider = self.providers[seat]
        dataset = dataset or provider.site.datasets.all()[0].id
        return provider.answer(
            Enquiry(dataset=dataset, task=task, grant=grant or self.grant, purpose=purpose)
        )

    def job(self, task=TASK, **changes):
        offers = [self.enquire(seat, task) for seat in range(len(self.providers))]
        members = {member.address: member for member in self.chain.members()}
        participants = [
            Participant.of(
                o.seat, members[o.seat.provider], auditors_among(members.values(), o.auditors)
            )
            for o in offers
        ]
        participants = changes.get("participants", participants)
        fields = {
            "program": Training.version,
            "nonce": secrets.token_hex(32),
            "task": task,
            "grant": self.grant,
            "purpose": "planning",
            "participants": participants,
            "salts": [offer.salt for offer in offers],
            "readers": readers(members.values(), self.requester.address, participants),
            "cost": task.cost,
            "expiry": int(time.time()) + 300,
            "deadline": int(time.time()) + 600,
        }
        return Job(**fields | changes)

    def propose(self, job):
        return [provider.answer(Proposal(job=job)) for provider in self.providers]

    def open(self, task=TASK, **changes):
        job = self.job(task, **changes)
        self.chain.open(job.terms, [consent.signature for consent in self.propose(job)])
        return Replay(self.deployment, job)

    def show(self, seat, replay, entries=None, block=None):
        entries = replay.entries if entries is None else entries
        job = replay.job
        return self.providers[seat].answer(
            Advance(id=job.id, start=0, entries=tuple(entries), job=job, block=block)
        )

    def releases(self, replay):
        return [self.show(seat, replay).release for seat in replay.call.participants]

    def step(self, replay, without=()):
        releases = [release for release in self.releases(replay) if release.seat not in without]
        replay.append(Entry(releases=tuple(releases)))

    def train(self, replay):
        while replay.call:
            self.step(replay)
        return replay.block(int(time.time()))

    def votes(self, replay, block):
        return [self.show(seat, replay, block=block) for seat in range(len(self.providers))]

    def settle(self, job):
        return [
            provider.answer(Settle(id=job.id, dataset=seat.dataset)).settlement
            for provider, seat in zip(self.providers, job.terms.seats, strict=True)
        ]

    def ranked(self, job, block):
        return [self.providers[job.place_of(address)] for address in ranking(job.terms, block)]

    def used(self, seat=0):
        site = self.providers[seat].site
        return site.ledger.used(site.datasets.all()[0].batches[0].accounts[0])
