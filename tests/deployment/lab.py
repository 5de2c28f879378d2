"""Hosts on one machine. Each has its own network, processes and files, and none is root.

They see the installed wheel and its dependencies, but not the sources. Their bridge stands in a
namespace too, so no packet can reach the machine's own network.
"""

import os
import secrets
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from assay.chain import find_anvil

ROOT = Path(__file__).parents[2]
USER = 10001
PATIENCE = 300
_LIBRARIES = sysconfig.get_path("purelib")


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs `{program}` on PATH")


def require_namespaces():
    require("ip", "nft", "bwrap", "setpriv", "curl")
    trial = ["unshare", "--net", "bwrap", "--bind", "/", "/", "--unshare-pid", "true"]
    if os.geteuid() != 0 or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("needs root, with the right to make namespaces")


def install_wheel(folder):
    """A virtual environment that holds the wheel, and borrows this one's other packages."""
    folder.chmod(0o755)
    venv, pip = folder / "venv", [sys.executable, "-m", "pip", "--quiet", "--isolated"]
    _do(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    _do(sys.executable, "-m", "venv", "--without-pip", venv)
    options = ["--python", venv / "bin/python", "install", "--no-deps", "--no-index"]
    _do(*pip, *options, *folder.glob("*.whl"))
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(_LIBRARIES)
    shutil.copy(find_anvil(), venv / "bin/anvil")
    return venv


def until(ready, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := ready()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.2)
    return found


class Host:
    def __init__(self, lab, name, namespace, address):
        self.name, self.namespace, self.address = name, namespace, address
        self._lab = lab
        self.folder = lab.volume(f"{name}-tmp")
        """Its /tmp, which is also its working folder."""
        self.mounts = []
        self.environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def run(self, *command):
        """Standard error comes with standard output."""
        return subprocess.run(
            self._sandboxed(command),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
        )

    def start(self, *command):
        """A process whose `log()` is its output so far. It ends with the lab, at the latest."""
        path = self._lab.folder / f"{self.name}-{secrets.token_hex(3)}.log"
        with path.open("w") as log:
            process = subprocess.Popen(
                self._sandboxed(command), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._lab.cleanup.callback(process.wait)
        self._lab.cleanup.callback(process.kill)
        process.log = path.read_text
        return process

    def firewall(self, direction, *allowed):
        """Drop the packets that are not `allowed`, but for loopback and for replies."""
        loopback = "iif lo" if direction == "input" else "oif lo"
        rules = "".join(f"{rule} accept;" for rule in (loopback, "ct state established", *allowed))
        hook = f"type filter hook {direction} priority 0; policy drop;"
        table = f"table inet guard {{ chain {direction} {{ {hook} {rules} }}; }}"
        _do("ip", "netns", "exec", self.namespace, "nft", table)

    def ports(self):
        """Where it listens."""
        lines = _do("ip", "netns", "exec", self.namespace, "ss", "-Hltun").splitlines()
        return {line.split()[4] for line in lines}

    def _sandboxed(self, command):
        venv = self._lab.venv
        shared = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/sys"]
        mounts = [(p, p, True) for p in (*shared, sys.base_prefix, _LIBRARIES, venv)]
        mounts += [(self._lab.names, "/etc/hosts", True), *self.mounts]
        environment = {"PATH": f"{venv}/bin:/usr/bin:/bin", "HOME": "/nowhere", **self.environment}
        line = ["ip", "netns", "exec", self.namespace, "bwrap", "--die-with-parent"]
        line += ["--unshare-pid", "--proc", "/proc", "--dev", "/dev", "--bind", self.folder, "/tmp"]
        for source, target, read_only in mounts:
            for parent in reversed(Path(target).parents[:-1]):
                line += ["--dir", parent]  # Or only root could pass through it.
            line += ["--ro-bind-try" if read_only else "--bind", source, target]
        line += ["--remount-ro", "/", "--chdir", "/tmp", "setpriv", "--clear-groups"]
        line += [f"--reuid={USER}", f"--regid={USER}", "--no-new-privs", "env", "-i"]
        return [*map(str, line), *(f"{k}={v}" for k, v in environment.items()), *map(str, command)]


class Lab:
    def __init__(self, folder, venv, cleanup):
        self.folder, self.venv, self.cleanup = folder, venv, cleanup
        self.hosts = {}
        self.names = folder / "hosts"
        self.names.write_text("127.0.0.1 localhost\n")
        self._prefix = f"assay-{secrets.token_hex(3)}"
        self._switch = self._namespace("switch")
        _do("ip", "-n", self._switch, "link", "add", "bridge0", "up", "type", "bridge")

    def host(self, name):
        """The others know it as NAME and as NAME.example."""
        number, namespace = len(self.hosts) + 1, self._namespace(name)
        address, port = f"192.0.2.{number}", f"port{number}"
        pair = ["type", "veth", "peer", "eth0", "netns", namespace]
        _do("ip", "-n", self._switch, "link", "add", port, "up", "master", "bridge0", *pair)
        _do("ip", "-n", namespace, "address", "add", f"{address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            _do("ip", "-n", namespace, "link", "set", device, "up")
        with self.names.open("a") as names:
            names.write(f"{address} {name} {name}.example\n")
        self.hosts[name] = Host(self, name, namespace, address)
        return self.hosts[name]

    def volume(self, name):
        (path := self.folder / name).mkdir(mode=0o700, exist_ok=True)
        os.chown(path, USER, USER)
        return path

    def _namespace(self, name):
        _do("ip", "netns", "add", namespace := f"{self._prefix}-{name}")
        self.cleanup.callback(_do, "ip", "netns", "delete", namespace)
        return namespace


@contextmanager
def open_lab(folder, venv):
    with ExitStack() as cleanup:
        yield Lab(folder, venv, cleanup)


def _do(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout
