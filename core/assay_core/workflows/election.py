"""Proof of training quality (Lu et al. 2020): the member whose model errs least leads."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np

from assay_core.aggregation.plain import Released
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Examples, Outer, Sum


def scoring(models: Sequence[Model], cost: Cost) -> Sum:
    """Each model's error on a member's rows. Centring errors on ½ halves the sensitivity."""

    def measure(examples: Examples) -> list[Outer]:
        return [Outer(np.column_stack([model.errors(examples) for model in models]) - 0.5)]

    return Sum("election scores", measure, len(models), math.sqrt(len(models)) / 2, cost)


def scores(released: Released, rows: Mapping[int, float]) -> dict[int, list[float]]:
    """Each scorer's noisy MAE of each model, in [0, 1]."""
    return {
        seat: np.clip(0.5 + released.of(seat) / rows[seat], 0, 1).tolist()
        for seat in released.participants
    }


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
        seat: median(others)
        for place, seat in enumerate(candidates)
        if (others := [report[place] for scorer, report in reports.items() if scorer != seat])
    }
    mean = math.fsum(errors.values()) / max(len(errors), 1)
    return {seat: rounds / contributed[seat] * error + mean for seat, error in errors.items()}
