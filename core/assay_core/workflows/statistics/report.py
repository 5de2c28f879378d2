"""What a statistics job makes: figures with their intervals, stored as canonical JSON."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from assay_core.base.errors import InputError, describe
from assay_core.base.frozen import Frozen, canonical
from assay_core.data.manifest import Column


class Figure(Frozen):
    """A value with its 95% interval. The value is None where it could not be measured."""

    value: float | None = None
    interval: tuple[float, float] | None = None
    """A count that cannot be told from zero has no value, but still has an interval."""


class Bin(Frozen):
    """The values from `low` up to, but not including, `high`. None is an open end."""

    low: float | None
    high: float | None
    count: Figure
    share: Figure


class Category(Frozen):
    """The rows that hold one category."""

    name: str | None
    """None stands for all categories that are not named."""
    count: Figure
    share: Figure


class Summary(Frozen):
    """The figures of all rows, or of one group. Those that do not suit the column are None."""

    count: Figure
    """The rows that have a value. Shares, means and quantiles are of these rows."""
    missing: Figure
    mean: Figure | None = None
    clipped_mean: Figure | None = None
    """The mean after each value is moved into `Statistics.clip`."""
    quantiles: dict[str, Figure] | None = None
    histogram: tuple[Bin, ...] | None = None
    rate: Figure | None = None
    """For a flag, the share of `Statistics.rate_of`."""
    categories: tuple[Category, ...] | None = None


class Statistics(Frozen):
    """The answer to a request for statistics."""

    column: str
    unit: str | None = None
    by: str | None = None
    overall: Summary
    groups: dict[str, Summary] = Field(default_factory=dict)
    """The groups that stand out of the noise."""
    in_other_groups: Figure | None = None
    without_group: Figure | None = None
    """The rows with a value whose group is not named, and those that lack a group."""
    clip: tuple[float, float] | None = None
    rate_of: str | None = None
    false_alarm_rate: float
    """The most chance that the answer names a group, or a category, that no row holds."""
    plants: tuple[str, ...] = ()
    """Whose rows the figures describe."""
    notes: tuple[str, ...] = ()
    """Sentences that say why a figure could not be measured, or what it rests on."""


class StatisticsFile(Frozen):
    """The artifact that a statistics job's block commits to."""

    format: Literal[1]
    target: Column
    features: tuple[Column, ...]
    statistics: Statistics
    about: dict[str, Any]

    def described(self, about: dict[str, Any]) -> Self:
        return self.model_copy(update={"about": about})

    def to_bytes(self) -> bytes:
        return canonical(self.model_dump(mode="json", exclude_defaults=True))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            raise InputError(
                "model_damaged", f"This is no file of statistics: {describe(error)}."
            ) from None
