"""How long `assay audit` takes on a long history. Run: python -m benchmarks.audit"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time

from assay_core.privacy.accounting import Cost
from tests.chain_fixtures import bare_anvil
from tests.unit.core.chain.consortium import Consortium


def grow(url, blocks, providers):
    """Every job has a cost of its own, so no ε can be taken from a cache."""
    group = Consortium(url, providers)
    for number in range(blocks):
        cost = Cost(mu2=10**5 + number, delta=100)
        terms = group.open(cost=cost)
        block = group.block(terms)
        votes = group.signatures(terms.seats, block)
        settlements = [group.settlement(terms, seat, cost) for seat in terms.seats]
        group.chains[terms.seats[0].provider].commit(terms, block, votes, settlements)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=1_000)
    parser.add_argument("--providers", type=int, default=5)
    options = parser.parse_args()
    with bare_anvil() as url, tempfile.TemporaryDirectory() as home:
        grow(url, options.blocks, options.providers)
        command = [sys.executable, "-m", "assay", "audit", "--rpc", url, "--home", home, "--json"]
        start = time.perf_counter()
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print("| blocks | share records | seconds | CPU seconds |\n|---|---|---|---|")
    print(
        f"| {report['blocks']:,} | {len(report['shares']):,} | {seconds:.1f} "
        f"| {usage.ru_utime + usage.ru_stime:.1f} |"
    )


if __name__ == "__main__":
    main()
