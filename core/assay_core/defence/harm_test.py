"""Evidence of harm: how badly the model does that a suspect's updates lead to.

A backdoor leaves the shared model's score alone, and so does one bad update among many. Applied
by themselves, a provider's updates show what it is pulling towards. Where plants really differ,
such models are poor for everyone, so the threshold follows the other providers' own.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.aggregation.plain import Released
from assay_core.aggregation.updates import Updates
from assay_core.base.exact import Floats
from assay_core.models.learner import Learner
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import Examples, Outer, Purpose, Sum

PEERS = 4
"""The trusted providers whose models are scored beside the suspects'."""
_SURE = 5.0
_RARE = 0.02
_LEAST_HARM = 0.05
_LEANING = 0.65


@dataclass(frozen=True)
class RoundSnapshot:
    """One round, as a harm test needs it."""

    start: Any
    applied: Pooled
    own: dict[int, NDArray[np.float32]]
    """What each one's update would have added to the applied one, had it been everyone's."""

    @classmethod
    def of(cls, start: Any, applied: Pooled, updates: Updates) -> RoundSnapshot:
        # A small provider's pull is scaled down, so that its noise is not mistaken for harm.
        usual, own = median(updates.weights.tolist()), {}
        for at, participant in enumerate(updates.participants):
            alone = updates.means[at] * (updates.unit * applied.rows)
            pull = min(float(updates.weights[at]) / usual, 1.0)
            own[participant] = ((alone - applied.total) * pull).astype(np.float32)
        return cls(start, applied, own)

    def without(self, biases: NDArray[np.intp], but: Collection[int]) -> RoundSnapshot:
        """A plant that merely fails more often than the others must not seem to do harm."""
        kept = np.ones(len(self.applied.total), np.float32)
        kept[biases] = 0
        own = {
            participant: pull if participant in but else pull * kept
            for participant, pull in self.own.items()
        }
        return replace(self, own=own)


@dataclass(frozen=True)
class Verdict:
    """The result of one suspect's harm test."""

    error: float
    """Of the suspect's model."""
    peers: float
    """The highest error among the trusted providers' models."""
    threshold: float

    @property
    def harmful(self) -> bool:
        return self.error > self.threshold


def scoring(
    learner: Learner[Any],
    snapshots: Sequence[RoundSnapshot],
    suspects: Sequence[int],
    peers: Sequence[int],
    cost: Cost,
) -> Sum:
    """The errors of the suspects' models, the peers' and the untrained one."""
    size = len(suspects) + len(peers) + 1

    def measure(examples: Examples) -> list[Outer]:
        states = [*(_led_to(learner, snapshots, s) for s in (*suspects, *peers)), learner.start()]
        return [Outer(np.column_stack([_errors(learner.model(s), examples) for s in states]) - 0.5)]

    return Sum("harm-test scores", measure, size, math.sqrt(size) / 2, cost, purpose=Purpose.SCORES)


def verdicts(
    released: Released, rows: Mapping[int, float], suspects: Sequence[int], classes: bool
) -> dict[int, Verdict]:
    """To do harm, a model must err clearly more than every peer's, and have lost at least half of
    what the worst of them gains over no training at all."""
    centred, noise = released.medians(rows)
    *errors, untrained = np.clip(centred + 0.5, 0, 1).tolist()
    peers = max(errors[len(suspects) :], default=1.0)
    threshold = peers + max((untrained - peers) / 2, _SURE * noise, _LEAST_HARM)
    if classes:  # Where one label is common, a bias towards the rare ones already causes errors.
        threshold = max(threshold, _LEANING * (1 - untrained))
    return {
        participant: Verdict(errors[at], peers, threshold)
        for at, participant in enumerate(suspects)
    }


def _led_to(learner: Learner[Any], snapshots: Sequence[RoundSnapshot], participant: int) -> Any:
    """The state if everyone had sent this participant's updates."""
    state = snapshots[0].start
    for snapshot in snapshots:
        update = snapshot.applied.total + snapshot.own.get(participant, 0.0)
        state = learner.advance(state, replace(snapshot.applied, total=update))
    return state


def _errors(model: Model, examples: Examples) -> Floats:
    """Each row's error among the labels that are not rare."""
    if not model.labels:
        return model.errors(examples)
    common = model.baseline >= min(_RARE, 0.25 / len(model.labels))
    chances, truth = model.outputs(examples) * common, model.header.target.truth(examples)
    hits, whole = chances[np.arange(len(truth)), np.maximum(truth, 0)], chances.sum(axis=1)
    return np.where(truth >= 0, 1 - hits / (whole + 1e-300), np.nan)
