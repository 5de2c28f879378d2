"""A whole request, side by side with Flower and Opacus, on `digits` with ten providers.

    python -m benchmarks.speed --data DIR --peer-python PYTHON [--part mlp|auto|deployed]...

`PYTHON` has `flwr` and `opacus` installed. Run it on an idle machine.

mlp       `--model mlp --rounds 20` against resident Flower clients: the same 784-128-10 network, ε,
          rounds and batches. Also bytes, memory, gas and the chain's share of the time.
auto      `--model auto` against the time that the peer's CNN needs to reach its best accuracy.
deployed  The request of `mlp` against a SuperLink with SuperNodes. Only a few of the peer's rounds
          are run, and their time is scaled up.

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
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import numpy as np
import psutil

from assay import Client
from assay_core.chain.rpc import Rpc
from assay_core.protocol.transcript import Transcript
from assay_core.protocol.wire import unpack
from benchmarks.flower import Flower

EPSILON = 1.0
LABELS = tuple(map(str, range(10)))

Row = tuple[str, str, str, str, str]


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


def request(files: Sequence[Path], test: Path, model: str, rounds: int | None) -> Request:
    with testbed(files) as home:
        client, listed = Client.from_home(home), assay("status", "--home", home)["processes"]
        options = {"labels": LABELS, "epsilon": EPSILON, "model": model}
        client.ask("label", **options, rounds=1, purpose="warming up")
        everyone = [psutil.Process(), *(psutil.Process(entry["pid"]) for entry in listed)]
        everyone += [child for process in everyone[1:] for child in process.children(True)]
        began, cpu_began = time.time(), cpu_seconds(everyone)
        answer = client.ask("label", **options, rounds=rounds)
        ended, cpu_ended = time.time(), cpu_seconds(everyone)
        if answer.cached or any(p.rounds < (rounds or 1) for p in answer.providers):
            raise SystemExit(f"The request did less than the whole work: {answer.result}")

        peaks = [peak_mib(entry["pid"]) for entry in listed if entry["role"] == "node"]
        transcript = unpack(
            Transcript, client.fetch(f"/v1/blocks/{answer.block.number}/transcript")
        )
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


def faster(what: str, ours: float, theirs: float, target: int) -> Row:
    return what, f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}x faster", f"{target}x"


def as_accurate(ours: float, theirs: float) -> Row:
    return "accuracy", f"{ours:.1f}%", f"{theirs:.1f}%", f"{ours - theirs:+.1f}", "no worse"


def against_resident(ours: Request, peer: Flower, rounds: int) -> Iterator[Row]:
    theirs, floats = peer.resident("mlp", rounds), 4 * ours.weights
    yield faster(f"mlp, {rounds} rounds; resident clients", ours.seconds, theirs.seconds[-1], 2)
    yield as_accurate(ours.accuracy, theirs.accuracy[-1])
    for what, own, other, target in (
        ("bytes of an update", ours.update_bytes, floats, "0.5x"),
        ("a provider's peak memory, MiB", ours.peak_mib, theirs.peak_mib, "1.25x"),
    ):
        yield what, f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.2f}x", target
    yield "CPU time of all processes", f"{ours.cpu_seconds:.1f} s", "", "", ""
    yield "gas: opening + block", " + ".join(f"{gas:,}" for gas in ours.gas), "", "", ""
    share = f"{ours.chain_seconds / ours.seconds:.1%} of the request"
    yield "the chain, with consents and settlements", f"{ours.chain_seconds:.2f} s", "", share, ""


def against_cnn(ours: Request, peer: Flower, rounds: int) -> Iterator[Row]:
    theirs = peer.resident("cnn", rounds)
    best = int(np.argmax(theirs.accuracy))
    what = f"auto; the peer's CNN at its best, round {best + 1} of {rounds}"
    yield faster(what, ours.seconds, theirs.seconds[best], 5)
    yield as_accurate(ours.accuracy, theirs.accuracy[best])


def against_deployed(ours: Request, peer: Flower, rounds: int, measured: int) -> Iterator[Row]:
    what = f"mlp, {rounds} rounds; SuperLink and SuperNodes, scaled up from {measured}"
    yield faster(what, ours.seconds, peer.deployed(measured, rounds) * rounds / measured, 10)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peer-python", type=Path, required=True)
    parser.add_argument("--part", action="append", choices=("mlp", "auto", "deployed"))
    parser.add_argument("--providers", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=20, help="of the mlp")
    parser.add_argument("--cnn-rounds", type=int, default=14, help="of the peer's CNN")
    parser.add_argument("--deployed-rounds", type=int, default=2)
    options = parser.parse_args()
    parts, rounds, folder = options.part or ["mlp"], options.rounds, options.data.absolute()
    files = sorted(folder.glob("digits/provider-*.npz"))[: options.providers]
    if not files:
        raise SystemExit(f"{folder / 'digits'} needs the files provider-*.npz and test.npz.")
    test = folder / "digits" / "test.npz"
    peer, rows = Flower(options.peer_python.absolute(), files, test, EPSILON), []
    if {"mlp", "deployed"} & set(parts):
        ours = request(files, test, "mlp", rounds)
    if "mlp" in parts:
        rows += against_resident(ours, peer, rounds)
    if "deployed" in parts:
        rows += against_deployed(ours, peer, rounds, options.deployed_rounds)
    if "auto" in parts:
        rows += against_cnn(request(files, test, "auto", None), peer, options.cnn_rounds)
    print(f"{len(files)} providers, ε = {EPSILON:g}, {psutil.cpu_count()} cores\n")
    for row in [("", "Assay", "Flower with Opacus", "result", "target"), ["---"] * 5, *rows]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
