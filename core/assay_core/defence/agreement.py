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
"""Standard deviations."""
_AGAINST = 0.25


class Agreement:
    """Each seat's inner products with the core, summed over the rounds."""

    def __init__(self) -> None:
        self.first: dict[int, float] = {}
        """Each seat's `share` after its first round."""
        self._own: dict[int, float] = defaultdict(float)
        self._usual: dict[int, float] = defaultdict(float)
        """What the median seat had in the same rounds."""
        self._variance: dict[int, float] = defaultdict(float)
        self.excused: set[int] = set()
        """Seats that have clearly shown some signal, or that have too few rows to be asked to."""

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
        for at, seat in enumerate(updates.seats):
            if seat not in passed_over:
                self._own[seat] += weight * float(own[at])
                self._usual[seat] += weight * usual
                self._variance[seat] += weight * weight * float(variance[at])
                if small[at] or energy[at] > _SURE or self._own[seat] > self._doubt(seat):
                    self.excused.add(seat)
                self.first.setdefault(seat, self.share(seat))

    @property
    def blind(self) -> bool:
        """Whether noise would hide it if the usual seat showed nothing."""
        return median(usual - 2 * self._doubt(seat) for seat, usual in self._usual.items()) <= 0

    def forget(self, seat: int) -> None:
        self._own[seat] = self._usual[seat] = self._variance[seat] = 0.0

    def share(self, seat: int) -> float:
        """About 1 for a provider like the others. Where noise leaves doubt, it errs upwards."""
        most, usual = self._own[seat] + self._doubt(seat) / 2, self._usual[seat]
        return most / usual if usual > self._doubt(seat) / 2 else 1.0

    def opposes(self, seat: int) -> bool:
        return self._own[seat] < -max(self._doubt(seat), _AGAINST * self._usual[seat])

    def absent(self, seat: int) -> bool:
        """Whether the seat shows nothing, where a provider of its size clearly would."""
        own, usual, doubt = self._own[seat], self._usual[seat], self._doubt(seat)
        expected = seat not in self.excused and usual > 1.5 * doubt
        return expected and usual - own > max(doubt, 2 * own)

    def _doubt(self, seat: int) -> float:
        return _SURE * math.sqrt(self._variance[seat])
