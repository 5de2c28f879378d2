"""The privacy audit: `python -m benchmarks.privacy`. It measures no time."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from assay_node.privacy.ledger import Ledger
from tests.chain_fixtures import bare_anvil
from tests.privacy_audit.faults import FAULTS, noise_times
from tests.privacy_audit.games import GAMES
from tests.privacy_audit.membership import attack
from tests.privacy_audit.providers import Neighbours

DOUBT = 0.001
RUNS = 3


def row(*cells):
    shown = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def head(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def releases(folder, trials):
    ledger = Ledger(folder / "ledger")
    head("release", "μ charged", "μ measured", "lower bound", "upper bound")
    for name, game in GAMES.items():
        found = game().play(ledger, trials, DOUBT)
        row(name, found.charged, found.estimate, found.low, found.high)
    with bare_anvil() as url:
        found = Neighbours(url, folder).play(trials // 5, DOUBT)
    row("row count, through whole providers", found.charged, found.estimate, found.low, found.high)

    head("planted fault", "μ charged", "lower bound", "caught")
    for name, (fault, game) in FAULTS.items():
        game = GAMES[game]()
        with fault():
            found = game.play(ledger, trials, DOUBT)
        row(name, found.charged, found.low, "yes" if found.low > found.charged else "no")


def inference(name, model, epsilon):
    runs = [attack(model, epsilon) for _ in range(RUNS)]
    shares = np.mean([(run.allowed, run.ordinary, run.canaries) for run in runs], axis=0)
    row(name, f"{epsilon:g}", *(f"{share:.1%}" for share in shares))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_500, help="on each side of each game")
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as folder:
        releases(Path(folder), trials)
    head("model", "ε", "ε allows", "ordinary rows", "canaries")
    for model in ("auto", "linear", "mlp"):
        for epsilon in (1, 8):
            inference(f"`{model}`", model, epsilon)
    with noise_times(0.1):
        inference("`linear`, with a tenth of the noise", "linear", 1)


if __name__ == "__main__":
    main()
