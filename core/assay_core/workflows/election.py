"""Proof of training quality (Lu et al. 2020): the member whose model errs least leads."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from assay_core.aggregation.calls import Calling
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Audience, Examples, Outer, Part, Sum
from assay_core.workflows.state import JobState

_SAMPLE_NOISE, _LEAST_SAMPLE = 0.025, 0.2
"""The noise that a sample may bring one member's score to, and its least share of the rows."""


def elect(
    state: JobState,
    models: Mapping[int, Model],
    cost: Cost,
    rows: Mapping[int, float],
    contributed: Mapping[int, int],
    part: Part = "training",
    costly: bool = False,
) -> Calling[dict[int, float]]:
    """The committee scores each candidate's model on its own rows. Returns their unified errors.

    `costly` models are scored on a sample of the training rows, if the noise leaves room for that.
    """
    if len(state.participants) == 1:
        return {}

    def measure(examples: Examples) -> list[Outer]:
        """Centring the errors on ½ halves the sensitivity."""
        return [Outer(np.column_stack([model.errors(examples) for model in models.values()]) - 0.5)]

    state.phase, size = "election", len(models)
    step = Sum("election scores", measure, size, math.sqrt(size) / 2, cost, part=part)
    share, held_out = 1.0, state.held_out or 0.0
    needed = step.sigma(state.mechanism) / median(rows.values()) / _SAMPLE_NOISE
    if costly and state.cut is None and needed < 1:
        share = max(needed, _LEAST_SAMPLE)
        step = replace(step, sampled=held_out + share * (1 - held_out))
    released = yield from state.call(replace(step, audience=Audience.COMMITTEE))
    reports = {
        at: np.clip(0.5 + released.of(at) / (share * rows[at]), 0, 1).tolist()
        for at in released.participants
    }
    return unified_errors(list(models), reports, contributed, state.round)


def unified_errors(
    candidates: Sequence[int],
    reports: Mapping[int, Sequence[float]],
    contributed: Mapping[int, int],
    rounds: int,
) -> dict[int, float]:
    """MAE^u(j) = γ_j · MAE(m_j) + (1/n) Σ_i MAE(m_i), where γ_j = rounds / j's rounds.

    MAE(m_j) is the median of the other members' reports, so nobody scores itself, and from four
    members up a minority cannot move it past the honest reports.
    """
    errors = {
        participant: median(others)
        for place, participant in enumerate(candidates)
        if (
            others := [report[place] for scorer, report in reports.items() if scorer != participant]
        )
    }
    mean = math.fsum(errors.values()) / max(len(errors), 1)
    return {
        participant: rounds / contributed[participant] * error + mean
        for participant, error in errors.items()
    }
