"""Every feature through the command, REST and Python, on a small and a large made-up table.

    python -m benchmarks.interfaces [--blocks 1000]

Each figure is the wall time of one call, on a testbed of four providers. Run it on an idle machine.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from assay import Client
from assay_core.workflows.training.ask import MAX_QUERIES
from benchmarks.speed import assay

SIZES = {"small": (2_000, 100), "large": (250_000, 1_000_000)}
"""Rows at each provider, and rows to predict."""


def table(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    sensors = random.normal(size=(rows, 8))
    frame = pd.DataFrame(100 + 10 * sensors, columns=[f"sensor {name}" for name in "abcdefgh"])
    output = 50 + 5 * np.tanh(sensors[:, 0] * sensors[:, 1]) + 3 * sensors[:, 2]
    return frame.assign(line=random.choice(list("xyz"), rows), output=output).round(3)


def timed(call: Callable[[], object] | None) -> str:
    if call is None:
        return ""
    began = time.perf_counter()
    call()
    return f"{time.perf_counter() - began:.2f} s"


def row(what: str, *calls: Callable[[], object] | None) -> None:
    print(
        f"| {what} | {' | '.join(timed(call) for call in (*calls, None, None)[:3])} |", flush=True
    )


def measure(folder: Path, size: str, blocks: int) -> None:
    rows, queries = SIZES[size]
    files = [folder / f"plant-{seed}.csv" for seed in range(4)]
    for seed, path in enumerate(files):
        table(rows, seed).to_csv(path, index=False)
    frame, model, home = table(queries, 9).drop(columns="output"), folder / "model", folder / "home"
    frame.to_csv(asked := folder / "queries.csv", index=False)
    options = ("--detach", "--port", 0, "--budget", 100, "--home", home)
    row(f"`up`, 4 x {rows:,} rows", lambda: assay("up", *files, *options))
    try:
        network, client = assay("up", *options), Client.from_home(home)
        token = {"Authorization": f"Bearer {network['token']}"}
        http = httpx.Client(base_url=network["url"], headers=token, timeout=600)

        def post(path: str, **body: object) -> None:
            assert http.post(path, json=body).raise_for_status().status_code == 200

        def asking(epsilon: Callable[[], float]) -> list[Callable[[], object]]:
            ask = ("ask", "--target", "output", "--out", model, "--home", home)
            return [
                lambda: assay(*ask, "--epsilon", epsilon()),
                lambda: post("/v1/requests?wait=600", target="output", epsilon=epsilon()),
                lambda: client.ask("output", epsilon=epsilon()),
            ]

        row(
            f"register {rows:,} rows",
            lambda: assay("node", "add", files[0], "--yes", "--home", folder),
        )
        row(
            f"search, {size}",
            lambda: assay("search", "sensor output", "--home", home),
            lambda: http.get("/v1/datasets?q=sensor+output").raise_for_status(),
            lambda: client.search("sensor output"),
        )
        row(f"first request, 4 x {rows:,} rows", *asking((1 - n / 1000 for n in count()).__next__))
        row(f"cache hit, {size}", *asking(lambda: 1.0))
        answer = client.ask("output")
        parts = [
            frame[at : at + MAX_QUERIES].to_dict("records") for at in range(0, queries, MAX_QUERIES)
        ]
        path = f"/v1/models/{answer.result.model.sha256}/predict"
        row(
            f"predict {queries:,} rows",
            lambda: assay("predict", model, asked),
            lambda: [post(path, queries=part) for part in parts],
            lambda: answer.model.predict(frame),
        )

        def one_more(number: int) -> None:
            epsilon = 0.5 + number / 1e5
            post(
                "/v1/requests?wait=600", target="output", epsilon=epsilon, model="linear", rounds=1
            )

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(one_more, range(blocks - 3)))
        row(
            f"audit, {len(client.chain.history().blocks):,} blocks (REST: list the share records)",
            lambda: assay("audit", "--home", home),
            lambda: http.get("/v1/shares").raise_for_status(),
            client.audit,
        )
    finally:
        assay("down", "--home", home)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=1_000)
    blocks = parser.parse_args().blocks
    print("| feature | command | REST | Python |\n|---|---|---|---|")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), size, blocks if size == "small" else 0)
