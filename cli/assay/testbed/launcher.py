"""Starts a testbed's members: it imports their code once, and then forks a process for each.

For each role in turn, it reads a line that lists the members to start, forks them, and answers
with a line. While no line is there, it imports the code of the later roles.
No key or data is read and no secret is drawn before a fork.
"""

from __future__ import annotations

import gc
import os
import sys
from collections import deque
from functools import partial
from importlib import import_module
from pathlib import Path
from select import select
from typing import get_args

from assay.output import log_to_stderr, progress
from assay.testbed import processes
from assay.testbed.layout import HOST, Kind, Layout, Place
from assay_core.base.errors import AssayError
from assay_core.config.home import Home

_IMPORTS: dict[Kind, str] = {
    "chain": "assay.chain.server",
    "supernode": "assay_core.chain.connection assay_core.protocol.messages assay_supernode.server "
    "httpcore",
    "node": "assay_node.worker assay_core.models.gradients scipy.sparse",
}
"""In small steps, so that a line never waits long. What only networks need is left to each job."""


def launch(home: Path) -> None:
    gc.disable()  # Imports make many objects and little garbage.
    ahead = deque(" ".join(_IMPORTS.values()).split())
    for role in get_args(Kind):
        needed = _IMPORTS[role].split()
        while ahead and (ahead[0] in needed or not select([sys.stdin], [], [], 0)[0]):
            import_module(ahead.popleft())
        if not (line := sys.stdin.readline()):
            break
        gc.freeze()
        for place in Layout.model_validate_json(line).places:
            folder = place.folder(home)
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            if (pid := os.fork()) == 0:
                return _become(home, place, log)
            os.close(log)
            processes.record(folder, pid)
        os.write(1, processes.STARTED)
    os._exit(0)  # Unloading the libraries would only take time.


def _become(home: Path, place: Place, log: int) -> None:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    gc.enable()
    log_to_stderr()
    try:
        _serve(home, place)
    except AssayError as error:
        progress(f"Error ({error.code}): {error}")
        sys.exit(1)


def _serve(home: Path, place: Place) -> None:
    if place.role == "chain":
        from assay.chain.server import serve as serve_chain

        serve_chain(place.folder(home), Home(home / "admin").key.address, HOST, place.port)
    elif place.role == "supernode":
        from assay_supernode.server import serve

        serve(Home(place.folder(home)), HOST, place.port, place.url)
    else:
        _provide(Home(place.folder(home)), place.attack)


def _provide(home: Home, attack: str | None) -> None:
    from assay_node.worker import run

    if attack is None:
        return run(home)
    from assay.attacks.hostile import HostileProvider
    from assay.attacks.kinds import KINDS

    return run(home, partial(HostileProvider, KINDS[attack]))


if __name__ == "__main__":
    launch(Path(sys.argv[1]))
