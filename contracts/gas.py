"""Print the gas of a job, by its number of seats. Run `python -m contracts.gas` from the root."""

from assay_core.privacy.accounting import FREE
from tests.chain_fixtures import bare_anvil
from tests.unit.core.chain.consortium import Consortium

if __name__ == "__main__":
    print("| seats | `open` | `commit` | `reuse` |\n|--:|--:|--:|--:|")
    with bare_anvil() as url:
        for seats in (5, 10, 30, 100):
            net, details = Consortium(url, seats), "ff" * 1024
            net.commit(net.open())  # The first job also pays for slots that later ones find filled.
            terms = net.open(details=details)
            receipts = [net.receipt, net.commit(terms)]
            hit = net.terms(
                source=terms.job, fingerprint=terms.fingerprint, cost=FREE, details=details
            )
            receipts.append(net.supernode.reuse(hit, net.signatures(hit.seats, hit)))
            print(f"| {seats} |", *(f"{round(receipt.gas, -3):,} |" for receipt in receipts))
