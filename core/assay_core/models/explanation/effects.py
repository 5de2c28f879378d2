"""The effects of numbers and categories.

A number's curve is its accumulated local effect (Apley and Zhu 2020). Each row is moved only across
its own narrow bin, so the model is never asked about combinations that correlated inputs rule out.
Partial dependence and permutation, which scikit-learn offers, do ask about those.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from assay_core.base.exact import Floats
from assay_core.data.manifest import Column
from assay_core.features.target import positions
from assay_core.models.explanation.probe import Probe
from assay_core.models.explanation.report import Effect

_QUANTILES = np.linspace(0.01, 0.99, 21)
_MOST_CATEGORIES = 30
_MOST_LABELS = 5
_CONSTANT = {"note": "It does not vary in these rows, so its effect cannot be seen."}


def of_number(probe: Probe, column: Column) -> dict[str, Any]:
    name, rows = column.name, len(probe)
    known = np.flatnonzero(np.isfinite(probe.rows[name]))
    values = probe.rows[name][known]
    if len(np.unique(values)) < 2:
        return _CONSTANT
    edges = np.unique(np.quantile(values, _QUANTILES, method="inverted_cdf"))
    if len(edges) < 2:  # All but a few rows hold one value.
        edges = np.unique(values)
    closest = max(probe.correlations[name].values(), default=0.0)
    probe, bins = probe.among(known), np.searchsorted(edges[1:-1], values)
    steps = probe.outputs({name: edges[bins + 1]}) - probe.outputs({name: edges[bins]})

    def accumulated(statistic: Any) -> tuple[Floats, float]:
        """The bins' steps added up and centred, and the standard deviation over the rows."""
        rises = [statistic(steps[bins == at], axis=0) for at in range(len(edges) - 1)]
        curve = np.cumsum([np.zeros(steps.shape[1]), *rises], axis=0)
        at_rows = np.column_stack([np.interp(values, edges, output) for output in curve.T])
        mean = at_rows.mean(axis=0)
        return curve - mean, probe.size(at_rows - mean)

    # Steps that differ within a bin are an interaction. It counts only as far as the input can
    # move without its closest correlate. Adding up steps overstates a rough model, and permuting
    # overstates a correlated input, so the lower of the two estimates is kept.
    (curve, own), (_, joint) = accumulated(np.mean), accumulated(np.std)
    joint *= (1 - closest * closest) ** 0.5
    whole = max(own, min(float(np.hypot(own, joint)), probe.permuted([name])))
    found = _found(probe, edges.tolist(), curve, own, whole)
    return found | {"importance": whole * (len(known) / rows) ** 0.5}


def of_category(probe: Probe, column: Column) -> dict[str, Any]:
    """Every row is given each of the commonest categories in turn."""
    categories = probe.model.header.encoding.categories[column.name]
    codes = np.maximum(positions(probe.rows[column.name], categories), -1)
    counts = dict(Counter(codes.tolist()).most_common(_MOST_CATEGORIES))
    if len(counts) < 2:
        return _CONSTANT
    cells = [categories[code] if code >= 0 else None for code in counts]
    outputs = np.array(
        [probe.outputs({column.name: np.full(len(probe), cell, object)}) for cell in cells]
    )
    weights = np.array([*counts.values()]) / sum(counts.values())
    deviations = outputs - np.tensordot(weights, outputs, 1)
    bars = deviations.mean(axis=1)

    def size(by_category: Floats) -> float:
        return float(np.sqrt(weights @ [probe.size(part) ** 2 for part in by_category]))

    names = [cell or "(missing or unknown)" for cell in cells]
    return _found(probe, names, bars, size(bars[:, None]), size(deviations))


def _found(
    probe: Probe, values: list[Any], effects: Floats, own: float, whole: float
) -> dict[str, Any]:
    shown = probe.shown(np.ptp(effects, axis=0), _MOST_LABELS)
    by_output = {name: effects[:, at].tolist() for name, at in shown.items()}
    slight = whole < 0.2 * probe.size(probe.unchanged - probe.unchanged.mean(axis=0))
    return {
        "importance": whole,
        "interacts": not slight and 2 * own * own < whole * whole,
        "effect": Effect(values=values, effects=by_output),
    }
