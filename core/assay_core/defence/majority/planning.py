"""Decide which checks a job can pay for, measure them, and say what they protect."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

from assay_core.aggregation.weights import tolerated
from assay_core.data.manifest import Column
from assay_core.defence.majority import arrays, classes, tables, thresholds, words
from assay_core.defence.majority.witnesses import Draft, Hearing
from assay_core.defence.pipeline import DEFENCES
from assay_core.models.majority.arrays import kinds_for
from assay_core.models.majority.query import PREFIX
from assay_core.models.model import Model
from assay_core.models.task import Task
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import RowCounts
from assay_core.privacy.steps import Sum

_MOST_SHARE = 0.025
"""Of the job's allowance, for all that the checks hold. Their thresholds take up to 40% more."""
_FOR_THRESHOLDS = 0.4
_SEALED_WORDS = 3
_FOR_CLASSES = 0.055
"""The most that the means of an array's labels take, beside `_MOST_SHARE`."""
_CLASS_ENTRIES, _CLASS_NOISE = 400, 0.0027
"""About how many sums those means have, and the noise that each should have for one row."""
_LEAST_SHARE, _CHEAP = 0.001, 0.008
"""A check that needs less than the second share gets up to that, for finer means of each plant."""
_TOLERATED = 1.5
"""A check is left out where its noise would be so many times what it asks for."""
_CHECKED_TYPES = {"words": "text", "numbers": "number", "classes": "array"}


@dataclass(frozen=True)
class _Part:
    """The checks of some columns, and the noise that one organisation's means should have."""

    columns: tuple[Column, ...]
    size: int
    clip: float
    noise: float
    drafts: Callable[..., Hearing[list[Draft]]]


@dataclass(frozen=True)
class Plan:
    """What a job has set aside for the defence against backdoors."""

    hostile: int
    """How many organisations may lie."""
    parts: Sequence[tuple[_Part, Cost]] = ()
    for_thresholds: Cost = FREE
    for_classes: Cost = FREE
    why_not: str = "The columns have too few rows for the majority to be told from the noise."

    @property
    def cost(self) -> Cost:
        return sum((cost for _, cost in self.parts), self.for_thresholds + self.for_classes)


def plan(task: Task, rows: Mapping[str, float], allocator: BudgetAllocator) -> Plan:
    """`rows` are each organisation's. Nothing is spent where it would not protect."""
    hostile, parts = tolerated(len(rows)), _parts(task.features, allocator.row_counts)
    if not DEFENCES[task.defence].checks:
        return Plan(0, why_not="The request asked for no defence.")
    if not hostile:
        return Plan(0, why_not="It takes four organisations to tell what a minority taught.")
    if not parts:
        return Plan(hostile, why_not="No check reads columns of this kind or this many numbers.")
    # Sealed training has less noise, so it learns rarer words, and those need finer votes.
    boost = _SEALED_WORDS if allocator.row_counts.sealed else 1
    shares = [_share(task, rows, part.size, part.clip, part.noise) for part in parts]
    chosen, left = [], _MOST_SHARE
    for share, part in sorted(zip(shares, parts, strict=True), key=lambda pair: pair[0]):
        if share <= left * _TOLERATED * _TOLERATED:
            chosen.append((share, part))
            left -= share / _TOLERATED / _TOLERATED
    if not chosen:
        return Plan(hostile)
    wanted = math.fsum(share for share, _ in chosen)
    factor = min(_MOST_SHARE / wanted, 1.0)
    paid = [
        (part, allocator.take(share * factor * (boost if part.columns[0].type == "text" else 1)))
        for share, part in chosen
    ]
    for_classes = _for_classes(task, rows)
    for_thresholds = allocator.take(_FOR_THRESHOLDS * (wanted * factor + for_classes))
    return Plan(hostile, paid, for_thresholds, allocator.take(for_classes) if for_classes else FREE)


def _for_classes(task: Task, rows: Mapping[str, float]) -> float:
    """The share for the means of an array's labels, which only a linear head's features give."""
    share = _share(task, rows, _CLASS_ENTRIES, classes.CLIP, _CLASS_NOISE)
    fits = task.target.type == "category" and any(c.type == "array" for c in task.features)
    if fits and task.family.head == "linear" and share <= _FOR_CLASSES * _TOLERATED * _TOLERATED:
        return min(share, _FOR_CLASSES)
    return 0.0


def _share(task: Task, rows: Mapping[str, float], size: int, clip: float, noise: float) -> float:
    """Of the job's allowance: what a release takes for this noise in an organisation's means."""
    sigma = Sum("", lambda _: [], size, clip, task.cost).sigma(task.mechanism)
    ratio = sigma / median(rows.values()) / noise
    return max(ratio * ratio, min(9 * ratio * ratio, _CHEAP), _LEAST_SHARE)


def with_checks(model: Model, planned: Plan) -> Hearing[tuple[Model, dict[str, Any]]]:
    """The model as it predicts, and what the result says about its protection."""
    drafts, used = [], {column.name for column in model.features}
    for part, cost in planned.parts:
        if used & {column.name for column in part.columns}:
            drafts += yield from part.drafts(model, cost=cost)
    if planned.for_classes != FREE:
        drafts += yield from classes.drafts(model, planned.for_classes)
    found = thresholds.Finished(checks=[], elsewhere=[], own_labels={})
    if drafts:
        found = yield from thresholds.finished(model, drafts, planned.for_thresholds)
    tensors = dict(model.tensors)
    # A check that cleans a row has the last word.
    ordered = sorted(found.checks, key=lambda pair: pair[0].kind != "classes")
    for at, (_, own) in enumerate(ordered):
        tensors |= {
            f"{PREFIX}{at}.{name}": tensor.astype("float32") for name, tensor in own.items()
        }
    checks = tuple(check for check, _ in ordered)
    checked = Model(model.header.model_copy(update={"checks": checks}), tensors)
    return checked, _report(checked, planned, found)


def _parts(features: Sequence[Column], counts: RowCounts) -> list[_Part]:
    numbers, texts, shaped = (
        tuple(column for column in features if column.type == kind)
        for kind in ("number", "text", "array")
    )
    parts = [
        _Part(
            (column,),
            *arrays.release(kind, column),
            0.03 if kind == "background" else 0.04,
            partial(arrays.drafts, column=column, kind=kind),
        )
        for column in shaped
        for kind in kinds_for(column)
    ]
    if 0 < len(numbers) <= tables.MOST_NUMBERS:
        noise = 0.17 / math.sqrt(len(numbers))
        parts.append(_Part(numbers, *tables.release(len(numbers)), noise, tables.drafts))
    if texts and not shaped:
        parts.append(_Part(texts, 1, 1.0, 0.006, partial(words.drafts, counts=counts)))
    return parts


def _report(model: Model, planned: Plan, found: thresholds.Finished) -> dict[str, Any]:
    checks = model.header.checks
    types = {_CHECKED_TYPES[check.kind] for check in checks if check.column is None}
    named = {check.column for check in checks}
    checked = [c.name for c in model.features if c.type in types or c.name in named]
    unchecked = [column.name for column in model.features if column.name not in checked]
    spared = [model.labels[at] for at in sorted({at for check in checks for at in check.spared})]
    if not checks:
        why = "The majority's rows vary too much for a trigger to stand out."
        note = f"Answers are not checked for backdoors. {why if planned.parts else planned.why_not}"
    else:
        note = (
            f"Answers are checked for backdoors, against up to {planned.hostile} hostile "
            f"organisation{'s' * (planned.hostile > 1)}."
        )
        for names, sentence in (
            (unchecked, "A trigger in {} is not found."),
            (spared, "The answers {} are flagged and never corrected."),
            (found.elsewhere, "What {} taught at another operating point is trusted."),
        ):
            more = f" and {len(names) - 5} more" * (len(names) > 5)
            note += f" {sentence.format(', '.join(map(repr, names[:5])) + more)}" * bool(names)
    return {
        "protects": bool(checks),
        "note": note,
        "hostile_organisations": planned.hostile if checks else 0,
        "checked": checked,
        "unchecked": unchecked,
        "spared_labels": spared,
        "own_labels": found.own_labels,
        "other_operating_points": found.elsewhere,
    }
