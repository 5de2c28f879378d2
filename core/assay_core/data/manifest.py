"""What an owner declares about a data set. It is public, and the only thing that is free."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, Self

from numpy.typing import NDArray
from pydantic import Field, StringConstraints, ValidationError, model_validator

from assay_core.base.errors import InputError, describe
from assay_core.base.frozen import Frozen
from assay_core.data.names import fold

MAX_COLUMNS = 2_000
MAX_CLASSES = 1_000
MAX_ARRAY_VALUES = 2**20
"""The most values in one row of an array column."""

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]
ColumnType = Literal["number", "category", "text", "array"]
Role = Literal["feature", "outcome", "id", "time", "private"]

Rows = dict[str, NDArray[Any]]
"""Columns of equal length, by name, in the form that their `Column` gives.

A number is float64, and NaN where it is missing. A category or a text is an object array of `str`,
and None where it is missing. An array column has the shape (rows, *Column.shape).
"""


class Column(Frozen):
    """One column, as its owner declares it."""

    name: Name
    type: ColumnType
    role: Role = "feature"
    unit: Name | None = None
    aliases: tuple[Name, ...] = ()
    missing: tuple[str, ...] = ()
    """Values that stand for a missing value."""
    categories: tuple[Name, ...] = Field((), max_length=MAX_CLASSES)
    range: tuple[float, float] | None = None
    shape: tuple[int, ...] = Field((), max_length=4)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("a range is [lowest, highest]")
        if (self.type == "array") != bool(self.shape):
            raise ValueError("an array has a shape, and no other type has one")
        if min(self.shape, default=1) < 1 or math.prod(self.shape) > MAX_ARRAY_VALUES:
            raise ValueError(f"an array has 1 to {MAX_ARRAY_VALUES:,} values")
        return self


class Manifest(Frozen):
    """A data set's public description."""

    name: Name
    title: str = Field("", max_length=200)
    description: str = Field("", max_length=4_000)
    site: tuple[float, float] | None = None
    """Latitude and longitude, in degrees."""
    privacy_unit: Name | None = None
    """The column whose values are protected as wholes, such as a machine. By default, the row."""
    profile: bool = False
    """Whether to publish a noisy profile of the texts, by which searches find them."""
    columns: tuple[Column, ...] = Field(max_length=MAX_COLUMNS)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.site and not (abs(self.site[0]) <= 90 and abs(self.site[1]) <= 180):
            raise ValueError("a site is [latitude, longitude], in degrees")
        names: set[str] = set()
        for column in self.columns:
            own = {fold(name) for name in (column.name, *column.aliases)}
            if taken := own & names:
                raise ValueError(f"two columns have the name or alias {min(taken)!r}")
            names |= own
        flat = [column.name for column in self.columns if column.type != "array"]
        if self.privacy_unit is not None and self.privacy_unit not in flat:
            raise ValueError("privacy_unit must be the exact name of a column that is no array")
        return self


def checked_manifest(source: object, fields: object) -> Manifest:
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise InputError("bad_manifest", f"{source}: {describe(error)}.") from None
