"""DCR: dynamic thresholds, cached checkpoints and revocable updates (after Huang et al.).

Distance only raises suspicion, because honest plants really differ. A suspect's updates are held
out for `GRACE` rounds. If it then stands with the others again it is cleared. If not, the members
score the model that its updates lead to, and only clear harm expels it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from assay_core.defence.credit import Agreement
from assay_core.defence.distance import Distances, Sums, distances
from assay_core.defence.updates import Updates, gram, tolerated
from assay_core.exact import Floats, total

GRACE = 5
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
    forgeries: list[tuple[int, str]] = field(default_factory=list)
    """Each round in which its release cannot have been honest, and why."""


class Watch:
    """Who is suspected, and why. It sees each round's updates once."""

    def __init__(self, seats: int) -> None:
        self.suspects: dict[int, Suspicion] = {}
        self.expelled: set[int] = set()
        self.different: dict[int, float] = {}
        """Seats that stood apart and did no harm, with the distance that they were cleared at."""
        self.agreement = Agreement()
        self.levels: dict[int, float] = {}
        """Each seat's distance in the latest round or over all rounds, whichever is higher."""
        self.latest: tuple[tuple[int, ...], Distances, Distances] | None = None
        """The latest round's seats, with their distances in it and over all rounds."""
        self._seats = seats
        self._drift = np.zeros((seats, 0))
        """The sum over the rounds of each seat's update, less the core's."""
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
    ) -> list[int]:
        """Take in round `number`, and return the new suspects."""
        apart = {*self.suspects, *forged, *twins}
        hostile = max(self.hostile - len(apart - self.suspects.keys()), 0)
        now = distances(updates, hostile, apart)
        self.agreement.add(updates, now.core, shielded)
        seats, sudden = list(updates.seats), (now.levels > 1).tolist()
        # A first slip is held out and does no harm. Leaving it out of the sum lets it be cleared.
        slips = [
            (far or seat in forged) and seat not in self.suspects and seat not in self.different
            for seat, far in zip(seats, sudden, strict=True)
        ]
        self._accumulate(updates, now.core, slips)
        drift = self._drift if len(seats) == self._seats else self._drift[seats]
        slipped = {seat for seat, slip in zip(seats, slips, strict=True) if slip}
        hostile = max(hostile - len(slipped - apart), 0)
        sums = Sums(gram(drift), self._noise[seats], self._summed[seats])
        ever = distances(updates, hostile, apart | slipped, sums)

        self.latest = updates.seats, now, ever
        self.levels = dict(zip(seats, np.maximum(now.levels, ever.levels).tolist(), strict=True))
        new = []
        for seat in sorted(seats, key=lambda seat: (seat not in forged, -self.levels[seat])):
            at = seats.index(seat)
            cause = self._cause(seat, forged)
            if seat in self.suspects:
                self.suspects[seat].offences += cause is not None
            elif cause and 2 * (len(self.suspects) + len(self.expelled) + 1) < self._seats:
                self.suspects[seat] = Suspicion(number, self._calm[seat] + 1, cause)
                new.append(seat)
            if seat in forged and seat in self.suspects:
                self.suspects[seat].forgeries.append((number, forged[seat]))
            if ever.levels[at] < _CALM:
                self._calm[seat] = number
        return new

    def due(self, number: int) -> list[int]:
        """The suspects whose grace has run out."""
        return sorted(seat for seat, s in self.suspects.items() if number == s.since + GRACE)

    def clear(self, seat: int, number: int, *, different: bool) -> None:
        del self.suspects[seat]
        self._calm[seat] = number
        if self.agreement.opposes(seat):
            self.agreement.forget(seat)
        if different:
            self.different[seat] = max(self.levels.get(seat, 1.0), 1.0)

    def expel(self, seat: int) -> bool:
        """Never more than may be hostile. Beyond that, a suspect stays held out."""
        if len(self.expelled) >= tolerated(self._seats):
            return False
        del self.suspects[seat]
        self.expelled.add(seat)
        return True

    def _cause(self, seat: int, forged: Mapping[int, str]) -> str | None:
        if seat in forged:
            return f"its update {forged[seat]}"
        if (level := self.levels[seat]) > 4 * self.different.get(seat, 1 / 4):
            return f"its updates lay {np.sqrt(level):.1f} times the threshold from the others'"
        if self.agreement.opposes(seat) and seat not in self.different:
            return "its updates pointed against the others'"
        if self.agreement.absent(seat):
            return "its updates held nothing but noise"
        return None

    def _accumulate(self, updates: Updates, core: Floats, slips: Sequence[bool]) -> None:
        if not self._drift.size:
            self._drift = np.zeros((self._seats, updates.size))
        centre = updates.combined(core).total / (updates.unit * max(float(total(core)), 1.0))
        for at, seat in enumerate(updates.seats):
            if not slips[at]:
                self._drift[seat] += updates.values[at] - updates.claimed[at] * centre
                self._summed[seat] += 1
                self._noise[seat] += updates.noise[at]
