"""A first manifest for a table: names, types, roles and units, and no value from its rows.

Names count for more than values, because similar plants share their names.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from assay_core.base.errors import InputError
from assay_core.data.conforming import spellings
from assay_core.data.headers import DATE
from assay_core.data.leakage import leaking_columns
from assay_core.data.manifest import (
    MAX_CLASSES,
    Column,
    ColumnType,
    Manifest,
    Role,
    checked_manifest,
)
from assay_core.data.names import fold, is_common_unit, label_key, role_by_name, split_unit, words
from assay_core.data.numbers import NO_NUMBER, is_number, read_numbers, sample
from assay_core.data.table import Table, spell

_SAMPLE = 10_000


def _any_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LABELS = _any_of("label labels class target y outcome klasse 标签 类别")
_OUTCOMES = _LABELS | _any_of("failure failed fault faulty defect defective ausfall fehler 故障")
_KINDS = _any_of("type category kind code mode status state grade digit topic cause result typ")
_COUNTS = _any_of("count counts number num n qty quantity total anzahl")
_TEXTS = _any_of("text narrative description comment comments note notes message body report")
_MEASURE = re.compile(r"([$€£¥]?) ?[-+]?\d[\d.,]*( ?[^\d]{0,8})")


def draft(table: Table, name: str) -> Manifest:
    if not len(table):
        raise InputError("empty_file", f"{table.source} has no rows.")
    part = _sampled(table)
    if table.guessed_header:
        _check_header(part)
    columns = [_column(part, column) for column in part.names]
    leaking = leaking_columns(part, columns)
    columns = [
        column.model_copy(update={"role": "outcome", "type": "category"})
        if column.name in leaking
        else column
        for column in columns
    ]
    return checked_manifest(table.source, {"name": name, "columns": columns})


def ids_and_times(table: Table, measured: Collection[str]) -> list[str]:
    """The columns that tell rows apart. Those that are `measured` count only by their names."""
    part, found = _sampled(table), []
    for name, cells in part.columns.items():
        role: Role = role_by_name(name)
        if role == "feature" and name not in measured:
            with suppress(InputError):
                role = _column(part, name).role
        if role in ("id", "time") and getattr(cells, "ndim", 1) == 1:
            found.append(name)
    return found


def _sampled(table: Table) -> Table:
    if len(table) <= _SAMPLE:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(len(table), _SAMPLE, replace=False)))


def _texts(table: Table, name: str) -> list[str]:
    cells = table.columns[name]
    if isinstance(cells, np.ndarray):
        texts = [spell(value) or "" for value in cells[~np.isnan(cells)][:200]]
    else:
        texts = sample(cells, 200)
    return [text for text in (fold(text[:400]) for text in texts) if text not in NO_NUMBER]


def _mostly(count: int, total: int) -> bool:
    """True of four in five, or of all but one, which may be a shifted row."""
    return count >= 0.8 * total or (count == total - 1 and count > 1)


def _length(text: str) -> float:
    """In words. Chinese and Japanese have about two characters to one."""
    return len(text.split()) + len(re.findall("[\u3040-\u9fff]", text)) / 2


def _column(table: Table, name: str) -> Column:
    cells, unit = table.columns[name], split_unit(name)[1]
    role: Role = role_by_name(name)
    if isinstance(cells, np.ndarray) and cells.ndim > 1:
        return Column(name=name, type="array", unit=unit, shape=cells.shape[1:])
    texts, parts = _texts(table, name), words(name)
    kind: ColumnType
    if role in ("id", "private") and not unit:
        kind = "text" if role == "private" else "category"
    elif texts and _mostly(sum(bool(DATE.fullmatch(text)) for text in texts), len(texts)):
        kind, role = "category", "time"
    elif not texts and not unit and parts[-1] in _TEXTS:
        kind = "text"
    elif _mostly(sum(map(is_number, texts)), len(texts)):
        kind, role = _of_numbers(table, name, role)
    else:
        _check_no_units(table, name, texts)
        kind, role = _of_words(table, name, texts, role)
    outcome = parts[-1] in _OUTCOMES or (parts[0] in _OUTCOMES and parts[-1] in _KINDS)
    if role == "feature" and kind == "category" and outcome:
        role = "outcome"
    return Column(name=name, type=kind, role=role, unit=unit if kind == "number" else None)


def _of_numbers(table: Table, name: str, role: Role) -> tuple[ColumnType, Role]:
    values = read_numbers(table, name)[0]
    present = ~np.isnan(values)
    values, lines, parts = values[present], table.lines[present], words(name)
    if role != "feature" or split_unit(name)[1] or _COUNTS.intersection(parts):
        return "number", role
    # One value in a hundred, and at least one, may have come from a shifted row.
    tolerated = max(len(values) // 100, len(values) > 4)
    whole = values[values == values.round()]
    if len(values) - len(whole) > tolerated:
        return "number", role
    if "time" in parts and len(values) and np.median(values) > 1e9:
        return "number", "time"
    kinds = len(np.unique(whole))
    if parts[-1] in _LABELS - {"y", "target"}:
        return ("category" if kinds <= MAX_CLASSES else "number"), role
    if len(values) >= 50 and np.mean(np.diff(values) == np.diff(lines)) > 0.95:
        return "category", "id"
    measure = {"to", "since", "until", "before"}.intersection(parts)
    if parts[-1] in _OUTCOMES | _KINDS and kinds <= 30 and not measure:
        return "category", role
    flags = np.isin(values, (0, 1))
    if (
        kinds > 1
        and (~flags).sum() <= min(tolerated, 1 + len(values) // 1000)
        and len(set(values[flags])) == 2
    ):
        return "category", role
    return "number", role


def _of_words(table: Table, name: str, texts: list[str], role: Role) -> tuple[ColumnType, Role]:
    spelt, codes = spellings(table.columns[name])
    rows, last = int((codes >= 0).sum()), words(name)[-1]
    length = float(np.median([_length(text) for text in texts]))
    if last in _LABELS and len(spelt) <= MAX_CLASSES:
        return "category", role
    if last in _TEXTS or (length >= 5 and (last not in _KINDS or len(spelt) > 50)):
        return "text", role
    kinds = len(set(map(label_key, spelt[: 4 * MAX_CLASSES])))
    if kinds <= MAX_CLASSES and (rows < 20 or kinds <= 0.8 * rows):
        return "category", role
    return ("text", role) if length > 1 else ("category", "id" if role == "feature" else role)


def _check_no_units(table: Table, name: str, texts: list[str]) -> None:
    """`12.5 kg` would otherwise become a category."""
    found = [match for match in map(_MEASURE.fullmatch, texts) if match]
    marked = [m for m in found if m[1] or is_common_unit(m[2]) or m[2].strip() in set("$€£¥")]
    if _mostly(len(marked), len(texts)) and any(re.search(r"[ .,%$€£¥]", m[0]) for m in marked):
        raise InputError(
            "units_in_cells",
            f"{table.source}: the column {name!r} has units in its cells, such as "
            f"{marked[0][0]!r}. Keep only the numbers, and put the unit into the header: "
            f"'{name} [unit]'. If these are categories, say so in a manifest.",
        )


def _check_header(table: Table) -> None:
    """Names become public, so a first row of words must show that it is not data."""
    unlike = alike = 0
    for name in table.names:
        texts = _texts(table, name)
        if not texts or fold(name) in NO_NUMBER or name.startswith("Unnamed: "):
            continue
        figures = sum(is_number(text) or bool(DATE.fullmatch(text)) for text in texts)
        common = " ".join(words(name)) in _TEXTS | _LABELS | _KINDS | {"id", "name"}
        if common or _mostly(figures, len(texts)):
            unlike += 2
            continue
        counts = Counter(map(label_key, sample(table.columns[name], 2_000)))
        length = float(np.median([_length(text) for text in texts]))
        form = re.sub(r"\d", "0", fold(name))
        same_form = 2 * sum(re.sub(r"\d", "0", text) == form for text in texts) > len(texts)
        sentence = _length(name) >= 5 and length >= 5
        if label_key(name) in counts or same_form or sentence or "@" in name:
            alike += 1
        elif (length >= 5 and _length(name) <= 3) or 2 * len(counts) <= counts.total():
            unlike += 1
    if unlike <= alike:
        raise InputError(
            "no_header",
            f"{table.source} seems to have no header: its first row looks like the others. Add a "
            "row of column names above it. If that row does hold the names, list them in a "
            "manifest and pass it with --manifest.",
        )
