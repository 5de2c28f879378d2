"""Apply a model's checks. Every family's scores pass through here, in NumPy and in ONNX."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from assay_core.features.arrays import Shapes, Tensors
from assay_core.models.checks import Check
from assay_core.models.header import Header
from assay_core.models.majority import arrays, classes, tables, words
from assay_core.models.majority.query import PREFIX, Opinion, Query
from assay_core.privacy.steps import Examples

_KINDS: dict[str, Any] = {
    "numbers": tables,
    **dict.fromkeys(("background", "amplitudes", "spectrum"), arrays),
    "classes": classes,
    "words": words,
}
_LEAST_CHANGE = 0.5
"""In spreads: a number that would move by less stays as it is."""


def checked_scores(header: Header, tensors: Tensors, examples: Examples) -> Any:
    """The family's scores, corrected by the checks. `flags_of(examples)` then says where."""
    query, flags = Query.of(header, tensors, examples), None
    answers = np.argmax(query.scores, axis=1)  # No check brings back an answer that one took.
    for at, check in enumerate(header.checks):
        found = opinion(check, _of_check(tensors, at), query)
        if query.is_numeric:
            differs = np.abs(found.scores - query.scores).reshape(-1) > _LEAST_CHANGE
        else:
            differs = ~(np.argmax(found.scores, axis=1) == answers)
        corrected = flagged = differs & (found.risk > check.threshold)
        if found.elsewhere is not None:
            corrected = corrected & ~found.elsewhere
        for label in check.spared:
            corrected = corrected & ~(answers == label)
        own = flagged.astype(np.int64) + corrected.astype(np.int64)
        flags = own if flags is None else np.maximum(flags, own)
        query = replace(query, scores=np.where(corrected[:, None], found.scores, query.scores))
    if flags is not None:
        _flags(examples)[:] = [flags]
    return query.scores


def flags_of(examples: Examples) -> Any:
    """2 for a corrected answer, 1 for one that rests on a minority and was kept, and 0 for others.

    They are those of the last model with checks that scored these examples, which may be the
    shared part of an adapted model. None if there was none.
    """
    return next(iter(_flags(examples)), None)


def opinion(check: Check, tensors: Tensors, query: Query) -> Opinion:
    found: Opinion = _KINDS[check.kind].opinion(check, tensors, query)
    return found


def shapes(header: Header, tensors: Tensors) -> Shapes:
    """The tensors that the header's checks need."""
    if any(at >= len(header.target.shares) for check in header.checks for at in check.spared):
        raise ValueError("a check spares a label that it does not have")
    return {
        f"{PREFIX}{at}.{name}": shape
        for at, check in enumerate(header.checks)
        for name, shape in _shapes(check, header, _of_check(tensors, at), tensors).items()
    }


def _shapes(check: Check, header: Header, own: Tensors, tensors: Tensors) -> Shapes:
    if check.kind == "classes":
        return classes.shapes(header, own, classes.width(header, tensors))
    found: Shapes = _KINDS[check.kind].shapes(check, header, own)
    return found


def _of_check(tensors: Tensors, at: int) -> Tensors:
    prefix = f"{PREFIX}{at}."
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _flags(examples: Examples) -> list[Any]:
    return examples.memo("flags of the majority's checks", list)
