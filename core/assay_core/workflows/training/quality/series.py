"""What the quality report needs for a series.

The held-out examples are the latest ones, or those of other machines, so they need not resemble the
training examples. Neighbours err alike, so the intervals must be wider than for independent rows.
And a forecast has two further baselines: the last value, and the value one season ago.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, total
from assay_core.features.target import positions
from assay_core.features.windows import LAST, SEASONAL
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.cuts import STRETCH, STRETCHES
from assay_core.privacy.pooled import Noisy
from assay_core.privacy.row_counts import RowCount
from assay_core.privacy.steps import Examples, Part
from assay_core.workflows.training.quality.estimates import Z_95, Z_CLAIM, Figure, figure, verdict
from assay_core.workflows.training.quality.sums import Block, Measuring, Plants, Sums

_REACH = 3.0
"""An error, or a gain over a baseline, counts up to this many spreads."""
_VARIANCE = 0.1
"""Of one example's loss or gain, in units of that reach, where examples are independent."""
_SHARES = ((1.0,), (0.25, 0.75), (0.15, 0.6, 0.25))
"""Of one release: the loss, the gain over the last value, and that over the seasonal value."""
_WORSE = 1.2
"""Held-out errors that are surely this many times those in training show a change."""
_STUDENT = {1: 3.18, 2: 2.45, 3: 2.26, 4: 2.18}
"""The 97.5% quantile of Student's t for the stretches of this many plants."""


class SeriesPlants(Plants):
    """The plants of a job on series, whose two parts were counted apart."""

    def __init__(
        self,
        training: Mapping[str, RowCount],
        held_out: Mapping[str, RowCount],
        slots: Mapping[str, int],
        room: Callable[[], Cost],
    ) -> None:
        """The counts are weights. `slots` says how many rows each plant was told to hold out."""
        super().__init__({name: training[name] for name in training if name in held_out}, 0.0)
        self._held_out, self.slots, self._room = held_out, slots, room
        self.parts_differ = False
        """If so, what the report would read off the training part is read off the held-out one."""

    def rows(self, plants: Collection[str], part: Part) -> Noisy:
        counts = self._held_out if part == "held_out" or self.parts_differ else self._counts
        own = (Noisy(counts[name].rows, counts[name].noise * counts[name].noise) for name in plants)
        return sum(own, Noisy(0.0, 0.0))

    def held_out_among(self, training: Noisy) -> Noisy:
        return training

    def measure(
        self,
        name: str,
        vectors: Callable[[Examples], list[NDArray[Any]]],
        blocks: list[Block],
        cost: Cost,
        part: Part,
        most_nonzero: int | None = None,
    ) -> Measuring[list[Sums]]:
        if self.parts_differ and part == "training":
            cost, part = self._room().share(0.2), "held_out"
        return super().measure(name, vectors, blocks, cost, part, most_nonzero)


class Comparison:
    """The model's mean loss and its gains over the baselines, on the held-out examples."""

    def __init__(self, model: Model, plants: SeriesPlants) -> None:
        history = model.header.history
        assert history
        self._model, self._history, self.plants = model, history, plants
        scale = model.header.target.scale
        heights = (pattern.height for pattern in history.patterns)
        self._unit = max([_REACH * scale.spread, *heights]) if scale else 1.0
        self._baselines = {"last_value": LAST} if history.horizon else {}
        self._baselines |= {} if history.season is None else {"seasonal_value": SEASONAL}
        self._means: list[Noisy] = []
        self._shared = [0.0, 0.0]
        """The variance that correlation adds to the mean loss, and to a mean gain."""

    def measure(self, cost: Cost, room: Callable[[], Cost]) -> Measuring[None]:
        """`cost` is for the training part."""
        plants, count = self.plants, 1 + len(self._baselines)
        blocks = [Block(1, share) for share in _SHARES[count - 1]]
        found = yield from plants.measure(
            "errors beside the baselines",
            self._vectors,
            blocks,
            room().share(0.15 * count + 0.1),
            "held_out",
        )
        self._means = [self._mean(sums, "held_out") for sums in found]
        if not self._history.series.in_units:
            yield from self._stretches(room().share(0.45))
        if self._model.labels:  # The labels' shares can differ while the errors do not.
            plants.parts_differ = True
            return
        (sums,) = yield from plants.measure(
            "errors in training", lambda e: self._vectors(e)[:1], [Block(1, 1.0)], cost, "training"
        )
        later, earlier = (
            mean + Noisy(1.0, 0.0) for mean in (self._means[0], self._mean(sums, "training"))
        )
        excess = later + earlier * -_WORSE
        plants.parts_differ = excess.value > excess.error

    def added_to(self, report: dict[str, Any]) -> dict[str, Any]:
        """The report with wider intervals, and with the baselines of a forecast."""
        history = self._history
        later = not history.series.in_units and (
            not history.series.names or bool(history.horizon and history.series.second)
        )
        report = report | {"measured_on": "later rows" if later else "other machines or runs"}
        if not history.series.in_units:
            report["held_out_rows"] = sum(self.plants.slots[name] for name in self.plants.names)
        if history.horizon:
            report |= dict.fromkeys(["last_value", "seasonal_value"])
        if not self._means or not self.plants.names:
            return report
        doubt, numbers = (
            self._z * math.sqrt(self._shared[0]) * self._unit / 2,
            not self._model.labels,
        )
        report = _widened(report, doubt, math.inf if numbers else 1.0)
        own = report.get("accuracy", report)
        if (
            report["beats_baseline"]
            and report["value"] is not None
            and report["baseline"]["value"] is not None
        ):
            clear = abs(report["value"] - report["baseline"]["value"]) > doubt
            report["beats_baseline"] = clear or None
        for name, gain in zip(self._baselines, self._means[1:], strict=True):
            gain = (gain + Noisy(0.0, self._shared[1])) * self._unit
            margin = Z_CLAIM / Z_95 * self._z * gain.error
            shifted = _shifted(own, gain * (1 if numbers else -1), self._z, numbers)
            report[name] = shifted | {"beaten": verdict(gain.value - margin, gain.value + margin)}
        if history.anchored:  # A constant change of zero is the last value.
            last = report["last_value"]
            report["baseline"] = {key: last[key] for key in ("value", "interval")}
            report |= {"beats_baseline": last["beaten"], "baseline_is": "last_value"}
        if history.season is not None:
            report["seasonal_value"]["lag"] = history.lag_name(history.others[history.season])
        return report

    @property
    def _z(self) -> float:
        return _STUDENT.get(len(self.plants.names), Z_95)

    def _vectors(self, examples: Examples) -> list[NDArray[Any]]:
        """Twice the loss less 1, and each gain. All lie between -1 and 1."""
        model, rows = self._model, examples.rows
        outputs, baselines = (
            model.outputs(examples),
            [rows[key] for key in self._baselines.values()],
        )
        if model.labels:
            truth = model.header.target.truth(examples)
            guesses = [outputs.argmax(axis=1), *(positions(b, model.labels) for b in baselines)]
            own, *others = (np.where(truth == -1, np.nan, guess != truth) for guess in guesses)
        else:
            truth = rows[model.target.name]
            own, *others = (np.abs(guess - truth) / self._unit for guess in (outputs, *baselines))
        return [2 * np.minimum(own, 1) - 1, *(np.clip(other - own, -1, 1) for other in others)]

    def _mean(self, sums: Sums, part: Part) -> Noisy:
        plants = self.plants
        (found,), rows = sums.entries(plants.names), plants.rows(plants.names, part)
        count = max(rows.value, rows.error, 1.0)
        mean = min(max(found.value / count, -1.0), 1.0)
        variance = found.variance + mean * mean * rows.variance + count * _VARIANCE
        return Noisy(mean, variance / (count * count))

    def _stretches(self, cost: Cost) -> Measuring[None]:
        """Batch means: how much the sums of whole stretches differ, beyond their noise."""
        means = [mean.value for mean in self._means[:2]]

        def vectors(examples: Examples) -> list[NDArray[Any]]:
            within = examples.rows[STRETCH][:, None] == np.arange(STRETCHES)
            pairs = zip(self._vectors(examples), means, strict=False)
            return [within * np.clip(each - mean, -1, 1)[:, None] for each, mean in pairs]

        plants, blocks = self.plants, [Block(STRETCHES, 1 / len(means))] * len(means)
        found = yield from plants.measure("errors by stretch", vectors, blocks, cost, "held_out")
        rows = plants.rows(plants.names, "held_out")
        count = max(rows.value, rows.error, 1.0)
        for at, sums in enumerate(found):
            cells: Floats = np.array([sums.by_plant[name] for name in plants.names]).T
            offsets = (cells - total(cells) / STRETCHES).ravel()
            seen = float(total(offsets * offsets)) * STRETCHES / (STRETCHES - 1)
            noise = cells.size * sums.sigma * sums.sigma
            # What the noise could hide counts too, by half a standard error.
            hidden = noise / math.sqrt(2 * (cells.size - len(plants.names)))
            self._shared[at] = (max(seen - noise, 0.0) + hidden) / (count * count)


def _widened(report: dict[str, Any], doubt: float, most: float) -> dict[str, Any]:
    """Every figure of the model and its baseline, with `doubt` added in quadrature."""
    widened = dict(report)
    for key in ("baseline", "new_plant", "accuracy", "auc", "rare_labels", "recall", "precision"):
        if isinstance(report.get(key), dict):
            widened[key] = _widened(report[key], doubt, most)
    if plants := report.get("providers"):
        alone = doubt * math.sqrt(len(plants))
        widened["providers"] = {name: _widened(own, alone, most) for name, own in plants.items()}
    if report.get("value") is None or not report.get("interval"):
        return widened
    value, (low, high) = report["value"], report["interval"]
    low = max(value - _hypot(value - low, doubt), 0.0)
    return widened | figure(value, low, high and min(value + _hypot(high - value, doubt), most))


def _shifted(own: Figure, gain: Noisy, z: float, numbers: bool) -> Figure:
    """A baseline's figure, from the model's and the difference between the two."""
    if own["value"] is None:
        return figure(None)
    most = math.inf if numbers else 1.0
    value = min(max(own["value"] + gain.value, 0.0), most)
    low, high = (end and end + value - own["value"] for end in own["interval"])
    # A gain counts only up to a limit, so a baseline's large errors can be larger than seen.
    return _widened(figure(value, low or 0.0, None if numbers else high), z * gain.error, most)


def _hypot(a: float, b: float) -> float:
    return math.sqrt(a * a + b * b)
