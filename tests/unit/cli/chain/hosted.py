"""A gate that tests stop and start, with members that have homes."""

import os
from contextlib import ExitStack

from assay.deployment.doctor import examine
from assay.deployment.joining import found
from assay_core.config.home import Home
from tests.chain_fixtures import free_port, gate_process


class Hosted(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.url, self.journal = f"http://127.0.0.1:{self.port}", folder / "chain/journal"
        self.admin = Home(folder / "admin")
        self.admin.ensure_key()
        self.set_clock(0)

    def __enter__(self):
        self.start()
        found(self.admin, self.url)
        return self

    def start(self):
        environment = os.environ | {"CLOCK_OFFSET_FILE": str(self.folder / "offset")}
        address = self.admin.key.address
        self.enter_context(gate_process(self.journal.parent, address, self.port, env=environment))

    def set_clock(self, offset):
        """Only the gate's process sees it."""
        (self.folder / "offset").write_text(str(offset))

    def member(self, name, role="requester"):
        """Without a role, it has a key and the network file, but is not admitted."""
        home = Home(self.folder / name)
        home.join(self.admin.network)
        address = home.ensure_key().address
        if role:
            self.admin.chain().admit(address, name, [role], name)
        return home


def complaints(home):
    found = {check.name: (check.code, check.detail) for check in examine(home) if check.code}
    return {name: found[name] for name in found.keys() & {"chain", "admission", "clock"}}
