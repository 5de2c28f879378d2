"""Follows docs/deployment.md, command by command, as its reader would."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial

import tomlkit

from tests.deployment.lab import ROOT, until
from tests.network import plant

GUIDE = (ROOT / "docs/deployment.md").read_text()
PLANTS = ("plant-a", "plant-b", "plant-c", "plant-d")


def steps():
    """Each prompt's hosts, its command, and the lines of output that the guide shows."""
    for block in re.findall(r"```console\n(.*?)```", GUIDE, re.DOTALL):
        before, *parts = re.split(r"^([\w\[\]-]+)\$ ", block, flags=re.MULTILINE)
        assert not before
        for hosts, text in zip(parts[::2], parts[1::2], strict=True):
            yield hosts, *text.splitlines()


class Reader:
    def __init__(self, lab):
        self.hosts, self.addresses, self.servers = lab.hosts, {}, {}

    def follow(self, command, shown, host):
        words = shlex.split(command)
        if words[0] == "export":
            host.environment.update([words[1].split("=", 1)])
        elif words[0] == "scp":
            source, path = words[1].split(":")
            (host.folder / words[2]).write_bytes((self.hosts[source].folder / path).read_bytes())
        elif words[0] == "$EDITOR":
            policy = tomlkit.parse((path := host.folder / words[1]).read_text())
            policy.update(tomlkit.parse(re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1]))
            path.write_text(tomlkit.dumps(policy))
        else:
            host.environment |= self.addresses.copy()
            if words[-1] == "&":
                self._serve(host, command.removesuffix("&"), words[1])
            else:
                self._run(host, command, shown)

    def _run(self, host, command, shown):
        done = host.run("sh", "-c", command)
        context = f"{host.name}$ {command}\n{done.stdout}"
        fails = any(line.startswith(("Error", "failed")) for line in shown)
        assert done.returncode == fails, context
        assert all(line in done.stdout for line in shown), context
        if address := re.search(r"Address: (0x\w+)", done.stdout):
            self.addresses[host.name.upper().replace("-", "_")] = address[1]

    def _serve(self, host, command, role):
        server = self.servers[host.name, role] = host.start("sh", "-c", f"exec {command}")

        def ready():
            assert server.poll() is None, server.log()
            if role == "node":
                return "Linked to hub" in server.log()
            url = re.search(r"https://\S+", server.log())
            return url and host.run("curl", "-fk", f"{url[0]}/healthz").returncode == 0

        until(ready, f"{command} on {host.name}")


def test_the_guide_works_as_written(lab):
    hosts = {name: lab.host(name) for name in ("admin", "successor", "hub", "utility", *PLANTS)}
    for seed, name in enumerate(PLANTS):
        plant(seed).to_csv(hosts[name].folder / "readings.csv", index=False)
        hosts[name].firewall("input")
    gateway = lab.host("proxy")
    hosts["plant-c"].firewall("output", f"ip daddr {gateway.address}")
    code = (ROOT / "tests/deployment/proxy.py").read_text()
    proxy = gateway.start("python", "-c", code, "hub.example:8545", "hub.example:8443")

    # A sandbox ends with the thread that started it, so the threads last as long as the lab.
    reader, pool = Reader(lab), lab.cleanup.enter_context(ThreadPoolExecutor())
    for pattern, command, *shown in steps():
        matching = [host for name, host in hosts.items() if fnmatch(name, pattern)]
        assert matching, pattern
        list(pool.map(partial(reader.follow, command, shown), matching))

    # The first job was the three plants', and the second had the newcomer for the revoked one.
    shares = json.loads(hosts["plant-a"].run("assay", "audit", "--json").stdout)["shares"]
    providers = [{s["provider"] for s in shares if s["block"] == block} for block in (1, 2)]
    assert providers == [{"plant-a", "plant-b", "plant-c"}, {"plant-a", "plant-b", "plant-d"}]
    assert all(server.poll() is None for server in reader.servers.values())
    assert not any(hosts[name].ports() for name in PLANTS)
    assert set(proxy.log().splitlines()) == {"CONNECT hub.example:8545", "CONNECT hub.example:8443"}

    revoked = hosts["plant-c"]
    assert "Error (not_admitted)" in revoked.run("assay", "token").stdout
    until(lambda: "has revoked plant-c" in reader.servers["plant-c", "node"].log(), "its notice")
    health = ["curl", "-sS", "--cacert", ".assay/authority.pem", "https://hub.example:8443/healthz"]
    until(
        lambda: json.loads(hosts["admin"].run(*health).stdout)["providers"] == 3, "its link's end"
    )
    refused = revoked.run("assay", "join", "network.json", "--rpc", "https://hub.example:8546")
    assert "Error (proxy_refused)" in refused.stdout
