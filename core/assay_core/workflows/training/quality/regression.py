"""The mean absolute error of a model that predicts a number.

A release must clip each row, and a clipped error hides a heavy tail. So errors are measured in
three layers. Up to a first limit they are summed on the held-out rows. From there to a second
limit they are summed on the far more numerous training rows: a model gains nothing on errors that
large by having seen them. Beyond it they are counted, and unless the count rules them out, the
figure is only a lower bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, total
from assay_core.features.histograms import bin_at, significant
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Noisy
from assay_core.privacy.steps import Examples, Mechanism
from assay_core.workflows.training.quality import differences, residuals
from assay_core.workflows.training.quality.estimates import (
    Z_95,
    Z_CLAIM,
    Figure,
    Mean,
    figure,
    verdict,
)
from assay_core.workflows.training.quality.sums import Block, Measuring, Plants, Sums

_POWERS = np.arange(-9, 25)
"""The histogram of errors has a bin below each of these powers of two, in the target's spreads."""
_GAIN_REACH = 3.0
"""What the model gains over the baseline on one row counts up to this many spreads."""
_GAIN_VARIANCE = 0.2
"""The variance of a row's gain, in units of that reach. Few data sets have more."""
_UNSEEN = 0.025
"""An upper end is given only if errors beyond the second limit are seen in fewer rows than this."""
_BLIND = 0.015
"""With more noise than this in their share of the rows, they cannot be ruled out."""


@dataclass(frozen=True)
class _Errors:
    """The three layers. `body` and `reach` are the two limits, in the target's units."""

    plants: Plants
    body: float
    reach: float
    held_out: Sums
    tail: Sums

    def beyond(self, names: Collection[str]) -> Noisy:
        """The share of the rows whose error passes the second limit."""
        return self.tail.entries(names)[1] * (1 / self._training_rows(names))

    def figure(self, names: Collection[str], bounded: bool) -> Figure:
        (centred,) = self.held_out.entries(names)
        mean = Mean.of_centred(centred * 0.5, self.plants.rows(names, "held_out"))
        if not mean.measured:
            return figure(None)
        rows, counted = self._training_rows(names), self.plants.rows(names, "training")
        excess, far = self.tail.entries(names)[0], self.beyond(names)
        share = excess.value / rows
        excess += Noisy(0.0, max(excess.value, 0.0) + share * share * counted.variance)
        tail = excess * ((self.reach - self.body) / rows)
        if far.value > Z_CLAIM * far.error:
            tail += far * (self.reach - self.body)
        own, (low, high) = mean.value * self.body, (end * self.body for end in mean.interval())
        value, doubt = own + max(tail.value, 0.0), Z_95 * tail.error
        least = max(own + tail.value - _hypot(own - low, doubt), low * 0.9)
        # Errors that the count cannot rule out are taken to be twice the second limit.
        unseen = 2 * self.reach * (max(far.value, 0.0) + far.error / 2)
        most = value + _hypot(high - own, doubt) + unseen
        if not (bounded or least):
            return figure(None)
        return figure(value, min(least, value), most if bounded else None)

    def prediction_interval(self, histogram: Sums, guess: float | None) -> dict[str, Any]:
        if guess is None:
            return residuals.TOO_NOISY
        names = self.plants.names
        (counts, sigma), (unbinned, far) = histogram.totals(names), self.tail.entries(names)
        if far.value > 2 * far.error:
            unbinned += far
        (centred,), held_out = self.held_out.entries(names), self.plants.rows(names, "held_out")
        count, rows = max(held_out.value, held_out.error, 1.0), self._training_rows(names)
        mean = centred.value / count
        # A row's centred error lies between −1 and 1, with a variance of about 0.35.
        doubt = centred.variance + mean * mean * held_out.variance + 0.35 * count
        unseen = Noisy(0.5 + mean / 2, doubt / (4 * count * count))
        wider = residuals.widening(counts, sigma, unbinned.value, rows, self.body / guess, unseen)
        return residuals.prediction_interval(counts, sigma, unbinned, rows, guess, wider)

    def _training_rows(self, names: Collection[str]) -> float:
        rows = self.plants.rows(names, "training")
        return max(rows.value, rows.error, 1.0)


def assess(
    model: Model, plants: Plants, mechanism: Mechanism, cost: Cost, room: Callable[[], Cost]
) -> Measuring[dict[str, Any]]:
    """`cost` is for the training rows, and `room()` is what the held-out rows can still spend."""
    scale = model.header.target.scale
    assert scale
    sides, levels, inputs = yield from _describe(model, plants, cost.share(0.2))
    body, reach, guess = yield from _limits(model, plants, mechanism, cost.share(0.2))

    def tails(examples: Examples) -> list[NDArray[Any]]:
        errors = _errors(model, examples)
        excess = np.maximum(errors - body, 0) / (reach - body)
        layers = np.column_stack([np.where(errors > reach, 0, excess), errors > reach])
        # The histogram takes what the layers leave of a row's length of 1, so it costs nothing.
        bins = residuals.indicators(_residuals(model, examples), guess or body)
        return [layers, bins * np.maximum(1 - excess, 0)[:, None]]

    blocks = [Block(2, 1.0, counts=True), Block(residuals.BINS, 1.0, counts=True)]
    tail, histogram = yield from plants.measure(
        "large errors", tails, blocks, cost.share(0.6), "training", most_nonzero=2
    )

    def losses(examples: Examples) -> list[NDArray[Any]]:
        errors, truth = _errors(model, examples), examples.rows[model.target.name]
        gains = (np.abs(truth - scale.centre) - errors) / (_GAIN_REACH * scale.spread)
        return [2 * np.minimum(errors / body, 1) - 1, np.clip(gains, -1, 1)]

    held_out, gains = yield from plants.measure(
        "quality", losses, [Block(1, 0.4), Block(1, 0.6)], room(), "held_out"
    )
    errors, names = _Errors(plants, body, reach, held_out, tail), plants.names
    far = errors.beyond(names)
    bounded = far.error < _BLIND and far.value < min(3 * far.error, _UNSEEN)
    own, gain = errors.figure(names, bounded), _gain(gains, plants) * (_GAIN_REACH * scale.spread)
    by_plant = {name: errors.figure([name], bounded) for name in names}
    offset = float(differences.spread_of_means(levels, plants)[0]) * differences.REACH
    margin = Z_CLAIM * gain.error
    return own | {
        "measure": "mae",
        "baseline": _baseline(own, gain),
        "beats_baseline": verdict(
            gain.value - margin - _off_centre(sides, plants) * scale.spread, gain.value + margin
        ),
        "large_errors": {
            "above": figure(reach)["value"],
            "share_at_most": figure(min(max(far.value, 0) + Z_95 * far.error, 1))["value"],
            "seen": far.value > Z_CLAIM * far.error,
        },
        "prediction_interval": errors.prediction_interval(histogram, guess),
        "providers": by_plant,
        "new_plant": _at_a_new_plant(
            own,
            list(by_plant.values()),
            offset * scale.spread * (offset > 0.1),
            differences.inputs_differ(inputs, plants),
        ),
    }


def _describe(model: Model, plants: Plants, cost: Cost) -> Measuring[list[Sums]]:
    """Each plant's rows below, at and above the baseline, its mean target and its mean inputs."""

    def vectors(examples: Examples) -> list[NDArray[Any]]:
        truth, reach = model.header.target.truth(examples), differences.REACH
        sides = np.column_stack([truth < 0, truth == 0, truth > 0])
        return [sides, np.clip(truth, -reach, reach) / reach, differences.inputs(model, examples)]

    blocks = [Block(3, 0.35, counts=True), Block(1, 0.35)]
    blocks.append(Block(differences.input_count(model), 0.3))
    return (yield from plants.measure("plants' means", vectors, blocks, cost, "training"))


def _limits(
    model: Model, plants: Plants, mechanism: Mechanism, cost: Cost
) -> Measuring[tuple[float, float, float | None]]:
    """The first limit holds nine errors in ten. The second lies beyond all that can be seen.

    The third value is a guess at the errors' 90th percentile, or None if the noise hides them.
    """
    scale = model.header.target.scale
    assert scale
    edges = np.ldexp(scale.spread, _POWERS)

    def vectors(examples: Examples) -> list[NDArray[Any]]:
        errors = _errors(model, examples)
        bins = np.where(np.isnan(errors), -1, np.searchsorted(edges[:-1], errors))
        return [bins[:, None] == np.arange(len(edges))]

    (sums,) = yield from plants.measure(
        "sizes of the errors", vectors, [Block(len(edges), 1.0, counts=True)], cost, "training"
    )
    filled = significant(*sums.totals(plants.names), mechanism)
    if 2 * total(filled) < plants.rows(plants.names, "training").value or not filled.any():
        return 2 * scale.spread, 8 * scale.spread, None
    at = bin_at(filled, 0.9)
    body, surplus = float(edges[at]), float(total(filled[: at + 1]) - 0.9 * total(filled))
    # Bins of large errors that the noise hides are missing, so the guess leans upwards.
    guess = body * (1.05 - 0.5 * math.sqrt(max(surplus, 0.0) / float(filled[at])))
    return body, max(4 * body, 2 * float(edges[np.flatnonzero(filled)[-1]])), guess


def _residuals(model: Model, examples: Examples) -> Floats:
    def compute() -> Floats:
        return np.asarray(examples.rows[model.target.name] - model.outputs(examples))

    return examples.memo(("residuals", model), compute)


def _errors(model: Model, examples: Examples) -> Floats:
    return np.abs(_residuals(model, examples))


def _gain(sums: Sums, plants: Plants) -> Noisy:
    """The mean of the baseline's error less the model's. It is bounded whatever the tail."""
    (gains,), rows = sums.entries(plants.names), plants.rows(plants.names, "held_out")
    count = max(rows.value, rows.error, 1.0)
    mean = gains.value / count
    return (gains + Noisy(0.0, mean * mean * rows.variance + count * _GAIN_VARIANCE)) * (1 / count)


def _off_centre(sides: Sums, plants: Plants) -> float:
    """At most how many spreads the baseline loses by not being the true median."""
    below, at, above = sides.entries(plants.names)
    rows = max(plants.rows(plants.names, "training").value, 1.0)
    excess = abs(above.value - below.value) - max(at.value, 0.0) + below.error
    imbalance = min(max(excess / rows, 0.0), 1.0)
    return imbalance * imbalance


def _baseline(own: Figure, gain: Noisy) -> Figure:
    if own["value"] is None:
        return figure(None)
    (low, high), doubt = own["interval"], Z_95 * gain.error
    value = max(own["value"] + gain.value, 0.0)
    least = max(value - _hypot(own["value"] - low, doubt), 0.0)
    most = high and value + _hypot(high - own["value"], doubt)
    return figure(value, least, most)


def _at_a_new_plant(
    own: Figure, by_plant: list[Figure], offset: float, other_inputs: bool
) -> Figure | None:
    """None if the plants are alike. `offset` is the spread of the plants' mean targets.

    The model may have learned each plant's level from inputs that merely tell the plants apart, so
    a further plant's level counts as an error. Beyond the inputs seen, no upper end is known.
    """
    uneven = differences.spread_of_figures(by_plant)
    if own["value"] is None or not (offset or other_inputs or uneven > 0.1 * own["value"]):
        return None
    (low, high), count = own["interval"], len(by_plant)
    doubt = differences.prediction_factor(count) * (offset + uneven)
    value = _hypot(own["value"], 0.8 * offset * math.sqrt(1 + 1 / count))
    least = max(low - offset - 2 * uneven, 0.0)
    return figure(value, least, None if other_inputs or high is None else high + doubt)


def _hypot(a: float, b: float) -> float:
    return math.sqrt(a * a + b * b)
