"""What must hold after any faults, read from the members' own disks and from the chain.

Each check yields a sentence for every breach.
"""

from collections import Counter, defaultdict
from contextlib import suppress

from assay_core.privacy.accounting import FREE, Cost
from assay_node.site import Site
from assay_requester.client import Client
from assay_supernode.storage.store import Store
from assay_supernode.storage.stored_request import request_of
from benchmarks.chaos_cluster import until

_FIXED = ("state", "model", "block", "predictions", "providers", "leader")


def breaches(cluster, told):
    """`told` holds the last result that each requester was given."""
    with suppress(TimeoutError):  # What is still missing then is reported below.
        until(lambda: not any(unfinished(cluster)), 180)
    checks = (unfinished(cluster), lost_results(cluster, told), second_noise(cluster))
    return [
        line
        for check in (*checks, paid_twice(cluster), short_budgets(cluster), audit(cluster))
        for line in check
    ]


def unfinished(cluster):
    """Every request and job ends, every reservation is settled, and every copy is made."""
    history = cluster.chain.history()
    for job in history.jobs.values():
        if job.state != "reused" and len(job.settled) < len(job.terms.seats):
            yield f"The job {job.terms.job} is {job.state}, and not settled."
    for name in cluster.supernodes:
        store = Store(cluster.folder(name))
        for record in store.open_requests():
            yield f"The request {record.result.id} has not ended at {name}."
        for record in history.blocks:
            if not (store.root(record.block.job) and store.has_model(record.block.model)):
                yield f"{name} has no copy of block {record.number}."


def lost_results(cluster, told):
    """No block, share record, model or transcript that anyone was told of is lost or changed."""
    history = cluster.chain.history()
    for name in cluster.supernodes:
        store = Store(cluster.folder(name))
        for record in history.blocks:
            transcript = store.transcript(record.block.job)
            if not transcript or transcript.heads[-1:] != (record.block.root,):
                yield f"{name} lacks the transcript of block {record.number}."
            if store.model(record.block.model) is None:
                yield f"{name} lacks the model of block {record.number}."
    shares = {job.transaction for job in history.jobs.values()}
    blocks = {(r.number, r.transaction, r.block.model) for r in history.blocks}
    for result in told:
        if result["state"] == "done":
            block = result["block"]
            if (block["number"], block["transaction"], result["model"]["sha256"]) not in blocks:
                yield f"The block of request {result['id']} is not on the chain."
            if block["share"] not in shares:
                yield f"The share record of request {result['id']} is not on the chain."
        for name in cluster.supernodes:
            now = cluster.call("GET", f"/v1/requests/{result['id']}", name).json()
            if changed := [f for f in _FIXED if now.get(f) != result[f]]:
                yield f"{name} tells the request {result['id']} with another {changed[0]}."


def second_noise(cluster):
    """Whatever left a provider for a step is the one release that its ledger has for it."""
    for name in cluster.providers:
        ledger, tap = Site(cluster.folder(name)).ledger, cluster.home / f"{name}.tap"
        sent, restored = defaultdict(set), "restored_backup" in cluster.log(name)
        for line in tap.read_text().splitlines() if tap.exists() else ():
            job, step, digest = line.split()
            sent[job, int(step)].add(digest)
        for (job, step), digests in sent.items():
            recorded = ledger.releases(job).get(step)
            if len(digests) > 1:
                yield f"{name} released step {step} of job {job} twice."
            elif digests != {recorded} and not (restored and recorded is None):
                yield f"{name} released step {step} of job {job}, and its ledger differs."


def paid_twice(cluster):
    """No request pays for two jobs, and no two blocks answer one question on the same data."""
    history = cluster.chain.history()
    stores = [Store(cluster.folder(name)) for name in cluster.supernodes]
    paid = Counter(history.jobs[r.block.job].terms.fingerprint for r in history.blocks)
    for job in history.jobs.values():
        stored = next(filter(None, (store.job(job.terms.job) for store in stores)), None)
        if stored and any(spent.mu2 for spent in job.spent):
            paid[request_of(stored.job)] += 1
    yield from (f"{key} was paid for {count} times." for key, count in paid.items() if count > 1)


def short_budgets(cluster):
    """The chain and each ledger count at least what was released, and at most the limit."""
    history = cluster.chain.history()
    for dataset in history.datasets.values():
        released, (budget,) = FREE, dataset.budgets
        for use in Site(cluster.folder(dataset.provider)).ledger.log():
            parts = defaultdict(lambda: FREE)
            for release in use["releases"]:
                parts[release["part"]] += Cost(mu2=release["mu2"], delta=release["delta"])
            cost = parts["all"] + (parts["training"] | parts["held_out"])
            released += cost
            if not cost.within(Cost(mu2=use["mu2"], delta=use["delta"])):
                yield f"The ledger of {dataset.provider} undercounts the job {use['id']}."
            job = history.jobs.get(use["id"])
            if use["releases"] and not (job and cost.within(_charged(job, dataset.id))):
                yield f"The chain undercounts the job {use['id']} of {dataset.provider}."
        if not (released.within(budget.spent) and budget.spent.within(budget.limit)):
            yield f"{dataset.provider} has released {released}, and the chain has {budget}."


def audit(cluster):
    """With every transcript replayed."""
    client = Client(cluster.network, cluster.token)
    yield from (f"The audit finds: {problem}" for problem in client.audit(replay=True).problems)
    client.close()


def _charged(job, dataset):
    return job.spent[[seat.dataset for seat in job.terms.seats].index(dataset)]
