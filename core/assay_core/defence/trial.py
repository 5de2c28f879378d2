"""Evidence of harm: how badly the model does that a suspect's updates lead to.

A backdoor leaves the shared model's score alone, and so does one bad update among many. Applied
by themselves, a provider's updates show what it is pulling towards. Where plants really differ,
such models are poor for everyone, so the threshold follows the other providers' own.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.defence.updates import Updates
from assay_core.learning.learner import Learner, Pooled
from assay_core.learning.model import Model
from assay_core.protocol import election
from assay_core.protocol.calls import Released

PEERS = 4
"""The trusted providers whose models are scored beside the suspects'."""
_SURE = 4.0
_LEAST_HARM = 0.05


@dataclass(frozen=True)
class Exhibit:
    """One round, as a trial needs it."""

    start: Any
    applied: Pooled
    own: dict[int, NDArray[np.float32]]
    """What each seat's update would have added to the applied one, had it been everyone's."""

    @classmethod
    def of(cls, start: Any, applied: Pooled, updates: Updates) -> Exhibit:
        # A small provider's pull is scaled down, so that its noise is not mistaken for harm.
        usual, own = median(updates.weights.tolist()), {}
        for at, seat in enumerate(updates.seats):
            alone = updates.means[at] * (updates.unit * applied.rows)
            pull = min(float(updates.weights[at]) / usual, 1.0)
            own[seat] = ((alone - applied.total) * pull).astype(np.float32)
        return cls(start, applied, own)


@dataclass(frozen=True)
class Verdict:
    error: float
    """Of the suspect's model."""
    peers: float
    """The highest error among the trusted providers' models."""
    threshold: float

    @property
    def harmful(self) -> bool:
        return self.error > self.threshold


def led_to(learner: Learner[Any], exhibits: Sequence[Exhibit], seat: int) -> Model:
    """The model if everyone had sent this seat's updates."""
    state = exhibits[0].start
    for exhibit in exhibits:
        update = exhibit.applied.total + exhibit.own.get(seat, 0.0)
        state = learner.advance(state, replace(exhibit.applied, total=update))
    return learner.model(state)


def verdicts(
    released: Released, rows: Mapping[int, float], suspects: Sequence[int]
) -> dict[int, Verdict]:
    """From the scores of the suspects' models, then the peers', and last the untrained model.

    To do harm, a model must err clearly more than every peer's, and have lost at least half of what
    the worst of them gains over no training at all.
    """
    reports = list(election.scores(released, rows).values())
    *errors, untrained = (median(column) for column in zip(*reports, strict=True))
    noise = released.sigma / median(rows[seat] for seat in released.seats)
    doubt = _SURE * noise * math.sqrt(math.pi / len(reports))
    peers = max(errors[len(suspects) :], default=1.0)
    threshold = peers + max((untrained - peers) / 2, doubt, _LEAST_HARM)
    return {seat: Verdict(errors[at], peers, threshold) for at, seat in enumerate(suspects)}
