"""The defence's part of a job's program: what becomes of each step's releases.

In a round: the checks, then DCR's watch, then rejection by score, then the aggregator. A trial
follows where a suspect's grace has run out.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from assay_core.aggregation.calls import Calling
from assay_core.aggregation.plain import Released
from assay_core.aggregation.robust import AGGREGATORS
from assay_core.aggregation.updates import Updates, capped, tolerated
from assay_core.defence import rejection, statistics
from assay_core.defence.expulsion import ExpulsionPolicy
from assay_core.defence.outliers import OutlierDetector
from assay_core.defence.record import Record
from assay_core.models.learner import Learner
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import SparseHistogram, Step, Sum
from assay_core.workflows.state import Turns

SCORING_SHARE = 0.03
"""Of a job's cost, for the election. Trials take theirs from it, and only if there is a suspect."""
REJECTION_SHARE = 0.1
"""For ERR and LFR on the members' own rows."""
UNLABELLED = 20.0
"""A statistic also covers rows without a label, and so may exceed the count this many times."""
_CLEAR_GAIN = 0.002
"""What removing an update must gain on the validation rows, where no rejection was asked for."""


class DefencePipeline:
    def __init__(
        self, turns: Turns, names: Sequence[str], counts: Mapping[int, float], count_noise: float
    ) -> None:
        task, self._turns, self._counts = turns.task, turns, counts
        self.claimed = claimed = {s: counts.get(s, median(counts.values())) for s in turns.seats}
        self._on = task.defence != "none" or task.aggregator != "mean"
        self.weights = capped(claimed) if self._on else dict(claimed)
        paid = task.defence in rejection.RULES and not task.validation and tolerated(len(names))
        self._rejecting = turns.cost.share(REJECTION_SHARE) if paid else FREE
        self._spare_rows = 8 * count_noise * (1 if task.mechanism == "gaussian" else 3)
        self._statistics = statistics.Statistics()
        self.watch = OutlierDetector(claimed, self._statistics, task.target.type == "category")
        self._record = Record(turns, names)
        scoring = turns.cost.share(SCORING_SHARE) if len(names) > 1 else FREE
        self.court = ExpulsionPolicy(turns, self.watch, self._record, claimed, scoring)
        self._unpaid: Counter[int] = Counter()
        self._shielded: set[int] = set()
        """Seats that the validation rows have dropped. Those rows may be hostile, and a seat that
        is left out drifts away, so from then on only a forgery counts against it."""

    @property
    def kept_back(self) -> Cost:
        return self.court.allocator + self._rejecting

    @property
    def noise(self) -> float:
        """In a pooled sum, as a multiple of one provider's."""
        factors = [self.weights[seat] / rows for seat, rows in self.claimed.items()]
        return math.sqrt(math.fsum(factor * factor for factor in factors))

    def hold_out(self, share: float) -> None:
        """From now on releases cover only the training rows, whose number is partly chance."""
        self._spare_rows += 8 * math.sqrt(share * (1 - share) * max(self.weights.values()))
        for rows in (self.claimed, self.weights):
            rows.update({seat: max(count * (1 - share), 1.0) for seat, count in rows.items()})

    def pool(self, released: Released) -> Pooled:
        """Combine the releases of a step that is no round."""
        if not self._on:
            return released.pool(self.claimed)
        if isinstance(released.step, SparseHistogram):
            return statistics.pool_keys(released, self.claimed)
        updates = Updates.of(released, self.claimed, self.weights)
        updates = updates.among(self.watch.trusted(updates.seats) or updates.seats)
        if tolerated(len(self.claimed)):
            updates = updates.bounded(self._spare_rows + UNLABELLED * updates.claimed)
        pooled, left_out = self._statistics.pool(released.step, updates, self.watch.hostile)
        self._record.left_out(released.step.name, left_out)
        return pooled

    def alone(self, released: Released, seats: Sequence[int]) -> dict[int, Pooled]:
        """Each seat's own update, cut to a length that it can honestly have."""
        updates = Updates.of(released, self.claimed, self.claimed).bounded(self._spare_rows)
        each = (updates.among([seat]) for seat in updates.seats if seat in seats)
        return {one.seats[0]: one.combined(one.weights) for one in each}

    def round(self, learner: Learner[Any], state: Any, released: Released) -> Calling[Any]:
        """The state after this round, which a rollback may take from an earlier one."""
        task, watch = self._turns.task, self.watch
        updates = Updates.of(released, self.claimed, self.weights)
        aggregate = AGGREGATORS[task.aggregator]
        if task.defence == "none":
            return learner.advance(state, aggregate(updates, tolerated(len(updates.seats))))

        forged, twins = updates.forgeries(self._spare_rows), updates.twins()
        # A supernode could leave out a provider's count, and that must not make a forger of it.
        forged = {seat: why for seat, why in forged.items() if seat in self._counts}
        updates = updates.bounded(self._spare_rows)
        if task.defence == "dcr" and tolerated(len(self.claimed)):
            yield from self._observe(learner, released.step, updates, forged, twins)
        faulty = {*forged, *twins}
        seats = [seat for seat in self.watch.trusted(updates.seats) if seat not in faulty]
        counted = updates.among(seats or updates.seats)
        hostile = max(watch.hostile - len(faulty - watch.suspects.keys()), 0)
        counted, hostile = yield from self._reject(learner, state, counted, hostile)
        applied = aggregate(replace(counted, leeway=watch.leeway), hostile)

        self._record.dropped(set(updates.seats) - set(counted.seats))
        self._unpaid.update(faulty)
        self.court.keep(state, applied, updates)
        state = learner.advance(state, applied)
        return (yield from self.court.judge(learner, state, self._shielded))

    def rounds_used(self, seat: int) -> int:
        return self._record.rounds_used(seat)

    def in_standing(self, seat: int) -> bool:
        """Whether a seat may be ranked and earn credit: it is neither expelled nor set aside."""
        return seat not in self.watch.expelled and not self._record.is_set_aside(seat)

    def credit(self, seat: int) -> int:
        """A point a round, and less for a provider of under half the usual rows."""
        if not self.in_standing(seat) or self.watch.idle(seat):
            return 0
        rounds = self._turns.contributed[seat] - self._unpaid[seat]
        size = min(2 * self.weights[seat] / median(self.weights.values()), 1.0)
        return max(round(rounds * size), 0)

    def report(self) -> dict[str, Any]:
        return self._record.report(
            capped=[seat for seat, rows in self.claimed.items() if self.weights[seat] < rows],
            idle=[seat for seat in self.claimed if self.watch.idle(seat)],
        )

    def _observe(
        self,
        learner: Learner[Any],
        step: Step,
        updates: Updates,
        forged: Mapping[int, str],
        twins: set[int],
    ) -> Calling[None]:
        watch, first = self.watch, self.watch.latest is None
        for seat in watch.observe(
            self._turns.round, updates, forged, twins, self._shielded, learner
        ):
            self._record.suspected(seat, watch.suspects[seat])
        seats = [seat for seat in updates.seats if seat not in {*forged, *twins}]
        hostile = tolerated(len(self.claimed)) - (len(updates.seats) - len(seats))
        blind = first and hostile > 0 and len(seats) > 3 and watch.agreement.blind
        if blind and isinstance(step, Sum):  # Local descent has no one gradient to check against.
            yield from self.court.check_on_the_spot(learner, step, updates.among(seats), hostile)

    def _reject(
        self, learner: Learner[Any], state: Any, updates: Updates, hostile: int
    ) -> Calling[tuple[Updates, int]]:
        """The updates that ERR or LFR keep, and how many of those may still be hostile."""
        turns, task, seats = self._turns, self._turns.task, updates.seats
        asked = task.defence in rejection.RULES
        if not hostile or len(seats) < 3 or not (asked or task.validation):
            return updates, hostile
        whole, *without = (
            learner.model(learner.advance(state, rest.combined(rest.weights)))
            for gone in (None, *seats)
            for rest in [updates.among([seat for seat in seats if seat != gone])]
        )
        cost = None
        if not task.validation:
            cost = self._rejecting.share(1 / (turns.rounds - turns.round + 1))
            self._rejecting -= cost
        step = rejection.scoring(whole, without, task.defence if asked else "union", cost)
        scores = yield from turns.call(step, turns.committee)
        margin = 0.0 if asked else _CLEAR_GAIN
        gone = rejection.rejected(scores, self.claimed, seats, hostile, margin)
        if task.validation:
            self._shielded.update(gone)
        return updates.among([s for s in seats if s not in gone]), max(hostile - len(gone), 0)
