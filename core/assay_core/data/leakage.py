"""Target leakage: columns that reveal an outcome, as a failure mode reveals a failure."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from assay_core.data.conforming import spellings
from assay_core.data.manifest import Column
from assay_core.data.names import label_key, words
from assay_core.data.numbers import is_number
from assay_core.data.table import Table

_YES = {"1", "true", "yes"}
_NO = {"0", "false", "no", ""}
_MOST_LABELS = 100
_MOST_FLAGS = 32
"""More flags than this are pixels or terms, of which many imply each other."""


def leaking_columns(table: Table, columns: Sequence[Column]) -> set[str]:
    """The names of the features that should be outcomes."""
    outcomes = {column.name for column in columns if column.role == "outcome"}
    codes, flags = {}, {}
    for column in columns:
        if column.role not in ("feature", "outcome") or column.type != "category":
            continue
        texts, rows = spellings(table.columns[column.name])
        keys = np.array([*map(label_key, texts), ""])
        codes[column.name] = np.unique(keys, return_inverse=True)[1][rows]
        yes, no = np.isin(keys, list(_YES))[rows], np.isin(keys, list(_NO))[rows]
        if (~yes & ~no).sum() <= 1 + len(rows) // 1000:
            flags[column.name] = yes
    found = set()
    for name in flags:
        if name in outcomes or len(flags) <= _MOST_FLAGS:
            found |= _modes(name, flags, name in outcomes)
    for name in outcomes & codes.keys():
        found |= {other for other in codes if _determines(codes[other], codes[name])}
    found -= outcomes
    features = {column.name for column in columns if column.role == "feature"}
    return found if features - found else set()


def restated_columns(table: Table, columns: Sequence[Column]) -> dict[str, str]:
    """Each column that is a code for a category, or maps one to one to it, and that category."""
    usable = [c for c in columns if c.role in ("feature", "outcome") and not c.unit]
    labels = [column for column in usable if column.type == "category"][:_MOST_LABELS]
    codes = {
        column.name: _codes(table, column.name)
        for column in usable
        if labels and column.type in ("category", "number")
    }
    found: dict[str, str] = {}
    # Of two that say the same, an outcome stays, and otherwise the one in words.
    for label in sorted(
        labels, key=lambda c: (is_code(c.name), c.role != "outcome", _numeric(table, c))
    ):
        ours = codes[label.name]
        for name, theirs in codes.items():
            if label.name in found or name in (label.name, *found, *found.values()):
                continue
            named = is_code(name) and words(name)[:-1] == words(label.name)
            alike = 0.8 * ours.max() <= theirs.max() <= 1.25 * ours.max() + 1
            if named or (alike and _determines(ours, theirs) and _determines(theirs, ours)):
                found[name] = label.name
    return found


def is_code(name: str) -> bool:
    return words(name)[-1] in ("cd", "code")


def _codes(table: Table, name: str) -> NDArray[np.intp]:
    return np.unique(spellings(table.columns[name])[1], return_inverse=True)[1]


def _numeric(table: Table, column: Column) -> bool:
    return all(map(is_number, spellings(table.columns[column.name])[0][:20]))


def _modes(name: str, flags: dict[str, NDArray[np.bool_]], is_outcome: bool) -> set[str]:
    """The flags that say in which way the flag `name` came about."""
    event, rate = flags[name], flags[name].mean()
    others = {other: flag for other, flag in flags.items() if other != name}
    modes = {
        other
        for other, flag in others.items()
        if rate ** int((flag & event).sum()) < 1e-4 and event[flag].mean() >= 0.97
    }
    covered = np.any([np.zeros_like(event), *(flags[mode] for mode in modes)], axis=0)
    if not is_outcome and (len(modes) < 2 or covered[event].mean() < 0.8):
        return set()
    if len(modes) >= 2:
        # A mode can be too rare to show in one plant's rows.
        modes |= {name} | {other for other, flag in others.items() if flag.mean() < rate / 4}
    # TWF and HDF beside a "failure" are a tool wear failure and a heat dissipation failure.
    initials = re.compile(f"[a-z]{{2,3}}{re.escape(words(name)[-1][0])}")
    spelt_so = {other for other in others if initials.fullmatch(label_key(other))}
    return modes | spelt_so if len(spelt_so) >= 2 else modes


def _determines(codes: NDArray[np.intp], outcome: NDArray[np.intp]) -> bool:
    """Whether knowing the category removes nearly every error in guessing the outcome."""
    kinds, classes = int(codes.max()) + 1, int(outcome.max()) + 1
    if 10 * kinds > len(codes) or classes > 1_001:
        return False
    counts = np.bincount(codes * classes + outcome, minlength=kinds * classes).reshape(kinds, -1)
    blind, informed = len(codes) - counts.sum(0).max(), len(codes) - counts.max(1).sum()
    return bool(blind >= 10 and informed <= 0.01 * blind)
