"""Finds Anvil, and runs it where only this process can talk to it."""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from assay_core.base.errors import UnavailableError

VERSION = "1.7.1"
GAS_LIMIT = 500_000_000
"""Room for a hundred participants whose data sets have several hundred batches each."""

_UNTIL_STDIN_CLOSES = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@"'
"""Runs a command, and ends its own process group when the parent's end of the pipe closes."""
_TIMEOUT = 600


def find_anvil() -> Path:
    """The pinned version: from PATH, or else installed once into the user's cache.

    Another version may give the journal's blocks other hashes, or not read the snapshot.
    """
    on_path = shutil.which("anvil")
    if on_path and _version(on_path) == VERSION:
        return Path(on_path)
    cache = user_cache_path("assay")
    binary = cache / f"anvil-{VERSION}"
    if not binary.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "anvil.lock"):
            if not binary.exists():
                _install(binary)
    return binary


def _version(program: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            [program, "--version"], capture_output=True, stdin=subprocess.DEVNULL, timeout=60
        )
        if found := re.search(rb"\d+\.\d+\.\d+(-nightly)?", done.stdout):
            return found[0].decode()
    return None


def _install(binary: Path) -> None:
    fix = f"Install Foundry {VERSION} (https://getfoundry.sh), so that its `anvil` is on PATH."
    if other := shutil.which("anvil"):
        fix += f" The version of {other} is {_version(other) or 'unknown'}."
    npm = shutil.which("npm")
    if npm is None:
        raise UnavailableError(
            "anvil_missing", f"The chain needs Anvil, or Node.js and npm to fetch it. {fix}"
        )
    with tempfile.TemporaryDirectory(dir=binary.parent) as scratch:
        # The platform's own package: under Node.js 18, npm skips it as an optional dependency.
        machine = platform.machine().replace("x86_64", "amd64").replace("aarch64", "arm64")
        package = f"@foundry-rs/anvil-{sys.platform}-{machine}@{VERSION}"
        options = ["--prefix", scratch, "--ignore-scripts", "--no-audit", "--no-fund"]
        command = [npm, "install", *options, package]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        found = next(Path(scratch).glob("node_modules/@foundry-rs/anvil-*/bin/anvil"), None)
        if done.returncode or found is None:
            cause = done.stderr.strip()[-400:] or "it has no build for this system"
            raise UnavailableError("anvil_missing", f"npm could not fetch Anvil: {cause}. {fix}")
        found.chmod(0o755)
        found.replace(binary)


class AnvilError(Exception):
    """Anvil answered with this JSON-RPC error object."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error.get("message"))
        self.error = error


class Anvil:
    """A child process that mines only when told, and ends with this one, even by `kill -9`.

    Any method raises ConnectionError once the child has died.
    """

    def __init__(self, chain_id: int, genesis_time: int, state: Path | None = None) -> None:
        # The socket's name is gone once we are connected, so nobody can connect after us.
        with tempfile.TemporaryDirectory() as private, tempfile.TemporaryFile() as stderr:
            ipc = Path(private, "ipc")
            options = (
                f"--chain-id {chain_id} --timestamp {genesis_time} --gas-limit {GAS_LIMIT} "
                "--hardfork shanghai --base-fee 0 --gas-price 0 --disable-min-priority-fee "
                "--accounts 0 --no-mining --prune-history --no-cors --quiet "
                f"--host {_unreachable_host()} --port 0"
            ).split()
            options += ["--ipc", str(ipc), *(["--load-state", str(state)] if state else [])]
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _UNTIL_STDIN_CLOSES, "sh", find_anvil(), *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                env={"PATH": os.environ.get("PATH", os.defpath), "HOME": private},
                start_new_session=True,
            )
            self._socket = socket.socket(socket.AF_UNIX)
            self._replies = self._socket.makefile("rb")
            deadline = time.monotonic() + _TIMEOUT
            while self._socket.connect_ex(str(ipc)):
                if not self.alive() or time.monotonic() > deadline:
                    self.stop()
                    stderr.seek(0)
                    cause = stderr.read(400).decode(errors="replace").strip()
                    raise UnavailableError("anvil_failed", f"Anvil did not start: {cause}")
                time.sleep(0.005)
        self._socket.settimeout(_TIMEOUT)

    def call(self, method: str, *params: Any) -> Any:
        request = {"jsonrpc": "2.0", "id": 0, "method": method, "params": params}
        try:
            self._socket.sendall(json.dumps(request).encode() + b"\n")
            reply = json.loads(self._replies.readline())
        except (OSError, ValueError) as error:
            raise ConnectionError("Anvil stopped answering.") from error
        if "error" in reply:
            raise AnvilError(reply["error"])
        return reply["result"]

    def alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._replies.close()
        self._socket.close()
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()


def _unreachable_host() -> str:
    """Anvil always opens a TCP port, with its cheat methods.

    Linux lets it listen on the loopback's broadcast address, to which no connection can be made.
    """
    with socket.socket() as probe:
        try:
            probe.bind(("127.255.255.255", 0))
        except OSError:
            return "127.0.0.1"
    return "127.255.255.255"
