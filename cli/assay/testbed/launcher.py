"""Starts members of one role: it imports their code once, and then forks a process for each.

Ten providers thus start as quickly as one, and the import overlaps the start of the chain.
No key or data is read before the fork.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from assay.output import log_to_stderr, progress
from assay.testbed import processes
from assay.testbed.layout import HOST, Place
from assay_core.base.errors import AssayError
from assay_core.config.home import Home

_PRELOADED = ("dp_accounting", "assay_core.models.gradients", "scipy.sparse")


def launch(home: Path, places: list[Place]) -> None:
    serve = _server(home, places[0])
    gc.freeze()
    for place in places if sys.stdin.readline() else ():
        folder = place.folder(home)
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        if (pid := os.fork()) == 0:
            os.setsid()
            os.dup2(log, 1)
            os.dup2(log, 2)
            log_to_stderr()
            try:
                return serve(place)
            except AssayError as error:
                progress(f"Error ({error.code}): {error}")
                sys.exit(1)
        os.close(log)
        processes.record(folder, pid)
    os._exit(0)  # Unloading torch would take longer than all of the above.


def _server(home: Path, first: Place) -> Callable[[Place], None]:
    if first.role == "chain":
        from assay.chain.server import serve as serve_chain

        return lambda p: serve_chain(p.folder(home), Home(home / "admin").key.address, HOST, p.port)
    import_module("assay_core.chain.connection")
    if first.role == "supernode":
        from assay_supernode.server import serve

        return lambda p: serve(Home(p.folder(home)), HOST, p.port, p.url)
    import_module("assay_node.worker")
    for module in _PRELOADED:
        import_module(module)
    return lambda p: _provide(Home(p.folder(home)), p.attack)


def _provide(home: Home, attack: str | None) -> None:
    from assay_node.worker import run

    if attack is None:
        return run(home)
    from assay.attacks.hostile import HostileProvider
    from assay.attacks.kinds import KINDS

    return run(home, partial(HostileProvider, KINDS[attack]))


if __name__ == "__main__":
    launch(Path(sys.argv[1]), [Place.model_validate_json(text) for text in sys.argv[2:]])
