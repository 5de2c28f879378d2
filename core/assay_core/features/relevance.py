"""Which of a table's columns, and which pairs of them, bear on the target.

Noise grows with the number of features that share a row's length. So two releases screen simple
terms, first straight lines and then curves and products, and the model's features are drawn where
those found something. Every column keeps a chance, since screening misses weak effects.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, length, logarithm, total
from assay_core.features.arrays import Float32Array, in_parts
from assay_core.features.encoding import Encoding
from assay_core.features.skew import unskewed
from assay_core.features.target import Target
from assay_core.features.whitening import uniforms, whiten
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples, Outer, Purpose

Places = NDArray[np.intp]

_LEAST_SIGNAL = 300.0
_LEAST_COLUMNS = 5
"""With less signal the screening finds too little, and with fewer columns it saves too little."""
_MOST_LINES = 20_000
"""Inputs times labels."""
_MOST_SCREENED = 40
"""The inputs whose curves and products are screened: those with the clearest straight lines."""
_CURVE_WEIGHTS = np.array([0.5, 0.35, 0.25])
_PAIR_WEIGHT = 0.25
_HALF_PAIRED = 0.1
"""Where the pairs' correlations add up to this, half of all draws are those pairs."""


@dataclass(frozen=True)
class Layout:
    """A table's inputs: its numbers, and then an indicator for each category of each column."""

    numbers: int
    owners: Places
    """The column that each input belongs to."""

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        counts = [len(encoding.categories[column.name]) for column in encoding.of("category")]
        numbers = encoding.width - sum(counts)
        return cls(numbers, np.repeat(np.arange(numbers + len(counts)), [1] * numbers + counts))

    @property
    def is_number(self) -> NDArray[np.bool_]:
        return self.owners < self.numbers

    @property
    def shares(self) -> Floats:
        """1 for a number. For an indicator, its share of the rows if all are equally common."""
        return 1 / np.bincount(self.owners)[self.owners]

    def by_column(self, values: Floats, inputs: Any = slice(None)) -> Floats:
        """For each input, the sum of those `values` whose `inputs` belong to its column."""
        sums = np.bincount(self.owners[inputs], values, len(self.owners))
        return np.asarray(sums[self.owners], np.float64)


@dataclass(frozen=True)
class Relevance:
    """What the releases showed about a table's inputs."""

    layout: Layout
    centre: Floats
    mixing: Floats
    """Whitens the centred numbers, and leaves the indicators."""
    weights: Floats
    """How much each input's column matters. Over the columns they add up to 1."""
    curves: Floats
    """How much it matters by itself, beyond a straight line."""
    pairs: Places
    """(2, pairs): inputs whose product bears on the target."""
    strengths: Floats
    """Each pair's correlation with the target."""

    def singles(self, count: int, numbers_only: bool = False) -> Places:
        """`count` inputs, each as often as its curve matters."""
        chances = self.curves * (self.layout.is_number if numbers_only else self.layout.shares)
        return _drawn(chances, _evenly(count))

    def triples(self, count: int) -> Places:
        """(3, count) inputs, by their weights. The first two are often a pair that was found."""
        drawn = _drawn(self.weights * self.layout.shares, uniforms(7, count)[:3])
        found = float(total(self.strengths))
        if paired := int(count * found / (found + _HALF_PAIRED)):
            drawn[:2, :paired] = self.pairs[:, _drawn(self.strengths, _evenly(paired))]
        return drawn


def signal(target: Target, allocator: BudgetAllocator) -> float:
    """The rows over the noise in their sum. Rows of a label that nearly all have teach little."""
    shares = np.array(target.shares)
    return (1 - float(total(shares * shares))) / allocator.noise(1, allocator.left)


def survey_table(
    encoding: Encoding, target: Target, allocator: BudgetAllocator
) -> Asking[Relevance]:
    """Whiten the numbers, and screen the inputs where the rows can pay for it."""
    layout, width = Layout.of(encoding), encoding.width
    numbers, columns = layout.numbers, int(layout.owners[-1]) + 1
    centre, mixing = layout.shares, np.eye(width)

    def table(examples: Examples) -> Any:
        return examples.memo(("unskewed", key), lambda: unskewed(encoding, examples.rows))

    def scaled(examples: Examples) -> Any:
        return table(examples)[:, :numbers]

    key = encoding.digest()
    if numbers:
        reach = 1.3 * math.sqrt(numbers)
        whitening, _ = yield from whiten(
            "table", scaled, numbers, reach, allocator, most=0.04, floor=0.01, usual=0.4
        )
        centre[:numbers] = whitening.mean
        mixing[:numbers, :numbers] = whitening.matrix() * math.sqrt(numbers)
    even = np.full(width, 1 / columns)
    found = Relevance(layout, centre, mixing, even, even, np.zeros((2, 0), np.intp), np.zeros(0))
    if (
        allocator.mechanism != "gaussian"
        or encoding.of("text")
        or encoding.of("array")
        or columns < _LEAST_COLUMNS
        or width * target.outputs > _MOST_LINES
        or signal(target, allocator) < _LEAST_SIGNAL
    ):
        return found
    return (yield from _Screening(found, table, target, allocator).run())


@dataclass(frozen=True)
class _Screening:
    """The two releases. Each holds the products of some terms with the target."""

    known: Relevance
    table: Callable[[Examples], Float32Array]
    target: Target
    allocator: BudgetAllocator

    def run(self) -> Asking[Relevance]:
        layout, outputs = self.known.layout, self.target.outputs
        slopes, noise = yield from self._lines()
        doubt = outputs * noise * noise
        lines = np.maximum(total(slopes * slopes) - doubt, 0)
        # For a number, the second release is of what the lines leave unexplained.
        slopes = 1.35 * slopes * lines / (lines + doubt) * bool(self.target.scale)
        left = max(1 - 1.8 * float(total(lines)), 0.1) if self.target.scale else 1.0
        promise = np.sqrt(np.sqrt((lines + doubt) / (total(lines) / len(lines) + doubt))) + 0.5
        inputs, evidence = yield from self._terms(promise, slopes, 0.6 * math.sqrt(left))

        first, second = inputs
        pair = first != second
        bends = layout.by_column(evidence * ~pair, first)
        joint = layout.by_column(evidence * pair, first) + layout.by_column(evidence * pair, second)
        weights = np.sqrt(0.3 * (layout.by_column(lines) + doubt) / left + bends + joint)
        weights /= total(weights * layout.shares)
        return replace(
            self.known,
            weights=weights,
            curves=weights + 10 * np.sqrt(bends),
            pairs=inputs[:, pair],
            strengths=np.sqrt(evidence[pair]),
        )

    def _lines(self) -> Asking[tuple[Floats, float]]:
        """(outputs, inputs): the mean of each input times the target, and the noise in it."""

        def measure(examples: Examples) -> list[Outer]:
            truth = _cut(self._truth(examples), 1.0 if self.target.scale else 0.5)
            return [Outer(self._inputs(examples), truth)]

        width, outputs = len(self.known.centre), self.target.outputs
        pooled = yield self.allocator.sum(
            "straight lines",
            measure,
            width * outputs,
            math.sqrt(width),
            error=0.01,
            most=0.03,
            purpose=Purpose.INITIAL_WEIGHTS,
        )
        return pooled.total.reshape(outputs, -1) / pooled.rows, pooled.sigma / pooled.rows

    def _terms(
        self, promise: Floats, slopes: Floats, usual: float
    ) -> Asking[tuple[Places, Floats]]:
        """(2, terms) inputs, the same twice for a curve, and each term's squared correlation."""
        layout, outputs = self.known.layout, self.target.outputs
        best = np.argsort(-promise, kind="stable")[:_MOST_SCREENED]
        pairs = best[np.array(np.triu_indices(len(best), 1))]
        first, second = pairs = pairs[:, layout.owners[pairs[0]] != layout.owners[pairs[1]]]
        curved = best[best < layout.numbers]
        weights = np.concatenate(
            [
                _PAIR_WEIGHT * promise[first] * promise[second] / 1.5,
                (_CURVE_WEIGHTS[:, None] * promise[curved]).ravel(),
            ]
        )
        weights /= length(weights)
        width, factors = len(promise), weights.astype(np.float32)

        def terms(both: Float32Array) -> Float32Array:
            soft = both[:, :width] / np.sqrt(0.73 + both[:, :width] ** 2 / 8.2)
            found: list[Any] = [soft[:, first] * soft[:, second], *_curves(both[:, width + curved])]
            return np.asarray(np.hstack(found) * factors)

        def measure(examples: Examples) -> list[Outer]:
            inputs = self._inputs(examples)
            residuals = self._truth(examples) - inputs @ slopes.T.astype(np.float32)
            both = np.hstack([inputs, self._centred(examples)])
            return [Outer(in_parts(terms, both, len(weights)), _cut(residuals, usual))]

        pooled = yield self.allocator.sum(
            "curves and products",
            measure,
            len(weights) * outputs,
            1.0,
            error=0.015 / math.sqrt(len(weights)),
            most=0.1,
            purpose=Purpose.INITIAL_WEIGHTS,
        )
        means, noise = pooled.total.reshape(outputs, -1) / pooled.rows, pooled.sigma / pooled.rows
        # Among more terms, more stand out by chance.
        deviations = float(logarithm([len(weights)])[0]) / 2
        chance = (outputs + deviations * math.sqrt(2 * outputs)) * noise * noise
        evidence = np.maximum(total(means * means) - chance, 0) / (weights * weights)
        return np.hstack([pairs, np.tile(curved, (2, len(_CURVE_WEIGHTS)))]), evidence

    def _centred(self, examples: Examples) -> Float32Array:
        return self.table(examples) - self.known.centre.astype(np.float32)

    def _inputs(self, examples: Examples) -> Float32Array:
        """Each with a variance of about 1."""
        gains = np.sqrt(np.minimum(1 / self.known.layout.shares, 8))
        return self._centred(examples) @ (self.known.mixing * gains).astype(np.float32)

    def _truth(self, examples: Examples) -> Float32Array:
        """(rows, outputs), centred. NaN without a target, so that the row counts as zero."""
        truth, target = self.target.truth(examples)[:, None], self.target
        if target.scale:
            return np.asarray(np.clip(truth, -3, 3), np.float32)
        centred = (truth == np.arange(target.outputs)) - np.array(target.shares)
        return np.where(truth < 0, np.nan, centred).astype(np.float32)


def _cut(vectors: Float32Array, most: float) -> Float32Array:
    """In units of `most`, and at most 1 long."""
    return np.asarray(vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), most)[:, None])


def _curves(numbers: Float32Array) -> list[Float32Array]:
    """Softened polynomials of degree 2 to 4. They are orthonormal for normal numbers."""
    soft = numbers / np.sqrt(1 + numbers * numbers / 6)
    square = soft * soft
    return [
        1.30 * square - 0.92,
        1.67 * square * soft - 2.31 * numbers,
        (1.33 * square - 3.32) * square + 0.89,
    ]


def _evenly(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def _drawn(chances: Floats, places: Floats) -> Places:
    """The index at each place in [0, 1), where each index takes up its share of `chances`."""
    running = np.cumsum(chances)
    return np.asarray(np.searchsorted(running, places * running[-1], side="right"))
