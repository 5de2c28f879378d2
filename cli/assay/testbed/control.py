"""Bringing a testbed up and down."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
from filelock import FileLock

from assay.testbed import processes
from assay.testbed.layout import Layout, Place
from assay_core.errors import UnavailableError

_START_SECONDS = 900


def up(home: Path, layout: Layout) -> dict[str, Any]:
    """Start whatever is not running, and return once every provider is linked."""
    from assay.chain.anvil import find_anvil
    from assay.testbed.provisioning import admit_all, requester_token
    from assay_core.home import Home

    find_anvil()
    layout.save(home)
    Home(home / "admin").ensure_key()
    started: list[Place] = []
    with FileLock(home / "testbed.lock"), httpx.Client(verify=False, trust_env=False) as http:

        def start(*groups: list[Place]) -> None:
            idle = [
                [p for p in group if not processes.recorded(p.folder(home))[1]] for group in groups
            ]
            started.extend(place for group in idle for place in group)
            providers = len(layout.of("node"))
            for launcher in [processes.launch(home, group, providers) for group in idle if group]:
                launcher.wait()

        def health(place: Place) -> dict[str, Any]:
            with suppress(httpx.HTTPError, ValueError):
                return dict(http.get(f"{place.url}/healthz").raise_for_status().json())
            return {}

        (gate,), supernodes, nodes = layout.of("chain"), layout.of("supernode"), layout.of("node")
        try:
            start([gate])
            _await(home, [gate], lambda: bool(health(gate)))
            network = admit_all(home, layout)
            start(supernodes, nodes)
            token = requester_token(home)
            admitted = {member.name for member in network.chain().members() if member.active}
            due = sum(place.name in admitted for place in nodes)
            _await(
                home,
                layout.places,
                lambda: all(health(place).get("providers", -1) >= due for place in supernodes),
            )
        except BaseException:
            processes.stop([place.folder(home) for place in started])
            raise
    return {
        "url": network.supernodes[0],
        "rpc": network.rpc,
        "token": token,
        "supernodes": network.supernodes,
        "providers": [place.name for place in nodes],
        "contract": network.deployment.contract,
        "home": str(home.absolute()),
    }


def down(home: Path) -> None:
    layout = Layout.load(home)
    for places in (layout.of("supernode") + layout.of("node"), layout.of("chain")):
        processes.stop([place.folder(home) for place in places])


def status(home: Path) -> list[dict[str, Any]]:
    return [
        {"role": place.role, "name": place.name, "pid": pid, "alive": process is not None}
        for place in Layout.load(home).places
        for pid, process in [processes.recorded(place.folder(home))]
    ]


def _await(home: Path, places: Sequence[Place], ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not ready():
        for place in places:
            if not processes.recorded(place.folder(home))[1]:
                logs = (place.folder(home) / "log", home / "launcher.log")
                log = next((path for path in logs if path.exists()), logs[1])
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise UnavailableError("start_failed", f"{place.name} stopped: {last} (see {log})")
        if time.monotonic() > deadline:
            raise UnavailableError(
                "start_failed", f"The network is not ready. Each member has a log under {home}."
            )
        time.sleep(0.05)
