"""Sealed mode against open mode, a trusted curator and Flower's SecAgg+.

    python -m benchmarks.sealed --data DIR --peer-python PYTHON [--part accuracy|time|secagg]...

accuracy  Each workload at ε = 1: open, sealed, and the same method with all rows at one provider.
time      Whole requests on two testbeds that differ only in `--trust`.
secagg    CPU time of one round on the same vectors, both in one process with no network. Ours
          includes the noise, the ledger, signatures, and the replay by every member.
"""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import numpy as np

from assay import Client
from assay.simulation import simulate
from assay_core.aggregation.masked import Seal, unmask
from assay_core.base.frozen import NO_HASH, sha256
from assay_core.chain.records import Deployment, Statement
from assay_core.chain.signing import Key, signer
from assay_core.privacy.accounting import cost_of
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.steps import Examples, Outer, Sum
from assay_core.protocol.details import exchange_key, public_hex
from assay_core.protocol.transcript import Entry, Release
from assay_core.protocol.wire import pack, unpack
from assay_node.privacy.filter import PrivacyFilter
from assay_node.privacy.ledger import Ledger, Use
from assay_node.privacy.masks import Masks
from benchmarks import workloads
from benchmarks.saving import against, save
from benchmarks.speed import assay

DEPLOYMENT = Deployment(chain_id=1, contract="0x" + "0" * 40, id=NO_HASH, first_block=0)


def accuracy(options: argparse.Namespace) -> None:
    closed, table = [], []
    for name in options.workload or workloads.GOALS:
        work = workloads.load(options.data, name)
        task, runs = work.task(), range(options.runs)
        opened = [simulate(task, work.providers).model for _ in runs]
        # With all rows at one provider, `auto` could take a quicker and weaker encoder.
        same = work.task(encoder=opened[0].header.recipe.encoder)
        together = workloads.dealt(work.providers, 1)
        open_ = mean(map(work.score, opened))
        sealed = mean(work.score(simulate(task, work.providers, True).model) for _ in runs)
        curator = mean(work.score(simulate(same, together).model) for _ in runs)
        closed.append((sealed - open_) / (curator - open_))
        scores = {"workload": name, "open": open_, "sealed": sealed, "trusted curator": curator}
        table.append(scores | {"distance closed": f"{closed[-1]:.0%}"})
    whole = {
        "distance closed": f"{mean(closed):.0%}",
        "target": against("60%", mean(closed) >= 0.6),
    }
    save(
        "sealed-accuracy",
        [*table, {"workload": "mean"} | whole],
        f"the mean of {options.runs} runs",
    )


def request_seconds(files: list[Path], target: str, trust: str, runs: int) -> float:
    with tempfile.TemporaryDirectory() as home:
        assay("up", *files, "--detach", "--port", 0, "--trust", trust, "--home", home)
        try:
            client, seconds = Client.from_home(home), []
            for run in range(runs + 1):  # Another ε each time, so that none is a cache hit.
                began = time.perf_counter()
                answer = client.ask(target, epsilon=1 - run / 1000, rounds=20)
                seconds.append(time.perf_counter() - began)
                assert (answer.mode == "sealed") == (trust == "majority")
            return median(seconds[1:])
        finally:
            assay("down", "--home", home)


def timing(options: argparse.Namespace) -> None:
    table = []
    for name in options.workload or ("turbine", "injuries", "digits"):
        files = sorted((options.data / name).glob("provider-*"))
        open_, sealed = (
            request_seconds(files, workloads.GOALS[name].column, trust, options.runs)
            for trust in ("nobody", "majority")
        )
        row = {"workload": name, "open s": open_, "sealed s": sealed, "ratio": sealed / open_}
        table.append(row | {"target": against("1.3", sealed <= 1.3 * open_)})
    save("sealed-time", table, f"the median of {options.runs} runs")


def round_seconds(members: int, size: int, rounds: int) -> float:
    vectors = np.random.default_rng(0).normal(size=(members, size)).astype(np.float32)
    keys, names = [Key.generate() for _ in range(members)], list(map(str, range(members)))
    publics = [public_hex(exchange_key(key)) for key in keys]
    step = Sum("update", lambda e: [Outer(e.rows["x"])], size, 1.0, cost_of(1.0).share(1 / rounds))
    seal, seconds = Seal.over(names, range(members)), []

    def statement(digest: str) -> Statement:
        return Statement(kind="release", job=NO_HASH, content=digest, expiry=0)

    with tempfile.TemporaryDirectory() as folder:
        ledger, filters = Ledger(Path(folder, "ledger")), []
        for at, key in enumerate(keys):
            ledger.hold(names[at], Use(kind="job", dataset=""), cost_of(1.0), {}, math.inf)
            masks, rows = Masks(exchange_key(key), at, publics), {"x": vectors[at : at + 1]}
            filters.append(PrivacyFilter(ledger, names[at], Examples(rows), masks=masks))
        for number in range(rounds):
            began, releases = time.process_time(), []
            for at, (key, privacy) in enumerate(zip(keys, filters, strict=True)):
                payload = privacy.release(step, number, str(number), seal)
                signature = key.sign(DEPLOYMENT, statement(sha256(payload)))
                releases.append(Release(seat=at, payload=payload, signature=signature))
            for _ in range(members + 1):
                entry = unpack(Entry, pack(Entry(releases=tuple(releases))))
                for key, release in zip(keys, entry.releases, strict=True):
                    signed = signer(DEPLOYMENT, statement(release.sha256), release.signature)
                    assert signed == key.address
                unmask((unpack_values(r.payload, size) for r in entry.releases), size)
            seconds.append(time.process_time() - began)
    return median(seconds)


def secagg(options: argparse.Namespace) -> None:
    table = []
    quiet = os.environ | {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
    script = Path(__file__).parent / "peer" / "secagg.py"
    for members in (10, 30):
        for size in (5_000, 100_000):
            command = [options.peer_python, script, *map(str, (members, size, options.runs))]
            theirs = float(
                subprocess.run(command, env=quiet, capture_output=True, check=True).stdout
            )
            ours = round_seconds(members, size, options.runs)
            row = {"providers": members, "entries": size, "Assay s": ours, "SecAgg+ s": theirs}
            table.append(row | {"ratio": theirs / ours, "target": against("2", theirs >= 2 * ours)})
    save("sealed-secagg", table, f"the median of {options.runs} rounds")


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "time": timing, "secagg": secagg}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--peer-python", type=Path)
    parser.add_argument("--part", action="append", choices=parts)
    parser.add_argument("--workload", action="append", choices=workloads.GOALS)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.part or parts:
        parts[part](arguments)
