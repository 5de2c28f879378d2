"""ERR, LFR and their union (Fang et al. 2020): drop the updates whose removal helps most.

Scores are inexact, so they enter the transcript as the committee's signed releases, and the median
decides. They cover the requester's validation rows where there are any, and else the members' own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from assay_core.aggregation.plain import Released
from assay_core.base.exact import Floats
from assay_core.models.model import Model
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.grid import pack_values
from assay_core.privacy.steps import GRID, Audience, Examples, Mechanism, Outer, Purpose, Sum

ERROR, LOSS = 0, 1
"""The measures that ERR and LFR go by."""

_CLIP = 0.1
"""Removing one update changes a row's loss little, and a low clip keeps the noise low."""
_WORST_LOSS = 8.0
_RESOLUTION = 1e-6


@dataclass(frozen=True)
class ValidationScores(Sum):
    """A mean over the requester's validation rows. It reads no provider's rows, and is free."""

    def sigma(self, mechanism: Mechanism) -> float:
        """There is no noise. This only sets the grid."""
        return GRID * _RESOLUTION

    def answer(self, validation: Examples) -> bytes:
        with np.errstate(all="ignore"):
            gains = self.measure(validation)[0].right
        known = gains[np.isfinite(gains).all(axis=1)]
        return pack_values(np.rint(known.sum(axis=0) / max(len(known), 1) / _RESOLUTION))


def scoring(
    whole: Model, without: Sequence[Model], measures: Sequence[int], cost: Cost | None
) -> Sum:
    """What each removal gains. Without a cost, it is measured on the validation rows."""
    kinds = list(measures)

    def measure(examples: Examples) -> list[Outer]:
        own = _losses(whole, examples)
        return [Outer(np.hstack([(own - _losses(other, examples))[:, kinds] for other in without]))]

    size = len(kinds) * len(without)
    step: Sum = ValidationScores("validation scores", measure, size, 1.0, FREE)
    if cost is not None:
        step = Sum("rejection scores", measure, size, _CLIP, cost)
    return replace(step, audience=Audience.COMMITTEE, purpose=Purpose.SCORES)


def rejected(
    released: Released,
    rows: Mapping[int, float],
    participants: Sequence[int],
    most: int,
    margin: float,
) -> list[int]:
    """By each measure, the `most` participants whose removal gains most, and more than `margin`."""
    gains, _ = released.medians(rows)
    by_measure = gains.reshape(len(participants), -1).T
    ranks = np.argsort(-by_measure, axis=1, kind="stable")
    found = [
        participants[at]
        for place in range(most)
        for measure, at in enumerate(ranks[:, place])
        if by_measure[measure, at] > margin
    ]
    return sorted(list(dict.fromkeys(found))[: (len(participants) - 1) // 2])


def _losses(model: Model, examples: Examples) -> Floats:
    """Each row's error and loss: a miss and the cross-entropy, or |error| and its square."""
    if not model.labels:
        errors = model.errors(examples)
        return np.column_stack([errors, errors * errors])
    outputs, truth = model.outputs(examples), model.header.target.truth(examples)
    chances = outputs[np.arange(len(truth)), np.maximum(truth, 0)]
    entropy = np.minimum(-np.log(np.maximum(chances, 1e-12)), _WORST_LOSS)
    losses = np.column_stack([outputs.argmax(axis=1) != truth, entropy])
    return np.where(truth[:, None] >= 0, losses, np.nan)
