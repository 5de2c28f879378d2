"""A game against whole providers: real files, consents, a real chain and `Provider.answer`."""

import numpy as np

from assay_core.data.manifest import Manifest
from assay_core.data.reading import read_table
from assay_core.privacy.accounting import budget_of
from assay_core.privacy.grid import unpack_values
from assay_core.protocol.job import ANY
from assay_node.consent.policy import Policy
from assay_node.datasets.registration import register
from assay_node.jobs.provider import Provider
from assay_node.site import Site
from tests.privacy_audit.games import PILOT, find
from tests.protocol.table import TASK, Table

_TASK = TASK.model_copy(update={"epsilon": 64.0})
_MANIFEST = Manifest(name="plant", columns=(TASK.target, *TASK.features))
_POLICY = Policy(
    requesters=(ANY,), purposes=(ANY,), targets=(ANY,), max_epsilon=64, requester_quota=10_000
)
_PAIRS = 3


class Neighbours(Table):
    """Pairs of providers. The second of each has one more row, and it alone has a label."""

    def __init__(self, url, folder):
        super().__init__(url, folder, providers=0)
        for at in range(2 * _PAIRS):
            powers = [np.nan] * 5 + [1e308] * (at % 2)
            rows = {"power": powers, "heat": [1.5] * len(powers), "pressure": [2.5] * len(powers)}
            site = Site(folder / str(at))
            dataset, _ = site.datasets.add(read_table(rows), budget_of(10_000), _MANIFEST)
            _POLICY.save(site.policy_file)
            key, chain = self.admit(f"plant-{at}", "provider")
            register(site, chain, dataset)
            self.providers.append(Provider(site, chain, key))

    def play(self, trials, doubt):
        """Each job stops after the row count. The charge is the one that the providers sign."""
        scores, charged = [], 0.0
        while len(scores) < 2 * (PILOT + trials):
            replay = self.open(_TASK)
            scores += [unpack_values(release.payload, 1)[0] for release in self.releases(replay)]
            charged = max(charged, *(s.settlement.spent.mu for s in self.settle(replay.job)))
        return find(*np.array(scores, float).reshape(-1, 2).T, charged, doubt)
