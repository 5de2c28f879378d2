"""Whether a task's rows can stand out of its noise. This uses public facts only, so it is free."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median

from assay_core.aggregation.masked import majority
from assay_core.base.errors import InputError
from assay_core.models.task import Task
from assay_core.privacy.accounting import Cost, cost_of
from assay_core.privacy.allocator import ADVICE
from assay_core.privacy.row_counts import RowCount, RowCountStep
from assay_core.workflows.workflow import Forecast

_LEAST_SIGNAL = 20.0
"""The signal is the number of rows, divided by the noise in a count that takes the whole ε.
Below this, the common labels of a target cannot be told from the noise."""
_NUMBER_SIGNAL = 40.0
"""The same for the scale of a target that is a number."""
_SIGNAL_A_COLUMN = 18.0
"""The scales of n features without a declared range need √n times this signal."""
_MARGIN = 4.0
"""An ε serves if it gives this many times the least signal."""
_EPSILONS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


def forecast(task: Task, counts: Sequence[RowCount | None], sealed: bool) -> Forecast | None:
    """`counts` has an entry for each provider. Returns None unless all of them are known."""
    known = [count for count in counts if count]
    if not known or len(known) < len(counts):
        return None
    rows, noise = _totals(known)
    # A job that counts again may find more rows than a rough count showed.
    recounts = RowCountStep.of(task.target, task.cost).is_needed(counts, task.mechanism)
    signal = _signal(task, len(known), sealed, task.cost)
    hopeless = (rows + 3 * noise * recounts) * signal < _least_signal(task)
    needed = _epsilon_needed(task, known, sealed)
    serves = not hopeless and needed is not None and needed <= task.epsilon
    return Forecast(
        rows=max(round(rows), 0),
        hopeless=hopeless,
        epsilon_needed=needed,
        advice="" if serves else _advice(task, known, needed, hopeless),
    )


def require_rows(task: Task, cost: Cost, counts: Sequence[RowCount], sealed: bool) -> None:
    """Stop a job whose row counts are too low for its ε."""
    if _totals(counts)[0] * _signal(task, len(counts), sealed, cost) < _least_signal(task):
        needed = _epsilon_needed(task, counts, sealed)
        raise InputError("too_few_rows", _advice(task, counts, needed, hopeless=True))


def _totals(counts: Sequence[RowCount]) -> tuple[float, float]:
    """The rows and their noise. One provider's lie, far below zero, cannot stop a job."""
    noise = median(count.noise for count in counts)
    return math.fsum(max(c.rows, -3 * noise) for c in counts), noise * math.sqrt(len(counts))


def _signal(task: Task, providers: int, sealed: bool, cost: Cost) -> float:
    """The signal of one row."""
    variance = providers / majority(providers) if sealed else providers
    if task.mechanism == "laplace":
        variance *= math.pi * (1 + len(task.features))  # It grows with the size of a release.
    return cost.mu / math.sqrt(variance)


def _least_signal(task: Task) -> float:
    least = _NUMBER_SIGNAL if task.target.type == "number" else _LEAST_SIGNAL
    unranged = sum(column.type == "number" and not column.range for column in task.features)
    if 2 * unranged <= len(task.features):  # The other features can carry a model.
        return least
    return max(least, _SIGNAL_A_COLUMN * math.sqrt(unranged))


def _epsilon_needed(task: Task, counts: Sequence[RowCount], sealed: bool) -> float | None:
    rows, noise = _totals(counts)
    rows, wanted = max(rows, noise), _MARGIN * _least_signal(task)
    serving = (
        float(epsilon)
        for epsilon in _EPSILONS
        if rows * _signal(task, len(counts), sealed, cost_of(epsilon)) >= wanted
    )
    return next(serving, None)


def _advice(task: Task, counts: Sequence[RowCount], needed: float | None, hopeless: bool) -> str:
    rows, noise = _totals(counts)
    counted = rows > 2 * noise
    size = f"about {rows:,.0f}" if counted else f"at most {max(rows, 0) + 2 * noise:,.0f}"
    effect = "would hide" if hopeless else "may hide"
    found = (
        f"The plants hold {size} rows (or units of privacy) with {task.target.name!r}. "
        f"At ε = {task.epsilon:g} the noise {effect} them."
    )
    if needed is None:
        return f"{found} No allowed ε would serve. Ask where there is more data."
    enough = f"ε = {needed:g} should serve." if counted else f"It takes ε = {needed:g} or more."
    return f"{found} {enough} {ADVICE}"
