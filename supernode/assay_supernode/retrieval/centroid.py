"""What the network's texts have in common, and how long a noisy sketch is against that.

Each profile has one vote on the centre, however large its weights.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from assay_core.features.sketches import BUCKETS
from assay_supernode.retrieval.descriptions import Description

Vectors = NDArray[np.float32]

SIGNIFICANT = 3.5
"""Standard deviations."""

_CENTRING = 0.85
"""How much of the direction that all texts share is taken out. Not all of it: where every plant
holds the same kind of text, that direction is all there is."""
_BY_CHANCE = 0.0066 * BUCKETS
"""The sum of the squares of those standard normal draws, one a bucket, that seem significant."""
_DOUBT = math.sqrt(2 * BUCKETS)
"""The standard deviation of the sum of the squares of all those draws."""
_CAUTION = 0.055
_LEAST_SHARED = 0.3
_SAMPLE = 512


class CorpusCentroid:
    """The mean direction of the network's text sketches."""

    def __init__(self, descriptions: Sequence[Description]) -> None:
        profiled = [d for d in descriptions if d.listing.profile is not None]
        self._voters = set(sample := profiled[:: len(profiled) // _SAMPLE + 1])
        votes = (unit(sketch) for voter in sample if (sketch := voter.sketch()) is not None)
        total = sum(votes, np.zeros(BUCKETS, np.float32))
        self.centre = unit(total)
        self._total = float(np.linalg.norm(total)) or 1.0
        self._shared = max(1 - len(sample) / self._total**2, _LEAST_SHARED)
        """The part of the centre's squared length on which different profiles agree."""
        self._centring = _CENTRING * len(profiled) / (len(profiled) + 4)
        self.removed = 1 - (1 - self._centring) ** 2
        """The share of two sketches' product along the centre that centring both takes out."""
        # The more profiles there are, the luckier the luckiest of the noisy ones.
        self._caution = _CAUTION * math.log(len(profiled) + 8) ** 2

    def along(self, description: Description, sketch: Vectors) -> float:
        """How much of what the *other* profiles share is in this one, allowing for their noise.

        Were much of it left in, a profile that holds a little of every subject would win them all.
        """
        own = float(np.linalg.norm(sketch)) / self._total if description in self._voters else 0
        return (float(sketch @ self.centre) - own) / self._shared

    def centred(self, sketch: Vectors) -> Vectors:
        """Sketches, less most of what all texts share."""
        shared = (sketch @ self.centre)[..., None] * self.centre
        return np.asarray(sketch - self._centring * shared, np.float32)

    def lengths(self, sketch: Vectors, noise: float) -> tuple[float, float]:
        """The length of what is plainly not noise, and that with what may hide below the noise.

        Most of a text's weight lies in a few terms, so the buckets that stand out measure it far
        more surely than the sum of all.
        """
        squares, variance = np.square(sketch, dtype=float), noise**2
        standing_out = squares[squares > SIGNIFICANT**2 * variance].sum() - _BY_CHANCE * variance
        plain = max(standing_out, squares.sum() - (BUCKETS + 3 * _DOUBT) * variance, 0)
        hidden = self._caution * _DOUBT * variance
        return math.sqrt(plain), math.sqrt(plain + hidden) or 1.0


def unit(vector: Vectors) -> Vectors:
    return vector / np.float32(np.linalg.norm(vector) or 1)
