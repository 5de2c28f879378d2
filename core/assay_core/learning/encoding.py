"""Turn columns into scaled numbers. Every kind of model starts from here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.data.manifest import Column, ColumnType, Rows
from assay_core.errors import InputError
from assay_core.exact import length
from assay_core.frozen import Frozen
from assay_core.learning.arrays import Singles, channels_first, in_parts, layout
from assay_core.learning.learner import Asking
from assay_core.learning.purse import Purse
from assay_core.learning.scaling import Scale, Span, Values, scales
from assay_core.learning.target import Target, classes, distinct, positions
from assay_core.privacy.steps import Examples
from assay_core.protocol.task import Task

LIMIT = 5.0
"""A scaled number is held within this many spreads of the centre."""
_MOST_INDICATORS = 512


class Encoding(Frozen):
    features: tuple[Column, ...]
    scales: dict[str, tuple[Scale, ...]]
    """One for a number, and one a channel for an array."""
    categories: dict[str, tuple[str, ...]]
    """Those that have an indicator. Any other category, like a missing one, gives all zeros."""

    def of(self, kind: ColumnType) -> list[Column]:
        return [column for column in self.features if column.type == kind]

    @property
    def width(self) -> int:
        """The number of columns in `table`."""
        return len(self.of("number")) + sum(map(len, self.categories.values()))

    def table(self, rows: Rows) -> Singles:
        """The scaled numbers, 0 where missing, and then an indicator for each category."""
        table = np.zeros((len(rows[self.features[0].name]), self.width), np.float32)
        numbers = self.of("number")
        for at, column in enumerate(numbers):
            table[:, at] = _scaled(rows[column.name], self.scales[column.name][0])
        start = len(numbers)
        for column in self.of("category"):
            found = positions(rows[column.name], self.categories[column.name])
            known = np.flatnonzero(found >= 0)
            table[known, start + found[known]] = 1
            start += len(self.categories[column.name])
        return table

    def array(self, values: NDArray[Any], column: Column) -> Singles:
        """Scaled, as (rows, channels, height, width) or (rows, channels, time)."""
        planes = channels_first(values, column.shape)
        scaled = np.empty(planes.shape, np.float32)
        for at, scale in enumerate(self.scales[column.name]):
            scaled[:, at] = _scaled(planes[:, at], scale)
        return scaled

    def texts(self, rows: Rows) -> list[str]:
        """Each row's text columns, as one text."""
        columns = [rows[column.name].tolist() for column in self.of("text")]
        return ["\n".join(filter(None, parts)) for parts in zip(*columns, strict=True)]


def survey(task: Task, purse: Purse) -> Asking[tuple[Encoding, Target]]:
    """Learn the labels, the categories and the scales."""
    target = None
    if task.target.type == "category":
        target = yield from classes(task.target, purse)
    categories = yield from _categories(task.features, purse)

    readers: list[Values] = []
    ranges: list[Span | None] = []
    measured = [c for c in (*task.features, task.target) if c.type in ("number", "array")]
    for column in measured:
        if column.type == "number":
            readers.append(partial(_number, column))
            ranges.append(column.range)
        else:
            count = 2 * layout(column.shape)[0]
            readers += [partial(_summary, column, at) for at in range(count)]
            ranges += [None] * count
    seen = yield from scales(readers, ranges, purse)
    if not target and not seen[-1]:
        raise InputError(
            "too_few_rows",
            f"Too few rows hold {task.target.name!r} to find its size through the noise. Raise "
            "epsilon, or ask where there is more data.",
        )
    found = (scale or Scale(centre=0, spread=1) for scale in seen)
    by_name = {
        column.name: (next(found),)
        if column.type == "number"
        else tuple(_channel(next(found), next(found)) for _ in range(layout(column.shape)[0]))
        for column in measured
    }
    target = target or Target(column=task.target, scale=by_name.pop(task.target.name)[0])
    return Encoding(features=task.features, scales=by_name, categories=categories), target


def _categories(features: Sequence[Column], purse: Purse) -> Asking[dict[str, tuple[str, ...]]]:
    found = {c.name: list(c.categories) for c in features if c.type == "category"}
    unknown = [name for name, declared in found.items() if not declared]

    def measure(examples: Examples) -> list[list[str]]:
        keys = cache(lambda *row: [f"{at}:{value}" for at, value in enumerate(row) if value])
        return list(map(keys, *(examples.rows[name].tolist() for name in unknown)))

    if unknown:
        most = 0.03 + 0.22 * len(unknown) / len(features)
        pooled = yield purse.keys("categories", measure, len(unknown), rarest=0.01, most=most)
        names = {str(at): name for at, name in enumerate(unknown)}
        for key in list(pooled.keys)[:_MOST_INDICATORS]:
            at, _, value = key.partition(":")
            if at in names:
                found[names[at]].append(value)
    return {name: distinct(values) for name, values in found.items()}


def _number(column: Column, examples: Examples) -> NDArray[Any]:
    return examples.rows[column.name]


def _summary(column: Column, at: int, examples: Examples) -> NDArray[Any]:
    """Each row's mean (even `at`) or deviation (odd `at`) in one channel."""

    channels, size = layout(column.shape)[0], math.prod(column.shape)

    def summaries(part: NDArray[Any]) -> NDArray[Any]:
        length = size // channels
        values = channels_first(part, column.shape).astype(np.float64).reshape(-1, length)
        unknown = np.flatnonzero(~np.isfinite(values))
        count = length - np.bincount(unknown // length, minlength=len(values))
        with np.errstate(all="ignore"):
            values.flat[unknown] = 0
            values -= (means := values.sum(axis=1) / count)[:, None]
            values.flat[unknown] = 0
            deviations = np.sqrt(np.vecdot(values, values) / count)
        return np.column_stack([means, deviations]).reshape(len(part), 2 * channels)

    compute = partial(in_parts, summaries, examples.rows[column.name], size)
    return examples.memo(("summaries", column), compute)[:, at]


def _channel(means: Scale, deviations: Scale) -> Scale:
    """The variance of a channel is that within rows plus that between them."""
    spread = length(np.array([means.spread, deviations.centre, deviations.spread]))
    return Scale(centre=means.centre, spread=spread)


def _scaled(values: NDArray[Any], scale: Scale) -> NDArray[Any]:
    exact = values.astype(np.result_type(values.dtype, np.float32))
    with np.errstate(over="ignore"):
        exact -= scale.centre
        exact /= scale.spread
    np.clip(exact, -LIMIT, LIMIT, out=exact)
    if values.dtype.kind == "f":
        exact[np.isnan(exact)] = 0
    return exact
