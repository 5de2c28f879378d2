"""What an owner declares about a data set. It is public, and the only thing that is free."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from numpy.typing import NDArray
from pydantic import Field, StringConstraints

from assay_core.frozen import Frozen

MAX_COLUMNS = 2_000
MAX_CLASSES = 1_000

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]
ColumnType = Literal["number", "category", "text", "array"]
Role = Literal["feature", "outcome", "id", "time", "private"]

Rows = dict[str, NDArray[Any]]
"""Columns of equal length, by name, in the form that their `Column` gives.

A number is float64, and NaN where it is missing. A category or a text is an object array of `str`,
and None where it is missing. An array column has the shape (rows, *Column.shape).
"""


class Column(Frozen):
    name: Name
    type: ColumnType
    role: Role = "feature"
    unit: Name | None = None
    aliases: tuple[Name, ...] = ()
    missing: tuple[str, ...] = ()
    """Marks that stand for a missing value."""
    categories: tuple[Name, ...] = Field((), max_length=MAX_CLASSES)
    range: tuple[float, float] | None = None
    shape: tuple[int, ...] = ()


class Manifest(Frozen):
    name: Name
    title: str = Field("", max_length=200)
    description: str = Field("", max_length=4_000)
    site: tuple[float, float] | None = None
    """Latitude and longitude, in degrees."""
    privacy_unit: Name | None = None
    """The column whose values are protected as wholes, such as a machine. By default, the row."""
    columns: tuple[Column, ...] = Field(max_length=MAX_COLUMNS)
