"""One column for a task, from the forms in which several data sets declare it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from assay_core.base.errors import InputError
from assay_core.data.manifest import MAX_CLASSES, Column
from assay_core.data.matching import rescaling, unit_of
from assay_core.data.names import fold, label_key, label_text, role_by_name


def merged(versions: Mapping[str, Column], as_labels: bool = False) -> Column:
    """The form that most data sets have. A range or categories count only if all declare them."""
    columns = list(versions.values())
    types = Counter(column.type for column in columns)
    forms = Counter((column.type, unit_of(column), column.shape) for column in columns)
    names = Counter(column.name for column in columns)

    def rank(own: Column) -> tuple[object, ...]:
        form = own.type, unit_of(own), own.shape
        usable = not as_labels or own.type in ("number", "category")
        by_type = not usable, -types[own.type], own.type
        return *by_type, -forms[form], not form[1], -names[own.name], own.name, str(form)

    usual = min(columns, key=rank)
    aliases = {name for own in columns for name in (own.name, *own.aliases)}
    categories = _labels(label for own in columns for label in own.categories)
    declared = all(own.categories for own in columns) and len(categories) <= MAX_CLASSES
    return Column(
        name=usual.name,
        type=usual.type,
        unit=unit_of(usual) if usual.type in ("number", "array") else None,
        shape=usual.shape,
        aliases=tuple(sorted(name for name in aliases if fold(name) != fold(usual.name))),
        missing=tuple(sorted(set.intersection(*(set(own.missing) for own in columns)))),
        categories=categories if declared else (),
        range=_range(columns, usual),
        timezone=_zone(columns) if usual.type == "time" else None,
    )


def as_input(column: Column, versions: Mapping[str, Column], named: bool) -> Column:
    """The form in which a merged column is a model's input."""
    owns = versions.values()
    if column.type == "category" and not column.categories:
        if any(own.type == "text" for own in owns):
            # A small plant's few short texts look like categories, and can be read as texts.
            return column.model_copy(update={"type": "text"})
        if named and all(own.role == "time" == role_by_name(own.name) for own in owns):
            raise InputError(
                "bad_feature",
                f"{column.name!r} is stored as labels, and no later time would match one. Name "
                "the column of dates, or have the owners add their files again with the type time.",
            )
    return column


def _zone(columns: list[Column]) -> str | None:
    zones = Counter(own.timezone for own in columns if own.type == "time")
    return min(zones, key=lambda zone: (-zones[zone], zone or ""))


def _range(columns: list[Column], usual: Column) -> tuple[float, float] | None:
    ends = []
    for own in columns:
        try:
            scale, offset = rescaling(own, usual)
        except InputError:
            continue
        if own.range is None:
            return None
        ends += [end * scale + offset for end in own.range]
    return (min(ends), max(ends)) if min(ends) < max(ends) < float("inf") else None


def _labels(texts: Iterable[str]) -> tuple[str, ...]:
    spelt = {label_key(text): label_text(text) for text in sorted(texts, reverse=True)}
    return tuple(spelt[key] for key in sorted(spelt))


def with_labels(target: Column, labels: Sequence[str]) -> Column:
    """The target as a category of these labels, spelt as the owners declare them."""
    if target.type not in ("number", "category"):
        raise InputError(
            "bad_target",
            f"{target.name!r} has the type {target.type}. Ask for a number or a category.",
        )
    if not labels:
        return target
    declared = {label_key(label): label for label in target.categories}
    named = tuple(declared.get(label_key(label), label) for label in _labels(labels))
    if not 2 <= len(named) <= MAX_CLASSES or not all(0 < len(label) <= 200 for label in named):
        raise InputError(
            "bad_labels",
            f"Name 2 to {MAX_CLASSES:,} different labels, each of 1 to 200 characters, or none.",
        )
    _check_possible(target, named)
    return target.model_copy(update={"type": "category", "categories": named, "range": None})


def _check_possible(target: Column, labels: Sequence[str]) -> None:
    """Refuse labels that the manifests show no row to have. Finding that out would cost ε."""
    if target.type != "number":
        return
    for label in labels:
        try:
            value = float(label)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                "bad_labels",
                f"{target.name!r} holds numbers, so no row has the label {label!r}. Name numbers "
                "that the column holds, or name no labels and predict the number itself.",
            )
