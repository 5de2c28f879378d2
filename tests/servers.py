"""Real servers that hold live rows, each on a free port of the loopback interface."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from paho.mqtt.publish import multiple

PASSWORD = "s3cret/p@ss:word"


def eventually(ready, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := ready()):
        assert time.monotonic() < deadline, "Gave up waiting"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def password_file(folder, password=PASSWORD):
    (path := Path(folder, "password")).write_text(password + "\n")
    return path


class Mosquitto:
    """It keeps its sessions across `stop` and `start`, and wants the user `plant`."""

    def __init__(self, folder, *settings):
        self._program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        if not self._program:
            pytest.skip("needs mosquitto")
        self.port, self.folder = free_port(), folder
        self.url = f"mqtt://plant@127.0.0.1:{self.port}"
        subprocess.run(
            ["mosquitto_passwd", "-c", "-b", folder / "users", "plant", PASSWORD], check=True
        )
        lines = [
            f"listener {self.port} 127.0.0.1",
            *settings,
            f"user {pwd.getpwuid(os.getuid()).pw_name}",
            f"password_file {folder}/users",
            f"persistence true\npersistence_location {folder}/",
            "max_queued_messages 0\nlog_dest none",
        ]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def start(self):
        self._process = subprocess.Popen([self._program, "-c", self.folder / "mosquitto.conf"])
        eventually(lambda: listens(self.port))
        return self

    def stop(self, *_):
        self._process.terminate()
        self._process.wait()

    __enter__, __exit__ = start, stop

    def publish(self, topic, payloads):
        texts = [each if isinstance(each, bytes) else json.dumps(each) for each in payloads]
        login = {"username": "plant", "password": PASSWORD}
        multiple([(topic, text, 1, False) for text in texts], "127.0.0.1", self.port, auth=login)


@contextmanager
def postgresql():
    """Yields its URL. PostgreSQL refuses to run as root."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("needs PostgreSQL")
    user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as scratch:
        secret, data, port = password_file(scratch), Path(scratch, "data"), free_port()
        if user:
            shutil.chown(scratch, "nobody")
            shutil.chown(secret, "nobody")
        quiet = {"cwd": scratch, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        login = ["--username=plant", f"--pwfile={secret}", "--auth=scram-sha-256"]
        subprocess.run([found[0], "--no-sync", *login, data], check=True, **quiet, **user)
        options = ["-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", scratch, "-F"]
        server = subprocess.Popen([found[0].with_name("postgres"), *options], **quiet, **user)
        try:
            ready = [found[0].with_name("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
            eventually(lambda: subprocess.run(ready).returncode == 0)
            yield f"postgresql://plant@127.0.0.1:{port}/postgres"
        finally:
            server.terminate()
            server.wait()
