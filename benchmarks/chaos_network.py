"""A network namespace for each member, on one bridge, with partitions and delay.

It needs root, `ip`, `nft`, and for delay `vde_switch` and `wirefilter`. The calling process moves
into a new namespace of its own, which holds the bridge and has no way out.
"""

import ctypes
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.chaos_cluster import until

_CLONE_NEWNET = 0x40000000
_SUBNET = "10.77.0"


def leave_the_host():
    """Call this before any thread is started."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "Network namespaces need root")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    _ip("link set lo up", "link add hub type bridge", "link set hub up")
    _ip(f"address add {_SUBNET}.1/24 dev hub")


@contextmanager
def namespaces(cluster, delays):
    """`delays` gives some members a delay each way, as milliseconds plus jitter: `20+10`."""
    with ExitStack() as stack:
        for number, name in enumerate(cluster.names, 2):
            space, host, link = f"assay-{os.getpid()}-{name}", f"{_SUBNET}.{number}", f"v{number}"
            _ip(f"netns add {space}")
            stack.callback(_ip, f"netns delete {space}")
            _ip(f"link add {link} type veth peer name eth0 netns {space}", f"link set {link} up")
            for step in ("link set lo up", "link set eth0 up", f"address add {host}/24 dev eth0"):
                _ip(f"-n {space} {step}")
            if name in delays:
                _delay(stack, link, delays[name])
            else:
                _ip(f"link set {link} master hub")
            cluster.hosts[name], cluster.namespaces[name] = host, space
        yield


@contextmanager
def partition(cluster, side, others):
    """Drop every packet between two groups of members. The requester still reaches both."""
    hosts = ", ".join(cluster.hosts[name] for name in others)
    rules = (
        "table inet cut {\n"
        f"chain i {{ type filter hook input priority 0; ip saddr {{ {hosts} }} drop; }}\n"
        f"chain o {{ type filter hook postrouting priority 0; ip daddr {{ {hosts} }} drop; }}\n}}"
    )
    with ExitStack() as stack:
        for name in side:
            nft = ["ip", "netns", "exec", cluster.namespaces[name], "nft"]
            subprocess.run([*nft, "-f", "-"], input=rules, text=True, check=True)
            stack.callback(subprocess.run, [*nft, "delete table inet cut"], check=True)
        yield


def _delay(stack, link, delay):
    """The link's frames pass through `wirefilter`, which works where a kernel has no netem."""
    near, far, bridge = f"{link}a", f"{link}b", f"{link}x"
    _ip(f"link add {bridge} type bridge", *(f"tuntap add {tap} mode tap" for tap in (near, far)))
    _ip(f"link set {link} master {bridge}", f"link set {near} master {bridge}")
    _ip(f"link set {far} master hub", *(f"link set {d} up" for d in (bridge, near, far)))
    switch = Path(stack.enter_context(tempfile.TemporaryDirectory()), "switch")
    for command in (
        f"vde_switch --hub --tap {near} --sock {switch}",
        f"wirefilter -v {switch}:tap://{far} -d {delay}",
    ):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = stack.enter_context(
            subprocess.Popen(command.split(), stdin=subprocess.PIPE, **quiet)
        )
        stack.callback(process.kill)
        until((switch / "ctl").exists, 30, "vde_switch")


def _ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)
