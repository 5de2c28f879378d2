"""Which of a data set's columns is the one that somebody else names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.data.names import fold, name_key, split_unit, stem_key
from assay_core.data.units import conversion
from assay_core.data.zones import standard_offset

UNCHANGED = (1.0, 0.0)
_READABLE_AS = {("number", "category"), ("category", "text")}


class Index:
    """Columns by name, for many look-ups. A spelling that fits two columns finds neither."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self._columns: dict[tuple[int, str], Column | None] = {}
        for column in columns:
            for key in set(_keys(column.name, column.aliases)):
                self._columns[key] = None if key in self._columns else column

    def find(self, name: str, aliases: Iterable[str] = ()) -> Column | None:
        hits = (self._columns.get(key) for key in _keys(name, aliases))
        return next((column for column in hits if column is not None), None)

    def counterpart(self, wanted: Column) -> Column:
        own = self.find(wanted.name, wanted.aliases)
        if own is None:
            raise InputError("missing_column", f"There is no column {wanted.name!r}.")
        if own.role == "private":
            raise InputError("private_column", f"The column {own.name!r} is private.")
        if own.type != wanted.type and (own.type, wanted.type) not in _READABLE_AS:
            raise InputError(
                "other_type", f"The column {own.name!r} has the type {own.type}, not {wanted.type}."
            )
        if own.shape != wanted.shape:
            raise InputError(
                "other_shape",
                f"The column {own.name!r} has the shape {own.shape}, not {wanted.shape}.",
            )
        rescaling(own, wanted)
        return own


def _keys(name: str, aliases: Iterable[str]) -> Iterator[tuple[int, str]]:
    """From the strictest spelling to the loosest."""
    yield 0, fold(name)
    names = (name, *aliases)
    yield from ((1, name_key(each)) for each in names)
    yield from ((2, stem_key(each)) for each in names)


def find(columns: Iterable[Column], name: str) -> Column | None:
    """The column of this name or alias, whatever its letter case, spaces or unit suffix."""
    return Index(columns).find(name)


def counterpart(columns: Iterable[Column], wanted: Column) -> Column:
    """The column that can stand for `wanted`. Otherwise an InputError says why there is none."""
    columns = tuple(columns)
    same = [column for column in columns if column.name == wanted.name]
    return Index(same or columns).counterpart(wanted)


def unit_of(column: Column) -> str | None:
    return column.unit or split_unit(column.name)[1]


def rescaling(own: Column, wanted: Column) -> tuple[float, float]:
    """The scale and offset that give `own`'s values in the unit of `wanted`."""
    if wanted.type == "time":
        # A plant in another zone keeps its own hours, so that its night shift stays at night.
        return 1.0, standard_offset(own.timezone) - standard_offset(wanted.timezone)
    source, goal = unit_of(own), unit_of(wanted)
    if source == goal or own.type in ("category", "text"):
        return UNCHANGED
    if source and goal:
        if (found := conversion(source, goal)) is None:
            raise InputError(
                "other_unit",
                f"The column {own.name!r} is in {source}, which cannot be converted to {goal}.",
            )
        return found
    # `torque_nm` states the unit of `Torque [Nm]`, only without the brackets.
    stated, bare = (own, wanted) if source else (wanted, own)
    spelt = name_key(f"{split_unit(stated.name)[0]} {source or goal}")
    if spelt == name_key(bare.name):
        return UNCHANGED
    raise InputError(
        "other_unit",
        f"The column {own.name!r} is in {source or 'no stated unit'}, and is wanted in "
        f"{goal or 'no stated unit'}. State the unit on both sides, or on neither.",
    )


def near(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names that `name` may have been meant for."""
    spellings = {stem_key(each): each for each in sorted(known)}
    if close := get_close_matches(stem_key(name), spellings, n=3):
        return f"Did you mean {' or '.join(repr(spellings[key]) for key in close)}?"
    shown = ", ".join(map(repr, list(spellings.values())[:12])) or "none"
    return f"The columns are: {shown}{', …' if len(spellings) > 12 else ''}."
