"""A network of real processes, any of which can be killed and started again."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil

from assay.deployment.joining import found
from assay.testbed import processes
from assay.testbed.layout import HOST, Layout, Place
from assay.testbed.provisioning import add_providers, admit_all, requester_token
from assay_core.config.home import Home

_ENVIRONMENT = {"ASSAY_ENCODER": "off", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def until(condition, seconds=120, what="the condition"):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.05)
    return value


def cpu_seconds(process):
    """With Anvil's, for the chain."""
    return sum(sum(p.cpu_times()[:2]) for p in (process, *process.children(recursive=True)))


class Starter:
    """One process that forks members, for any number of clusters."""

    def __enter__(self):
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.chaos_member"],
            cwd=Path(__file__).parents[1],
            env=os.environ | _ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        return self

    def __exit__(self, *_):
        self._process.stdin.close()
        self._process.wait()
        self._process.stdout.close()

    def start(self, **order):
        with self._lock:
            print(json.dumps(order), file=self._process.stdin, flush=True)
            return psutil.Process(int(self._process.stdout.readline()))


class Cluster:
    def __init__(
        self, starter, home, providers, supernodes=2, budget=8.0, trust="nobody", prepare=None
    ):
        self.home, self._starter, self._prepare = Path(home), starter, prepare
        self.providers = [f"plant-{number}" for number in range(1, providers + 1)]
        self.supernodes = [f"supernode-{number}" for number in range(1, supernodes + 1)]
        self.names = ["chain", *self.supernodes, *self.providers]
        self.hosts, self.namespaces = dict.fromkeys(self.names, HOST), {}
        self.processes = {}
        self.home.mkdir(parents=True, exist_ok=True)
        with ExitStack() as sockets:
            places = [
                Place(role=name.partition("-")[0], name=name, port=_free_port(sockets))
                for name in self.names[: 1 + supernodes]
            ]
        files = [_plant(self.home / f"{name}.csv", n) for n, name in enumerate(self.providers)]
        self._layout = add_providers(self.home, Layout(places=tuple(places)), files, budget, trust)
        self._places = {place.name: place for place in self._layout.places}

    def __enter__(self):
        admin = Home(self.home / "admin")
        self._admin = admin.ensure_key().address
        self.http = httpx.Client(verify=False, trust_env=False, timeout=150)
        try:
            self.start("chain")
            until(lambda: self.health("chain"), what="the chain")
            urls = [self.url(name) for name in self.supernodes]
            found(admin, self.url("chain"), urls, plain_http=True)
            self.network = admit_all(self.home, self._layout)
            self.chain, self.token = self.network.chain(), requester_token(self.home)
            self.http.headers["Authorization"] = f"Bearer {self.token}"
            self.start(*self.supernodes)
            until(lambda: all(map(self.health, self.supernodes)), what="the supernodes")
            self.heal(seconds=900)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill(*self.processes)
        self.http.close()

    def folder(self, name):
        return self._places[name].folder(self.home)

    def url(self, name):
        return f"http://{self.hosts[name]}:{self._places[name].port}"

    def log(self, name):
        return (self.home / f"{name}.log").read_text(errors="replace")

    def alive(self, name):
        return name in self.processes and processes.alive(self.processes[name])

    def health(self, name):
        return self._get_health(self.url(name))

    def _get_health(self, url):
        with suppress(httpx.HTTPError):
            return self.http.get(f"{url}/healthz", timeout=5).raise_for_status().json()
        return {}

    def launch(self, name):
        """Another process in this member's home, whether or not one runs there."""
        return self._starter.start(
            role=self._places[name].role,
            folder=str(self.folder(name)),
            host=self.hosts[name],
            port=self._places[name].port,
            admin=self._admin,
            namespace=self.namespaces.get(name),
            prepare=self._prepare,
            log=str(self.home / f"{name}.log"),
        )

    def start(self, *names):
        self.processes |= {name: self.launch(name) for name in names if not self.alive(name)}

    def kill(self, *names):
        for name in filter(self.alive, names):
            with suppress(psutil.NoSuchProcess):
                self.processes[name].kill()
        until(lambda: not any(map(self.alive, names)), what="killed members to end")

    def heal(self, seconds=120):
        """Start whatever is dead, and wait until every supernode reaches every other member."""
        due = {"ok": True, "providers": len(self.providers), "supernodes": len(self.supernodes) - 1}

        def whole():
            self.start(*self.names)
            return all(self.health(name) == due for name in self.supernodes)

        until(whole, seconds, "every member to be linked")

    def restart_copy_of_chain(self):
        """The CPU seconds that the chain would take to start again now. It runs on meanwhile."""
        with tempfile.TemporaryDirectory() as folder, ExitStack() as sockets:
            shutil.copytree(self.folder("chain"), folder, dirs_exist_ok=True)
            port, log = _free_port(sockets), str(Path(folder, "log"))
            sockets.close()
            order = {"folder": folder, "host": HOST, "port": port, "admin": self._admin, "log": log}
            process = self._starter.start(role="chain", **order)
            sockets.callback(process.kill)
            until(lambda: self._get_health(f"http://{HOST}:{port}"), 900)
            return cpu_seconds(process)

    def call(self, method, path, at="supernode-1", **options):
        return self.http.request(method, self.url(at) + path, **options)

    def ask(self, at="supernode-1", wait=0, key=None, **request):
        """Post a small request. Each `epsilon` makes a job of its own."""
        body = {"target": "power", "model": "linear", "rounds": 3, "epsilon": 0.5} | request
        headers = {"Idempotency-Key": key} if key else {}
        options = {"json": body, "params": {"wait": wait}, "headers": headers}
        return self.call("POST", "/v1/requests", at, **options).raise_for_status().json()

    def result(self, request, at="supernode-1", wait=0):
        response = self.call("GET", f"/v1/requests/{request['id']}", at, params={"wait": wait})
        return response.raise_for_status().json()


def _free_port(sockets):
    return sockets.enter_context(socket.create_server((HOST, 0))).getsockname()[1]


def _plant(path, seed, rows=2_000):
    random = np.random.default_rng(seed)
    heat, pressure = random.normal(20, 7, rows), random.normal(1013, 6, rows)
    power = 480 - 2 * heat + 0.5 * (pressure - 1013) + random.normal(0, 2, rows)
    table = pd.DataFrame({"heat": heat, "pressure": pressure, "power": power})
    table.round(2).to_csv(path, index=False)
    return path
