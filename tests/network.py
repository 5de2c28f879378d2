"""A real testbed, driven through the `assay` command as a user drives it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

ENVIRONMENT = {**os.environ, "ASSAY_ENCODER": "off"}


def assay(*arguments, status=0):
    """Run the command with --json, check its exit status, and return its document."""
    command = [sys.executable, "-m", "assay", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout) if done.stdout else None


def plant(seed, rows=2_000):
    """A made-up plant, whose `power` and `state` follow from its sensors."""
    random = np.random.default_rng(seed)
    heat, pressure = random.normal(20, 7, rows), random.normal(1013, 6, rows)
    power = 480 - 2 * heat + 0.5 * (pressure - 1013) + random.normal(0, 2, rows)
    state = np.where(heat + random.normal(0, 1, rows) > 20, "hot", "cool")
    return pd.DataFrame({"heat": heat, "pressure": pressure, "power": power, "state": state}).round(
        2
    )


def plant_files(folder, count, rows=2_000):
    paths = [Path(folder, f"plant-{number}.csv") for number in range(1, count + 1)]
    for seed, path in enumerate(paths):
        plant(seed, rows).to_csv(path, index=False)
    return paths


@dataclass
class Running:
    home: Path
    info: dict
    """What `assay up` printed."""

    def run(self, *arguments, status=0):
        return assay(*arguments, "--home", self.home, status=status)

    def http(self, token=None, supernode=0):
        headers = {"Authorization": f"Bearer {token or self.info['token']}"}
        return httpx.Client(
            base_url=self.info["supernodes"][supernode], headers=headers, timeout=120
        )


@contextmanager
def running(home, files, *options):
    info = assay("up", *files, "--detach", "--port", 0, *options, "--home", home)
    try:
        yield Running(home, info)
    finally:
        assay("down", "--home", home)
