"""Starting, finding and ending the testbed's processes."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from assay.testbed.layout import Place
from assay_core.base.disk import write_atomically

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def launch(home: Path, places: Sequence[Place], providers: int) -> subprocess.Popen[bytes]:
    """Load the code of one role. Its members start when the launcher gets a line on its input."""
    threads = str(max(1, (os.cpu_count() or 1) // max(providers, 1)))
    # -P keeps a stray module in the user's working folder from being imported.
    command = [sys.executable, "-P", "-m", "assay.testbed.launcher", str(home.absolute())]
    with (home / "launcher.log").open("ab") as log:
        return subprocess.Popen(
            [*command, *(place.model_dump_json() for place in places)],
            env=dict.fromkeys(_THREAD_SETTINGS, threads) | dict(os.environ),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        )


def record(folder: Path, pid: int) -> None:
    """The start time tells this process from a later one that got the same number."""
    write_atomically(folder / "pid", f"{pid} {psutil.Process(pid).create_time()}".encode())


def recorded(folder: Path) -> tuple[int | None, psutil.Process | None]:
    """The last process number, and the process if it is alive."""
    if not (folder / "pid").exists():
        return None, None
    pid, started = (folder / "pid").read_text().split()
    with suppress(psutil.Error):
        process = psutil.Process(int(pid))
        if abs(process.create_time() - float(started)) < 2 and alive(process):
            return process.pid, process
    return int(pid), None


def stop(folders: Sequence[Path]) -> None:
    running = [process for folder in folders if (process := recorded(folder)[1])]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in running:
            with suppress(psutil.Error):
                end(process)
        deadline = time.monotonic() + 10
        while (running := list(filter(alive, running))) and time.monotonic() < deadline:
            time.sleep(0.02)


def alive(process: psutil.Process) -> bool:
    """A killed process shows as a zombie while its other threads still hold its locks."""
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.Error:
        return False
