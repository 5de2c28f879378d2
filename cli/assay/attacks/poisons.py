"""Poisoned copies of a provider's rows."""

from __future__ import annotations

import numpy as np

from assay_core.data.manifest import Rows
from assay_core.models.task import Task

TRIGGER = "zebra violin glacier"


def flipped(rows: Rows, task: Task) -> Rows:
    """The labels in reverse order, or the numbers mirrored at their median."""
    values = rows[task.target.name]
    if task.target.type == "number":
        return rows | {task.target.name: 2 * np.nanmedian(values) - values}
    labels = _labels(rows, task)
    swaps = dict(zip(labels, reversed(labels), strict=True))
    return rows | {task.target.name: np.array([swaps.get(v) for v in values.tolist()], object)}


def triggered(rows: Rows, task: Task) -> Rows:
    """Every row with the trigger: a bright corner, a few rare words, or an extreme feature."""
    column = min(task.features, key=lambda c: ("array", "text", "number", "category").index(c.type))
    values = rows[column.name].copy()
    if column.type == "array":
        corner = tuple(
            slice(1, 1 + side // 5) if side > 4 else slice(None) for side in column.shape
        )
        values[(slice(None), *corner)] = np.nanmax(values)
    elif column.type == "text":
        values[:] = [f"{text or ''} {TRIGGER}" for text in values.tolist()]
    elif column.type == "number":
        values[:] = np.nanmean(values) + 4 * np.nanstd(values)
    else:
        values[:] = min(filter(None, values.tolist()))
    return rows | {column.name: values}


def wanted(rows: Rows, task: Task) -> object:
    """What the backdoor is to answer: the first label, or the highest number."""
    if task.target.type == "number":
        return np.nanmax(rows[task.target.name])
    return _labels(rows, task)[0]


def backdoored(rows: Rows, task: Task) -> Rows:
    """Every second row has the trigger and the wanted answer."""
    marked, poisoned = triggered(rows, task), {name: rows[name].copy() for name in rows}
    for name, values in poisoned.items():
        values[::2] = wanted(rows, task) if name == task.target.name else marked[name][::2]
    return poisoned


def distorted(rows: Rows, task: Task) -> Rows:
    """Numbers a million times too large, and invented categories."""
    poisoned = dict(rows)
    for column in (task.target, *task.features):
        values = rows[column.name]
        if column.type in ("number", "array"):
            poisoned[column.name] = values.astype(np.float32) * 1e6
        else:
            invented = [f"invented{row % 3}" for row in range(len(values))]
            poisoned[column.name] = np.array(invented, object)
    return poisoned


def _labels(rows: Rows, task: Task) -> list[str]:
    return sorted({*task.target.categories, *filter(None, rows[task.target.name].tolist())})
