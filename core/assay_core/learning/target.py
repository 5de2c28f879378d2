"""What a model predicts: the labels and their shares, or the centre and spread of a number."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.data.conforming import label_key
from assay_core.data.manifest import MAX_CLASSES, Column
from assay_core.errors import InputError
from assay_core.exact import total
from assay_core.frozen import Frozen
from assay_core.learning.learner import Asking
from assay_core.learning.purse import Purse
from assay_core.learning.scaling import Scale, indicators
from assay_core.privacy.steps import Examples, Outer

LONGEST_NAME = 200


class Target(Frozen):
    column: Column
    """Its categories are the labels."""
    shares: tuple[float, ...] = ()
    """Each label's noisy share of the rows."""
    scale: Scale | None = None
    """For a number. A model's score is in these units."""

    @property
    def outputs(self) -> int:
        return len(self.column.categories) or 1

    def truth(self, examples: Examples) -> NDArray[Any]:
        """Each row's scaled number, or NaN; or its label's index, -1 if missing, -2 if unknown."""
        values, scale = examples.rows[self.column.name], self.scale
        if scale:
            return (values - scale.centre) / scale.spread
        return examples.memo(self.column, lambda: positions(values, self.column.categories))


def positions(values: NDArray[Any], categories: Sequence[str]) -> NDArray[np.intp]:
    """Each value's index among `categories`: -1 where it is missing, and -2 where it is none."""
    index = {label_key(name): at for at, name in enumerate(categories)}
    listed = values.tolist()
    seen = {value: -1 if value is None else index.get(label_key(value), -2) for value in {*listed}}
    return np.fromiter(map(seen.__getitem__, listed), np.intp, len(listed))


def distinct(spellings: Iterable[str]) -> tuple[str, ...]:
    """The first spelling of each category."""
    first: dict[str, str] = {}
    for spelling in spellings:
        if 0 < len(spelling) <= LONGEST_NAME:
            first.setdefault(label_key(spelling), spelling)
    return tuple(first.values())[:MAX_CLASSES]


def classes(column: Column, purse: Purse) -> Asking[Target]:
    """The declared labels, or else those that enough rows hold, with their shares."""
    labels = distinct(column.categories)
    if labels:
        shares, _ = yield from _shares(column, labels, purse)
    else:
        labels = yield from _discover(column, (), purse, rarest=0.1, most=0.15)
        shares, missed = yield from _shares(column, labels, purse)
        if missed or len(labels) < 2:
            rarest = min(missed / 2, 0.015) if missed else 0.005
            labels = yield from _discover(column, labels, purse, rarest=rarest, most=0.22)
            if len(labels) < 2:
                raise InputError(
                    "too_few_labels",
                    f"Fewer than two labels of {column.name!r} stand in enough rows to be "
                    "released. Name the labels in the request, which costs no privacy, or "
                    "raise epsilon.",
                )
            if len(labels) > len(shares):
                shares, _ = yield from _shares(column, labels, purse)
    return Target(column=column.model_copy(update={"categories": labels}), shares=shares)


def _discover(
    column: Column, known: tuple[str, ...], purse: Purse, *, rarest: float, most: float
) -> Asking[tuple[str, ...]]:
    def measure(examples: Examples) -> list[list[str]]:
        values = examples.rows[column.name]
        news = positions(values, known) == -2
        return [[value] if new else [] for value, new in zip(values, news, strict=True)]

    pooled = yield purse.keys("labels", measure, 1, rarest=rarest, most=most)
    return tuple(sorted(distinct([*known, *pooled.keys])))


def _shares(
    column: Column, labels: tuple[str, ...], purse: Purse
) -> Asking[tuple[tuple[float, ...], float]]:
    """Each label's share, and that of all other labels if it is clear of the noise."""
    size = len(labels) + 1

    def measure(examples: Examples) -> list[Outer]:
        found = positions(examples.rows[column.name], labels)
        return [indicators([np.where(found == -2, len(labels), found)], size)]

    error = min(0.005, 0.1 / size)
    pooled = yield purse.sum("label counts", measure, size, 1.0, error=error, most=0.015)
    counts, others = np.maximum(pooled.total[:-1], pooled.sigma), float(pooled.total[-1])
    missed = others / pooled.rows if others > max(2.5 * pooled.sigma, 0.01 * pooled.rows) else 0.0
    return tuple((counts / total(counts)).tolist()), missed
