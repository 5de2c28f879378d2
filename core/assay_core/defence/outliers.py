"""DCR: dynamic thresholds, cached checkpoints and revocable updates (after Huang et al.).

Distance only raises suspicion, because honest plants really differ. A suspect's updates are left
out for `GRACE` rounds. It is then cleared if it stands with the others again, or if its rows differ
from theirs without contradicting them. If not, the members score the model that its updates lead
to, and only clear harm keeps it out.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from assay_core.aggregation.distance import Distances, Sums, distances
from assay_core.aggregation.updates import Updates, gram, tolerated
from assay_core.base.exact import Floats, total
from assay_core.defence.agreement import Agreement
from assay_core.defence.contradiction import Contradictions
from assay_core.defence.parameter_groups import facet_levels
from assay_core.defence.spot_check import Shortfall
from assay_core.defence.statistics import Statistics
from assay_core.models.learner import Learner, ParameterGroups

GRACE = 5
REVERSED = -0.7
"""The share of the usual gain below which an update is the opposite of the others'."""
_CALM = 0.3
"""Below this share of its threshold, a provider's sum over the rounds has not begun to stray."""


@dataclass
class Suspicion:
    since: int
    onset: int
    """The round in which it began to stray. From there until `since`, its updates were counted."""
    cause: str
    offences: int = 0
    """The later rounds in which it stood apart."""
    gaps: list[float] = field(default_factory=list)
    """Its distance in each of those rounds, for one row and as a share of the clip."""
    trigger: bool = False
    """Whether its latest update leaned on a feature of an array that no one else's does."""
    shortfall: Shortfall | None = None
    """Set if it failed the spot check."""
    forgeries: list[tuple[int, str]] = field(default_factory=list)
    """Each round in which its release cannot have been honest, and why."""

    @property
    def persists(self) -> bool:
        return self.offences > 0 or self.shortfall is not None

    @property
    def gap(self) -> float:
        """The distance that it reached twice. It grows with the rows that contradict the model."""
        return sorted([0.0, 0.0, *self.gaps])[-2]

    @property
    def proven(self) -> bool:
        """One forgery may be a fault, and the grace is there to mend it."""
        return len(self.forgeries) > 1


class Sight(NamedTuple):
    """What the watch saw in a round: the updates, their sums so far, and the distances of both."""

    updates: Updates
    parameter_groups: Sequence[ParameterGroups]
    totals: Floats
    rounds: Floats
    now: Distances
    ever: Distances


class OutlierDetector:
    """Who is suspected, and why. It sees each round's updates once."""

    def __init__(self, claimed: Mapping[int, float], statistics: Statistics, classes: bool) -> None:
        self.statistics = statistics
        self.suspects: dict[int, Suspicion] = {}
        self.expelled: set[int] = set()
        self.different: dict[int, float] = {}
        """Seats that stood apart and did no harm, with the level that they may now reach."""
        self.leeway: dict[int, float] = {}
        """Those of them that count in full, up to this level. Distance reopens no case."""
        self.agreement = Agreement()
        self._contradictions, self._classes = Contradictions(GRACE, classes), classes
        self.levels: dict[int, float] = {}
        """Each seat's distance in the latest round or over all rounds, whichever is higher."""
        self.latest: Sight | None = None
        self._claimed, self._seats = claimed, (seats := len(claimed))
        self._totals = np.zeros((seats, 0))
        """The sum of each seat's updates. The core's mean stands in for those that it lacks."""
        self._summed, self._noise = np.zeros(seats), np.zeros(seats)
        self._calm: Counter[int] = Counter()

    @property
    def hostile(self) -> int:
        """How many hostile seats may still be at large."""
        return max(tolerated(self._seats) - len(self.expelled) - len(self.suspects), 0)

    def observe(
        self,
        number: int,
        updates: Updates,
        forged: Mapping[int, str],
        twins: Collection[int],
        shielded: Collection[int],
        learner: Learner[Any],
    ) -> list[int]:
        """Take in round `number`, and return the new suspects."""
        facets, apart = learner.parameter_groups, {*self.suspects, *forged, *twins}
        hostile = max(self.hostile - len(apart - self.suspects.keys()), 0)
        now = distances(updates, hostile, apart)
        self.agreement.add(updates, now.core, shielded)
        self._contradictions.add(updates, now.core, learner.head, self.statistics.shifts)
        seats, once = list(updates.seats), np.ones(len(updates.seats))
        in_gauges, in_arrays = (
            facet_levels(updates, part, updates.values, once) for part in (facets[:1], facets[1:])
        )
        lately = np.maximum(now.levels, np.maximum(in_gauges, in_arrays))
        sudden = (lately > 1).tolist()
        # A first slip is held out and does no harm. Leaving it out of the sum lets it be cleared.
        slips = [
            (far or seat in forged) and seat not in self.suspects and seat not in self.different
            for seat, far in zip(seats, sudden, strict=True)
        ]
        self._accumulate(updates, now.core, slips)
        totals = self._totals if len(seats) == self._seats else self._totals[seats]
        slipped = {seat for seat, slip in zip(seats, slips, strict=True) if slip}
        hostile = max(hostile - len(slipped - apart), 0)
        sums = Sums(gram(totals), self._noise[seats], self._summed[seats])
        ever = distances(updates, hostile, apart | slipped, sums)

        overall = np.maximum(ever.levels, facet_levels(updates, facets, totals, sums.rounds))
        self.latest = Sight(updates, facets, totals, sums.rounds, now, ever)
        self.levels = dict(zip(seats, np.maximum(lately, overall).tolist(), strict=True))
        new = []
        for seat in sorted(seats, key=lambda seat: (seat not in forged, -self.levels[seat])):
            at = seats.index(seat)
            cause = self._cause(seat, forged)
            if seat in self.suspects:
                self.suspects[seat].offences += cause is not None
                self.suspects[seat].trigger = bool(in_arrays[at] > 1)
                if sudden[at]:
                    gap = math.sqrt(now.levels[at] * now.thresholds[at]) / updates.clip
                    self.suspects[seat].gaps.append(gap)
            elif cause and self._has_room:
                onset = self._calm[seat] + 1 if overall[at] > 2 * _CALM else number
                self.suspects[seat] = Suspicion(number, onset, cause)
                new.append(seat)
            if seat in forged and seat in self.suspects:
                self.suspects[seat].forgeries.append((number, forged[seat]))
            if overall[at] < _CALM:
                self._calm[seat] = number
        return new

    def accuse(self, seat: int, number: int, shortfall: Shortfall) -> bool:
        """Note that a seat failed the spot check. Returns whether that makes it a new suspect."""
        if seat in self.suspects:
            self.suspects[seat].shortfall = shortfall
        elif self._has_room:
            cause = "its update helped far less than usual on the other providers' data"
            self.suspects[seat] = Suspicion(number, number, cause, shortfall=shortfall)
            return True
        return False

    def trusted(self, seats: Sequence[int]) -> tuple[int, ...]:
        return tuple(seat for seat in seats if seat not in self.suspects)

    def in_grace(self, number: int) -> bool:
        return any(number <= suspicion.since + GRACE for suspicion in self.suspects.values())

    def contradicts(self, seat: int) -> bool:
        """Whether a seat's rows contradict the others' on the same inputs."""
        if self._contradictions.found(seat):
            return True
        if seat not in self.suspects or self.statistics.elsewhere(seat):
            return False
        shortfall = self.suspects[seat].shortfall
        # An offset leaves a number's update with no gain, but does not reverse it.
        failed = shortfall is not None and (self._classes or shortfall.share < REVERSED)
        return failed or self.suspects[seat].trigger

    def only_differs(self, seat: int) -> bool:
        """Whether a seat's rows are known to differ from the others', and fit in with them."""
        evidence, statistics = self._contradictions, self.statistics
        differs = seat in statistics.apart or evidence.has_offset(seat)
        differs |= seat in statistics.unlike and evidence.ruled_out(seat)
        return differs and not self.contradicts(seat)

    def idle(self, seat: int) -> bool:
        """Whether a seat has been found to bring nothing."""
        if seat in self.statistics.apart:  # A plant that never fails has next to no gradient.
            return False
        shortfall = self.suspects[seat].shortfall if seat in self.suspects else None
        unseen = shortfall and shortfall.idle and seat not in self.agreement.excused
        return bool(unseen) or self.agreement.absent(seat)

    def clear(self, seat: int, number: int, *, different: bool, in_full: bool) -> None:
        self._calm[seat] = number
        self.leeway.pop(seat, None)
        if self.agreement.opposes(seat):
            self.agreement.forget(seat)
        del self.suspects[seat]
        if different:
            self.different[seat] = 4 * max(self.levels.get(seat, 1.0), 1.0)
            if in_full:
                self.leeway[seat] = 4 * self.different[seat]

    def expel(self, seat: int) -> bool:
        """Never more than may be hostile. Beyond that, a suspect stays held out."""
        if len(self.expelled) >= tolerated(self._seats):
            return False
        del self.suspects[seat]
        self.expelled.add(seat)
        return True

    @property
    def _has_room(self) -> bool:
        """Those who are held out or expelled stay fewer than half."""
        return 2 * (len(self.suspects) + len(self.expelled) + 1) < self._seats

    def _cause(self, seat: int, forged: Mapping[int, str]) -> str | None:
        if seat in forged:
            return f"its update {forged[seat]}"
        if seat in self.leeway:
            return "its data contradicted the other providers'" if self.contradicts(seat) else None
        if self.levels[seat] > self.different.get(seat, 1.0):
            return "its updates were unlike the other providers'"
        if self.agreement.opposes(seat) and not self.only_differs(seat):
            return "its updates worked against the other providers'"
        if self.agreement.absent(seat) and self.idle(seat):
            return "its updates held only noise, with no sign of real data"
        return None

    def _accumulate(self, updates: Updates, core: Floats, slips: Sequence[bool]) -> None:
        if not self._totals.size:
            self._totals = np.zeros((self._seats, updates.size))
        lacking = set(range(self._seats)) - self.expelled
        for at, seat in enumerate(updates.seats):
            if not slips[at]:
                lacking.remove(seat)
                self._totals[seat] += updates.values[at]
                self._summed[seat] += 1
                self._noise[seat] += updates.noise[at]
        if lacking:
            centre = updates.combined(core).total / (updates.unit * max(float(total(core)), 1.0))
            for seat in lacking:
                self._totals[seat] += np.rint(centre * self._claimed[seat])
                self._noise[seat] += updates.size / 12
