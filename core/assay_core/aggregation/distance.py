"""How far each provider stands from the others, once the known noise is taken out.

Noise makes up nearly all of the raw distance between two honest updates. But its variance is
public, so it can be subtracted, and what is left is compared with a threshold that is set anew
each time: what noise and chance may explain, plus a multiple of how much the others really differ.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from assay_core.aggregation.updates import VARIANCE, Updates
from assay_core.base.exact import Floats, total

DOUBT = 12.0
"""Noise alone takes a provider past its threshold with a chance below e^−12."""
SPREADS = 5.0
FEW = 12.0
_TINY = 0.1
"""A participant with less than this share of the usual rows says little about the core's spread."""


class Sums(NamedTuple):
    """Each participant's updates, added up over several rounds."""

    products: Floats
    noise: Floats
    rounds: Floats


@dataclass(frozen=True)
class Distances:
    """How far each participant stands from the core of the others."""

    levels: Floats
    """Each participant's squared distance, as a share of its threshold. Above 1 it stands apart."""
    thresholds: Floats
    """Squared, and for one row."""
    core: Floats
    """The weights of the participants that lie closest together, and 0 for the others."""
    gaps: Floats
    """Each participant's distance for one row, or 0 where noise and chance may explain it."""


def distances(
    updates: Updates,
    hostile: int,
    apart: Collection[int] = (),
    sums: Sums | None = None,
) -> Distances:
    """Measure from the core, which is what is left without `apart` and the `hostile` farthest.

    With `sums`, those are measured in place of the updates.
    """
    claimed, count = updates.claimed, len(updates.participants)
    products, lengths, rounds = sums or Sums(updates.products, updates.noise, np.ones(count))
    noise = rounds * VARIANCE / (claimed * claimed)
    signal = (products - np.diag(lengths)) / claimed[:, None] / claimed
    doubt = DOUBT * updates.tails
    # Every round uses the same rows, so their sampling errors add up linearly.
    slack = noise * 2 * (math.sqrt(updates.size * doubt) + doubt)
    slack += rounds * rounds * updates.sampling / claimed

    core = np.where(
        [participant in apart for participant in updates.participants], 0.0, updates.weights
    )
    if np.count_nonzero(core) < 3:
        zeros = np.zeros(count)
        return Distances(zeros, slack, core if core.any() else updates.weights, zeros)
    squares, allowed = _from_the_rest(signal, slack, core)
    for _ in range(min(hostile, int(np.count_nonzero(core)) - 3)):
        core[np.argmax(np.where(core > 0, squares - allowed, -math.inf))] = 0
        squares, allowed = _from_the_rest(signal, slack, core)
    spread, peers = _spread(squares, core)
    thresholds = allowed + (SPREADS + FEW / peers) * np.maximum(spread, 0)
    levels = np.maximum(squares, 0) / np.maximum(thresholds, 1e-300)
    return Distances(levels, thresholds, core, np.sqrt(np.where(squares > allowed, squares, 0)))


def _spread(squares: Floats, core: Floats) -> tuple[Floats, float]:
    """For each one, the mean squared distance in the rest of the core, and how many that rests on.

    The noise in a squared distance grows with 1 / rows². If only rows were the weights, the noise
    of one tiny participant would outweigh what all the others show.
    """
    size = np.minimum(core * (total(core) / (_TINY * total(core * core))), 1.0)
    counts = size * size
    others = (core * counts)[:, None] * (1 - np.eye(len(core)))
    return total(others * squares[:, None]) / total(others), max(float(total(counts)) - 1, 1.0)


def _from_the_rest(signal: Floats, slack: Floats, core: Floats) -> tuple[Floats, Floats]:
    """Each one's squared distance from the mean of the core without it, and the slack in that."""
    shares = core / total(core)
    towards = total(signal * shares[:, None])
    rest = (1 - shares) * (1 - shares)
    squares = (signal.diagonal() - 2 * towards + total(towards * shares)) / rest
    parts = shares * shares * slack
    return squares, slack + (total(parts) - parts) / rest
