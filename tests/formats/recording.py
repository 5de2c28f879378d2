"""Record the transcripts that `test_transcripts.py` replays: python -m tests.formats.recording

It fills the folder of each workflow whose version has risen. Any other change must replay the
recorded ones to the same bytes.
"""

import json
import zlib
from pathlib import Path

from assay.attacks.kinds import KINDS
from assay.simulation import Simulation
from assay_core.base.frozen import NO_HASH, sha256
from assay_core.chain.records import Deployment, Seat
from assay_core.chain.signing import Key
from assay_core.privacy.accounting import FREE
from assay_core.privacy.grid import pack_keys, pack_values
from assay_core.privacy.parcels import Parcel
from assay_core.privacy.steps import Examples
from assay_core.protocol.grants import Grant
from assay_core.protocol.job import Job, Participant
from assay_core.protocol.replay import Replay
from assay_core.protocol.transcript import Entry, Release, release_statement
from assay_core.protocol.wire import pack
from assay_core.workflows.anomalies.workflow import AnomalyWorkflow
from assay_core.workflows.joins.workflow import Join
from assay_core.workflows.registry import workflow_of
from assay_core.workflows.statistics.workflow import StatisticsWorkflow
from assay_core.workflows.training.workflow import Training
from tests import joins
from tests.noise import seeded
from tests.privacy_audit.jobs import ordinary, task_of

DEPLOYMENT = Deployment(chain_id=1, contract="0x" + "1" * 40, id="2" * 64, first_block=0)
_FLIP = {"attacks": {3: KINDS["sign-flip"]}, "providers": 5, "rounds": 14}
JOBS = {
    "table": ("auto", "power", "heat shift", {"epsilon": 1, "providers": 3}),
    "table-classes": ("auto", "state", "heat power shift", {"epsilon": 1, "providers": 4}),
    "table-laplace": ("linear", "power", "heat", {"mechanism": "laplace", "target_quality": 6.0}),
    "table-mlp": ("mlp", "power", "heat shift", {"providers": 4, "rounds": 5}),
    "table-trees": ("trees", "power", "heat speed load shift state", {"epsilon": 2, "rounds": 4}),
    "text": ("auto", "state", "note", {"providers": 1, "rounds": 5}),
    "text-graph": ("graph", "state", "note", {"providers": 1, "rounds": 3}),
    "image": ("auto", "state", "image", {"epsilon": 2, "rounds": 4}),
    "image-cnn": ("cnn", "state", "image", {"rounds": 2}),
    "sealed": ("linear", "state", "heat", {"sealed": True, "providers": 4}),
    "sealed-attacked": (
        *("linear", "state", "heat"),
        _FLIP | {"sealed": True, "attacks": {3: KINDS["scaling"]}},
    ),
    "attacked": ("linear", "state", "heat power", _FLIP),
    "attacked-number": ("linear", "power", "heat", _FLIP | {"attacks": {1: KINDS["label-flip"]}}),
    "attacked-late": ("linear", "state", "heat", _FLIP | {"attacks": {2: KINDS["late-start"]}}),
    "attacked-union": ("linear", "state", "heat", _FLIP | {"defence": "union", "rounds": 4}),
}
STATISTICS = {
    "number": ("statistics", "heat", "", {"epsilon": 2, "providers": 3}),
    "number-by-sealed": ("statistics", "power", "state", {"providers": 3, "sealed": True}),
    "categories-by": ("statistics", "state", "shift", {"epsilon": 2}),
}
ANOMALIES = {
    "open": ("anomalies", None, "heat power", {"epsilon": 2, "false_alarms": 0.05}),
    "sealed": ("anomalies", None, "heat power", {"providers": 3, "sealed": True}),
}
JOINS = {
    "number": ("join", "defects", "moisture / heat line", {"epsilon": 4}),
    "labels": ("join", "grade", "/ heat speed / moisture", {"epsilon": 4}),
}
FOLDERS = {
    f"anomalies-{AnomalyWorkflow.version}": ANOMALIES,
    f"program-{Training.version}": JOBS,
    f"statistics-{StatisticsWorkflow.version}": STATISTICS,
    f"join-{Join.version}": JOINS,
}


def outcome(replay):
    """What the block would commit to."""
    return replay.block(0).model_dump(mode="json", include={"model", "root", "shares"})


def record(model, target, features, options):
    options = {"epsilon": 8, "providers": 2, "sealed": False, "attacks": None} | options
    count, sealed, attacks = (options.pop(name) for name in ("providers", "sealed", "attacks"))
    if model == "join":
        task, rows = joins.split(joins.lots(1_000), target, features, **options)
    else:
        task = task_of(model, target, features, options)
        rows = [ordinary(1_000, seed) for seed in range(count)]
    keys = [Key(bytes([1 + at]) * 32) for at in range(len(rows))]
    replay = Replay(DEPLOYMENT, job := _job(task, keys, sealed))
    providers = [*map(Examples, rows)]
    with Simulation(task, providers, sealed, attacks) as simulation:
        collect = simulation.collect

        def signed(call, number):
            released, releases = collect(call, number), []
            for at in released.participants:
                payload = _packed(released.values[at])
                statement = release_statement(job, replay.head, sha256(payload))
                signature = keys[at].sign(DEPLOYMENT, statement)
                releases.append(Release(seat=at, payload=payload, signature=signature))
            replay.append(Entry(releases=releases))
            return released

        simulation.collect = signed
        simulation.run()
    return replay


def _packed(values):
    if isinstance(values, Parcel):  # No replay reads the letters, which take megabytes.
        return Parcel(values=values.values).to_bytes()
    return pack_keys(values) if isinstance(values, dict) else pack_values(values)


def _job(task, keys, sealed):
    participants = [
        Participant(
            seat=Seat(provider=key.address, dataset=sha256(key.secret), first_batch=0, version=1),
            name=f"provider-{at + 1}",
            organisation=f"provider-{at + 1}",
            exchange_key="",
        )
        for at, key in enumerate(keys)
    ]
    return Job(
        program=workflow_of(task).version,
        nonce=NO_HASH,
        task=task,
        grant=Grant(id=NO_HASH, requester=keys[0].address, expiry=0, limit=FREE),
        purpose="",
        participants=participants,
        salts=(),
        readers=(),
        sealed=sealed,
        cost=task.cost,
        expiry=0,
        deadline=0,
    )


def record_all(folder, jobs):
    folder.mkdir()
    outcomes = {}
    for name, settings in jobs.items():
        with seeded(name):
            done = record(*settings)
        (folder / f"{name}.transcript.zz").write_bytes(zlib.compress(pack(done.transcript), 9))
        outcomes[name] = outcome(done)
    (folder / "outcomes.json").write_text(json.dumps(outcomes, indent=1) + "\n")


if __name__ == "__main__":
    for name, jobs in FOLDERS.items():
        if not (folder := Path(__file__).parent / name).exists():
            record_all(folder, jobs)
