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
from assay_core.aggregation.statistics import Differences
from assay_core.aggregation.updates import Updates, gram
from assay_core.aggregation.weights import tolerated
from assay_core.base.exact import Floats, total
from assay_core.defence.agreement import Agreement
from assay_core.defence.contradiction import Contradictions
from assay_core.defence.parameter_groups import group_levels
from assay_core.defence.spot_check import Shortfall
from assay_core.models.learner import Learner, ParameterGroups

GRACE = 5
REVERSED = -0.7
"""The share of the usual gain below which an update is the opposite of the others'."""
_CALM = 0.3
"""Below this share of its threshold, a provider's sum over the rounds has not begun to stray."""


@dataclass
class Suspicion:
    """The evidence against one suspect so far."""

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
        """One forgery may be a fault, which the provider can fix in the grace period."""
        return len(self.forgeries) > 1


class Observation(NamedTuple):
    """One round's updates, their sums so far, and the distances of both."""

    updates: Updates
    groups: Sequence[ParameterGroups]
    totals: Floats
    rounds: Floats
    now: Distances
    ever: Distances


class OutlierDetector:
    """Who is suspected, and why. It sees each round's updates once."""

    def __init__(
        self, claimed: Mapping[int, float], differences: Differences, classes: bool
    ) -> None:
        self.differences = differences
        self.suspects: dict[int, Suspicion] = {}
        self.expelled: set[int] = set()
        self.different: dict[int, float] = {}
        """Participants that stood apart and did no harm, with the level that they may now reach."""
        self.leeway: dict[int, float] = {}
        """Those of them that count in full, up to this level. Distance raises no new suspicion."""
        self.agreement = Agreement()
        self._contradictions, self._classes = Contradictions(GRACE, classes), classes
        self.levels: dict[int, float] = {}
        """Each one's distance in the latest round or over all rounds, whichever is higher."""
        self.latest: Observation | None = None
        self._claimed, self._count = claimed, (participants := len(claimed))
        self._totals = np.zeros((participants, 0))
        """The sum of each one's updates. The core's mean stands in for those that it lacks."""
        self._summed, self._noise = np.zeros(participants), np.zeros(participants)
        self._calm: Counter[int] = Counter()

    @property
    def hostile(self) -> int:
        """How many hostile participants may still be at large."""
        return max(tolerated(self._count) - len(self.expelled) - len(self.suspects), 0)

    def observe(
        self,
        number: int,
        updates: Updates,
        forged: Mapping[int, str],
        copies: Collection[int],
        shielded: Collection[int],
        learner: Learner[Any],
    ) -> list[int]:
        """Take in round `number`, and return the new suspects."""
        groups, apart = learner.parameter_groups, {*self.suspects, *forged, *copies}
        hostile = max(self.hostile - len(apart - self.suspects.keys()), 0)
        now = distances(updates, hostile, apart)
        self.agreement.add(updates, now.core, shielded)
        self._contradictions.add(updates, now.core, learner.head, self.differences.shifts)
        participants, once = list(updates.participants), np.ones(len(updates.participants))
        in_calibration, in_arrays = (
            group_levels(updates, part, updates.values, once) for part in (groups[:1], groups[1:])
        )
        lately = np.maximum(now.levels, np.maximum(in_calibration, in_arrays))
        sudden = (lately > 1).tolist()
        # A first outlying update is never applied. It is not summed, so it can be cleared.
        slips = [
            (far or participant in forged)
            and participant not in self.suspects
            and participant not in self.different
            for participant, far in zip(participants, sudden, strict=True)
        ]
        self._accumulate(updates, now.core, slips)
        totals = self._totals if len(participants) == self._count else self._totals[participants]
        slipped = {
            participant for participant, slip in zip(participants, slips, strict=True) if slip
        }
        hostile = max(hostile - len(slipped - apart), 0)
        sums = Sums(gram(totals), self._noise[participants], self._summed[participants])
        ever = distances(updates, hostile, apart | slipped, sums)

        overall = np.maximum(ever.levels, group_levels(updates, groups, totals, sums.rounds))
        self.latest = Observation(updates, groups, totals, sums.rounds, now, ever)
        self.levels = dict(zip(participants, np.maximum(lately, overall).tolist(), strict=True))
        new = []
        for participant in sorted(
            participants,
            key=lambda participant: (participant not in forged, -self.levels[participant]),
        ):
            at = participants.index(participant)
            cause = self._cause(participant, forged)
            if participant in self.suspects:
                self.suspects[participant].offences += cause is not None
                self.suspects[participant].trigger = bool(in_arrays[at] > 1)
                if sudden[at]:
                    gap = math.sqrt(now.levels[at] * now.thresholds[at]) / updates.clip
                    self.suspects[participant].gaps.append(gap)
            elif cause and self._has_room:
                onset = self._calm[participant] + 1 if overall[at] > 2 * _CALM else number
                self.suspects[participant] = Suspicion(number, onset, cause)
                new.append(participant)
            if participant in forged and participant in self.suspects:
                self.suspects[participant].forgeries.append((number, forged[participant]))
            if overall[at] < _CALM:
                self._calm[participant] = number
        return new

    def accuse(self, participant: int, number: int, shortfall: Shortfall) -> bool:
        """Note a failed spot check. Returns whether that makes a new suspect."""
        if participant in self.suspects:
            self.suspects[participant].shortfall = shortfall
        elif self._has_room:
            cause = "its update helped far less than usual on the other providers' data"
            self.suspects[participant] = Suspicion(number, number, cause, shortfall=shortfall)
            return True
        return False

    def trusted(self, participants: Sequence[int]) -> tuple[int, ...]:
        return tuple(
            participant for participant in participants if participant not in self.suspects
        )

    def in_grace(self, number: int) -> bool:
        return any(number <= suspicion.since + GRACE for suspicion in self.suspects.values())

    def contradicts(self, participant: int) -> bool:
        """Whether a participant's rows contradict the others' on the same inputs."""
        if self._contradictions.found(participant):
            return True
        if participant not in self.suspects or self.differences.elsewhere(participant):
            return False
        shortfall = self.suspects[participant].shortfall
        # An offset leaves a number's update with no gain, but does not reverse it.
        failed = shortfall is not None and (self._classes or shortfall.share < REVERSED)
        return failed or self.suspects[participant].trigger

    def only_differs(self, participant: int) -> bool:
        """Whether a plant's rows are known to differ from the others', and fit in with them."""
        evidence, differences = self._contradictions, self.differences
        differs = participant in differences.apart or evidence.has_offset(participant)
        differs |= participant in differences.unlike and evidence.ruled_out(participant)
        return differs and not self.contradicts(participant)

    def idle(self, participant: int) -> bool:
        """Whether a participant has been found to bring nothing."""
        if (
            participant in self.differences.apart
        ):  # A plant that never fails has next to no gradient.
            return False
        shortfall = self.suspects[participant].shortfall if participant in self.suspects else None
        unseen = shortfall and shortfall.idle and participant not in self.agreement.excused
        return bool(unseen) or self.agreement.absent(participant)

    def clear(self, participant: int, number: int, *, different: bool, in_full: bool) -> None:
        self._calm[participant] = number
        self.leeway.pop(participant, None)
        if self.agreement.opposes(participant):
            self.agreement.forget(participant)
        del self.suspects[participant]
        if different:
            self.different[participant] = 4 * max(self.levels.get(participant, 1.0), 1.0)
            if in_full:
                self.leeway[participant] = 4 * self.different[participant]

    def expel(self, participant: int) -> bool:
        """Never more than may be hostile. Beyond that, a suspect stays left out."""
        if len(self.expelled) >= tolerated(self._count):
            return False
        del self.suspects[participant]
        self.expelled.add(participant)
        return True

    @property
    def _has_room(self) -> bool:
        """Those who are left out or expelled stay fewer than half."""
        return 2 * (len(self.suspects) + len(self.expelled) + 1) < self._count

    def _cause(self, participant: int, forged: Mapping[int, str]) -> str | None:
        if participant in forged:
            return f"its update {forged[participant]}"
        if participant in self.leeway:
            return (
                "its data contradicted the other providers'"
                if self.contradicts(participant)
                else None
            )
        if self.levels[participant] > self.different.get(participant, 1.0):
            return "its updates were unlike the other providers'"
        if self.agreement.opposes(participant) and not self.only_differs(participant):
            return "its updates worked against the other providers'"
        if self.agreement.absent(participant) and self.idle(participant):
            return "its updates held only noise, with no sign of real data"
        return None

    def _accumulate(self, updates: Updates, core: Floats, slips: Sequence[bool]) -> None:
        if not self._totals.size:
            self._totals = np.zeros((self._count, updates.size))
        lacking = set(range(self._count)) - self.expelled
        for at, participant in enumerate(updates.participants):
            if not slips[at]:
                lacking.remove(participant)
                self._totals[participant] += updates.values[at]
                self._summed[participant] += 1
                self._noise[participant] += updates.noise[at]
        if lacking:
            centre = updates.combined(core).total / (updates.unit * max(float(total(core)), 1.0))
            for participant in lacking:
                self._totals[participant] += np.rint(centre * self._claimed[participant])
                self._noise[participant] += updates.size / 12
