"""A whole request, side by side with Flower and Opacus, on `digits` with ten providers.

    python -m benchmarks.speed --data DIR --peer-python PYTHON [--part NAME]... [--runs 5]

`PYTHON` has `flwr` and `opacus` installed. Run it on an idle machine. The two sides take turns, and
each figure is the median of the runs. The first three parts are the default.

mlp       `--model mlp --rounds 20` against resident Flower clients with a 784-128-10 network, for
          the same ε and epochs. Ours averages the pixels in fours and takes larger batches, so the
          peer's own MLP is also given as `network`. Also bytes, memory, gas and the chain's time.
network   The peer's own CNN, given as `network`, for the same rounds and batches.
auto      `--model auto` against the time that the peer's CNN needs to reach its best accuracy.
deployed  The request of `mlp` against a SuperLink with SuperNodes. Only a few of the peer's rounds
          are run, once, and their time is scaled up.

Start-up is off the clock on both sides: the processes run, and have trained for one round. Our
clock runs from the call of `Client.ask` until the model is checked against the chain. The peer's
covers its rounds alone, without reading its rows, calibrating its noise or scoring.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import psutil

from assay import Client, trace
from assay_core.chain.rpc import Rpc
from assay_core.protocol.transcript import Transcript
from assay_core.protocol.wire import unpack
from benchmarks.flower import RATES, Flower, Run
from benchmarks.saving import Cell, against, save

EPSILON = 1.0
LABELS = tuple(map(str, range(10)))

CNN_RATE = 1.0
"""The peer's rates are set by hand too, in `flower.py`."""
PARTS = "mlp", "network", "auto"
PEER = "Flower with Opacus"

Row = dict[str, Cell]


@dataclass(frozen=True)
class Request:
    seconds: float
    cpu_seconds: float
    """Of the testbed's processes and the client together."""
    accuracy: float
    update_bytes: float
    weights: int
    peak_mib: float
    """The median provider's resident memory."""
    gas: tuple[int, ...]
    chain_seconds: float
    """From the end of retrieval until the job is open, and from the votes until the answer."""


def assay(*arguments: object) -> dict:
    command = [sys.executable, "-m", "assay", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@contextmanager
def testbed(files: Sequence[Path]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "home")
        assay("up", *files, "--detach", "--port", 0, "--home", home)
        try:
            yield home
        finally:
            assay("down", "--home", home)


def request(home: Path, test: Path, rounds: int | None = None, **options: Any) -> Request:
    client, listed = Client.from_home(home), assay("status", "--home", home)["processes"]
    options |= {"labels": LABELS, "epsilon": EPSILON}
    client.ask("label", **options, rounds=1, purpose="warming up")
    everyone = [psutil.Process(), *(psutil.Process(entry["pid"]) for entry in listed)]
    everyone += [child for process in everyone[1:] for child in process.children(True)]
    began, cpu_began = time.time(), cpu_seconds(everyone)
    answer = client.ask("label", **options, rounds=rounds)
    ended, cpu_ended = time.time(), cpu_seconds(everyone)
    if answer.cached or any(p.rounds < (rounds or 1) for p in answer.providers):
        raise SystemExit(f"The request did less than the whole work: {answer.result}")

    peaks = [peak_mib(entry["pid"]) for entry in listed if entry["role"] == "node"]
    transcript = unpack(Transcript, client.fetch(f"/v1/blocks/{answer.block.number}/transcript"))
    rpc, sent = (
        Rpc(client.network.rpc, credentials=client.network.credentials),
        (answer.block.opening, answer.block.transaction),
    )
    gas = [int(rpc.call("eth_getTransactionReceipt", tx)["gasUsed"], 16) for tx in sent]
    client.close()

    sizes = (mean(len(r.payload) for r in entry.releases) for entry in transcript.entries)
    first = {line.stage: line.time for line in reversed(answer.progress)}
    guesses = np.array(answer.model.predict(test).predictions, int)
    return Request(
        seconds=ended - began,
        cpu_seconds=cpu_ended - cpu_began,
        accuracy=100 * float(np.mean(guesses == np.load(test)["label"])),
        update_bytes=max(sizes),
        weights=sum(tensor.size for tensor in answer.model.tensors.values()),
        peak_mib=median(peaks),
        gas=tuple(gas),
        chain_seconds=first["opening"] - first["retrieval"] + ended - first["block"],
    )


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in set(processes))


def peak_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def compared(what: str, unit: str, ours: float, theirs: float, most: float | None = None) -> Row:
    row: Row = {"": what, "Assay": f"{ours:,.0f}{unit}", PEER: f"{theirs:,.0f}{unit}"}
    target = against(f"at most {most:g}x", ours <= most * theirs) if most else ""
    return row | {"result": f"{ours / theirs:.2f}x", "target": target}


def faster(what: str, ours: float, theirs: float, target: float | None = None) -> Row:
    row: Row = {"": what, "Assay": f"{ours:.1f} s", PEER: f"{theirs:.1f} s"}
    met = against(f"{target:g}x", theirs >= target * ours) if target else ""
    return row | {"result": f"{theirs / ours:.1f}x as fast", "target": met}


def as_accurate(ours: float, theirs: float, least: float | None = None) -> Row:
    row: Row = {"": "its accuracy", "Assay": f"{ours:.1f}%", PEER: f"{theirs:.1f}%"}
    target = against(f"{least:g}%" if least else "no worse", ours >= (least or theirs))
    return row | {"result": f"{ours - theirs:+.1f}", "target": target}


def middle(runs: Sequence[Any]) -> Any:
    """The median of each field."""
    fields = {name: np.median([vars(run)[name] for run in runs], axis=0) for name in vars(runs[0])}
    return type(runs[0])(**fields)


def same_work(
    what: str, ours: Request, theirs: Run, least: float | None = None, target: float | None = 2.5
) -> Iterator[Row]:
    yield faster(f"{what}, {len(theirs.seconds)} rounds", ours.seconds, theirs.seconds[-1], target)
    yield as_accurate(ours.accuracy, theirs.accuracy[-1], least) | (
        {} if target else {"target": ""}
    )
    yield faster("its CPU time in all processes", ours.cpu_seconds, theirs.cpu_seconds)


def costs(ours: Request, theirs: Run) -> Iterator[Row]:
    yield compared("bytes of its update", "", ours.update_bytes, 4 * ours.weights, 0.5)
    yield compared("a provider's peak memory", " MiB", ours.peak_mib, theirs.peak_mib, 1.25)
    yield {"": "gas: opening + block", "Assay": " + ".join(f"{gas:,.0f}" for gas in ours.gas)}
    share = f"{ours.chain_seconds / ours.seconds:.1%} of the request"
    yield {"": "the chain's time", "Assay": f"{ours.chain_seconds:.2f} s", "result": share}


def against_cnn(ours: Request, theirs: Run) -> Iterator[Row]:
    best = int(np.argmax(theirs.accuracy))
    what = f"`auto`, against the peer's CNN at its best, round {best + 1} of {len(theirs.seconds)}"
    yield faster(what, ours.seconds, theirs.seconds[best], 5)
    yield as_accurate(ours.accuracy, theirs.accuracy[best])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peer-python", type=Path, required=True)
    parser.add_argument("--part", action="append", choices=(*PARTS, "deployed"))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cnn-runs", type=int, default=5, help="each takes about five minutes")
    parser.add_argument("--providers", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=20, help="of the mlp")
    parser.add_argument("--cnn-rounds", type=int, default=14, help="of the peer's CNN")
    parser.add_argument("--deployed-rounds", type=int, default=2)
    options = parser.parse_args()
    parts, rounds, folder = set(options.part or PARTS), options.rounds, options.data.absolute()
    files = sorted(folder.glob("digits/provider-*.npz"))[: options.providers]
    if not files:
        raise SystemExit(f"{folder / 'digits'} needs the files provider-*.npz and test.npz.")
    test = folder / "digits" / "test.npz"
    peer = Flower(options.peer_python.absolute(), files, test, EPSILON)
    from benchmarks.peer.training import network

    runs = defaultdict(list)
    for run in range(options.runs):
        with_cnn = run < options.cnn_runs
        with testbed(files) as home:
            if parts & {"mlp", "deployed"}:
                runs["mlp"].append(request(home, test, model="mlp", rounds=rounds))
            if "mlp" in parts:
                same = trace(network("mlp"), learning_rate=RATES["mlp"])
                runs["same mlp"].append(request(home, test, network=same, rounds=rounds))
            if "network" in parts and with_cnn:
                own = {
                    "network": trace(network("cnn"), learning_rate=CNN_RATE),
                    "rounds": options.cnn_rounds,
                }
                runs["network"].append(request(home, test, **own))
            if "auto" in parts:
                runs["auto"].append(request(home, test))
        if "mlp" in parts:
            runs["peer's mlp"].append(peer.resident("mlp", rounds))
        if parts & {"network", "auto"} and with_cnn:
            runs["peer's cnn"].append(peer.resident("cnn", options.cnn_rounds))

    found, rows = {name: middle(some) for name, some in runs.items()}, []
    if "mlp" in parts:
        rows += same_work("`mlp`", found["mlp"], found["peer's mlp"])
        rows += same_work("the peer's MLP", found["same mlp"], found["peer's mlp"], target=None)
        rows += costs(found["same mlp"], found["peer's mlp"])
    if "network" in parts:
        rows += same_work("the peer's CNN", found["network"], found["peer's cnn"], least=93)
    if "auto" in parts:
        rows += against_cnn(found["auto"], found["peer's cnn"])
    if "deployed" in parts:
        few = options.deployed_rounds
        what = f"`mlp`, against a SuperLink and SuperNodes, scaled up from {few} rounds"
        rows.append(
            faster(what, found["mlp"].seconds, peer.deployed(few, rounds) * rounds / few, 10)
        )
    setting = f"{len(files)} providers on {psutil.cpu_count()} cores"
    if options.cnn_runs < options.runs:
        setting += f", but of only {options.cnn_runs} for the CNN on both sides"
    save("speed", rows, f"the median of {options.runs} runs with {setting}")


if __name__ == "__main__":
    main()
