"""Whether a task's rows can stand out of its noise. This uses public facts only, so it is free."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from assay_core.aggregation.masked import majority
from assay_core.base.errors import InputError
from assay_core.privacy.accounting import Cost, cost_of
from assay_core.privacy.row_counts import RowCount, RowCountStep
from assay_core.privacy.task import BaseTask
from assay_core.workflows.workflow import Forecast

_MARGIN = 4.0
"""An ε serves if it gives this many times the least signal."""
_EPSILONS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


@dataclass(frozen=True)
class RowsNeeded:
    """How many rows a task needs, which its workflow states as a least signal."""

    task: BaseTask
    sealed: bool
    least_signal: float
    """The signal is the number of rows, divided by the noise in a count that takes the whole ε."""
    remedy: str
    """A sentence that says what helps."""

    def forecast(self, counts: Sequence[RowCount | None]) -> Forecast | None:
        """`counts` has an entry for each provider. Returns None unless all of them are known."""
        task, known = self.task, [count for count in counts if count]
        if not known or len(known) < len(counts):
            return None
        rows, noise = _totals(known)
        # A job that counts again may find more rows than a rough count showed.
        recounts = RowCountStep.of(task.target, task.cost).is_needed(counts, task.mechanism)
        signal = self.signal(len(known), task.cost)
        hopeless = (rows + 3 * noise * recounts) * signal < self.least_signal
        needed = self._epsilon_needed(known)
        serves = not hopeless and needed is not None and needed <= task.epsilon
        return Forecast(
            rows=max(round(rows), 0),
            hopeless=hopeless,
            epsilon_needed=needed,
            advice="" if serves else self._advice(known, needed, hopeless),
        )

    def require(self, cost: Cost, counts: Sequence[RowCount]) -> None:
        """Stop a job whose row counts are too low for its ε."""
        if _totals(counts)[0] * self.signal(len(counts), cost) < self.least_signal:
            needed = self._epsilon_needed(counts)
            raise InputError("too_few_rows", self._advice(counts, needed, hopeless=True))

    def signal(self, providers: int, cost: Cost) -> float:
        """The signal of one row."""
        variance = providers / majority(providers) if self.sealed else providers
        if self.task.mechanism == "laplace":  # Its noise grows with the size of a release.
            variance *= math.pi * (1 + len(self.task.features))
        return cost.mu / math.sqrt(variance)

    def _epsilon_needed(self, counts: Sequence[RowCount]) -> float | None:
        rows, noise = _totals(counts)
        rows, wanted = max(rows, noise), _MARGIN * self.least_signal
        serving = (
            float(epsilon)
            for epsilon in _EPSILONS
            if rows * self.signal(len(counts), cost_of(epsilon)) >= wanted
        )
        return next(serving, None)

    def _advice(self, counts: Sequence[RowCount], needed: float | None, hopeless: bool) -> str:
        rows, noise = _totals(counts)
        counted = rows > 2 * noise
        size = f"about {rows:,.0f}" if counted else f"at most {max(rows, 0) + 2 * noise:,.0f}"
        effect = "would hide" if hopeless else "may hide"
        which = f" with {self.task.target.name!r}" if self.task.target else ""
        found = (
            f"The plants hold {size} rows (or units of privacy){which}. "
            f"At ε = {self.task.epsilon:g} the noise {effect} them."
        )
        if needed is None:
            return f"{found} No allowed ε would serve. Ask where there is more data."
        enough = f"ε = {needed:g} should serve." if counted else f"It takes ε = {needed:g} or more."
        return f"{found} {enough} {self.remedy}"


def _totals(counts: Sequence[RowCount]) -> tuple[float, float]:
    """The rows and their noise. One provider's lie, far below zero, cannot stop a job."""
    noise = median(count.noise for count in counts)
    return math.fsum(max(c.rows, -3 * noise) for c in counts), noise * math.sqrt(len(counts))
