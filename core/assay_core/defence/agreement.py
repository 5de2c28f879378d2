"""Whether a provider's updates pull the way that the others' do.

The inner product with the core's mean update picks one direction out of thousands, so it is far
less noisy than a distance. It is near the others' for a provider with real rows, near zero for a
free rider, and negative for one that works against the rest.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection
from statistics import median

import numpy as np

from assay_core.aggregation.updates import VARIANCE, Updates
from assay_core.base.exact import Floats, total

_SURE = 4.0
"""The standard deviations of noise that a finding must exceed."""
_AGAINST = 0.25


class Agreement:
    """Each participant's inner products with the core, summed over the rounds."""

    def __init__(self) -> None:
        self.first: dict[int, float] = {}
        """Each participant's `share` after its first round."""
        self._own: dict[int, float] = defaultdict(float)
        self._usual: dict[int, float] = defaultdict(float)
        """What the median participant had in the same rounds."""
        self._variance: dict[int, float] = defaultdict(float)
        self.excused: set[int] = set()
        """Those that have clearly shown some signal, or that have too few rows to be asked to."""

    def add(self, updates: Updates, core: Floats, passed_over: Collection[int] = ()) -> None:
        claimed, shares = updates.claimed, core / total(core)
        noise = VARIANCE / (claimed * claimed)
        products = updates.products / claimed[:, None] / claimed
        towards = total(products * shares[:, None])
        lengths = updates.noise / (claimed * claimed)
        own = towards - shares * lengths
        usual, blur = median(own.tolist()), total(shares * shares * noise)
        signal = np.maximum(products.diagonal() - lengths, 0)
        variance = noise * (total(towards * shares) + 2 * updates.size * shares * shares * noise)
        variance = (variance + blur * signal) * updates.tails
        energy = signal / (noise * (math.sqrt(2 * updates.size) + _SURE) * updates.tails)
        small = 2 * updates.weights < median(updates.weights.tolist())
        # Later rounds hold mostly noise, and count only as far as the core has a direction.
        weight = max(usual, 0.0) / (max(usual, 0.0) + updates.size * blur)
        for at, participant in enumerate(updates.participants):
            if participant not in passed_over:
                self._own[participant] += weight * float(own[at])
                self._usual[participant] += weight * usual
                self._variance[participant] += weight * weight * float(variance[at])
                if (
                    small[at]
                    or energy[at] > _SURE
                    or self._own[participant] > self._doubt(participant)
                ):
                    self.excused.add(participant)
                self.first.setdefault(participant, self.share(participant))

    @property
    def blind(self) -> bool:
        """Whether noise would hide it if the usual participant showed nothing."""
        return (
            median(
                usual - 2 * self._doubt(participant) for participant, usual in self._usual.items()
            )
            <= 0
        )

    def forget(self, participant: int) -> None:
        self._own[participant] = self._usual[participant] = self._variance[participant] = 0.0

    def share(self, participant: int) -> float:
        """About 1 for a provider like the others. Where noise leaves doubt, it errs upwards."""
        most, usual = (
            self._own[participant] + self._doubt(participant) / 2,
            self._usual[participant],
        )
        return most / usual if usual > self._doubt(participant) / 2 else 1.0

    def opposes(self, participant: int) -> bool:
        return self._own[participant] < -max(
            self._doubt(participant), _AGAINST * self._usual[participant]
        )

    def absent(self, participant: int) -> bool:
        """Whether the participant shows nothing, where a provider of its size clearly would."""
        own, usual, doubt = (
            self._own[participant],
            self._usual[participant],
            self._doubt(participant),
        )
        expected = participant not in self.excused and usual > 1.5 * doubt
        return expected and usual - own > max(doubt, 2 * own)

    def _doubt(self, participant: int) -> float:
        return _SURE * math.sqrt(self._variance[participant])
