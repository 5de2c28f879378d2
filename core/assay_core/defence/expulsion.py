"""What becomes of a suspect when its grace runs out: cleared, set aside, or expelled.

To stand apart and even to pull the model elsewhere is no offence. An honest plant with an offset,
another operating point or a fault that only it has seen does both. So a plant whose rows differ
without contradicting the others' is cleared with no trial, and expulsion needs both harm and a
contradiction.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping
from typing import Any, Literal

from assay_core.aggregation.calls import Calling
from assay_core.aggregation.updates import Updates
from assay_core.defence import harm_test, spot_check
from assay_core.defence.outliers import GRACE, REVERSED, OutlierDetector, Suspicion
from assay_core.defence.record import Record
from assay_core.models.learner import Learner
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import Sum
from assay_core.workflows.state import Turns

Ruling = Literal["expel", "set aside", "clip", "count"]
"""The last two clear a suspect: with its updates clipped like anyone's, or counted in full."""

_TRIAL = 0.2
_SPOT_CHECK = 0.1
"""The parts that they take of what is left for scores."""
_CHECKPOINTS = 3 * GRACE
_FLAWED, _USELESS = 0.7, 0.2
"""Shares of the usual agreement with the others."""
_WIDE, _WILD = 0.2, 0.4
"""Gaps. Beyond the second, no mix of labels excuses a provider."""
_COMMON = 0.45
"""Where a label has this share of the rows, plants differ widely in how often the others occur."""
_RUINOUS = 0.7
"""The error of a model that is wrong on most rows."""


class ExpulsionPolicy:
    def __init__(
        self,
        turns: Turns,
        watch: OutlierDetector,
        record: Record,
        claimed: Mapping[int, float],
        allocator: Cost,
    ) -> None:
        self._turns, self._watch, self._record, self._claimed = turns, watch, record, claimed
        self.allocator = allocator
        """What is left for scores. The election gets all that no suspect made necessary."""
        self._checkpoints: deque[tuple[int, Any]] = deque(maxlen=_CHECKPOINTS)
        """Each recent round's number and starting state."""
        self._exhibits: deque[harm_test.RoundSnapshot] = deque(maxlen=GRACE + 1)
        self._undone, self._classes = 0, turns.task.target.type == "category"

    def check_on_the_spot(
        self, learner: Learner[Any], asked: Sum, updates: Updates, hostile: int
    ) -> Calling[None]:
        step = spot_check.scoring(asked, updates, learner.bias_indices, self._take(_SPOT_CHECK))
        scores = yield from self._turns.call(step, self._turns.committee)
        found = spot_check.unhelpful(scores, self._claimed, updates, hostile)
        for seat in sorted(found, key=found.__getitem__):
            if self._watch.accuse(seat, self._turns.round, found[seat]):
                self._record.suspected(seat, self._watch.suspects[seat])

    def keep(self, start: Any, applied: Pooled, updates: Updates) -> None:
        """Cache a round's checkpoint, and while there is a suspect, its updates."""
        self._checkpoints.append((self._turns.round, start))
        if self._watch.in_grace(self._turns.round):
            self._exhibits.append(harm_test.RoundSnapshot.of(start, applied, updates))

    def judge(self, learner: Learner[Any], state: Any, shielded: Collection[int]) -> Calling[Any]:
        """Decide on each suspect that is due, and return the state that training goes on from."""
        watch, number = self._watch, self._turns.round
        due = {seat: s for seat, s in watch.suspects.items() if self._is_due(seat, s)}
        accused = [
            seat
            for seat, suspicion in due.items()
            if suspicion.persists and not suspicion.proven and seat not in shielded
            if number == suspicion.since + GRACE and not watch.only_differs(seat)
        ]
        verdicts = (yield from self._try(learner, accused)) if accused else {}
        for seat, suspicion in due.items():
            verdict = verdicts.get(seat)
            ruling = self._rule(seat, suspicion, verdict)
            if ruling in ("expel", "set aside"):
                state, back_to = self._roll_back(state, suspicion)
                if ruling == "expel" and watch.expel(seat):
                    self._turns.active = tuple(s for s in self._turns.active if s != seat)
                    self._record.expelled(seat, suspicion, verdict, back_to)
                else:
                    self._record.set_aside(seat, back_to)
            else:
                different = suspicion.persists or number < suspicion.since + GRACE
                watch.clear(seat, number, different=different, in_full=ruling == "count")
                self._record.cleared(seat, different=different)
        return state

    def _is_due(self, seat: int, suspicion: Suspicion) -> bool:
        """When the grace ends. Where more rounds can show nothing, the blameless need not wait."""
        watch, number, end = self._watch, self._turns.round, suspicion.since + GRACE
        if number >= end or suspicion.forgeries or watch.idle(seat):
            return number == end
        if number == self._turns.rounds:
            return not watch.contradicts(seat)
        return not self._classes and watch.only_differs(seat)

    def _rule(self, seat: int, suspicion: Suspicion, verdict: harm_test.Verdict | None) -> Ruling:
        watch = self._watch
        if suspicion.proven:
            return "expel"
        if verdict and verdict.harmful:
            if self._classes:
                flawed = watch.agreement.share(seat) < _FLAWED or suspicion.gap > _WIDE
                contradicts = flawed or watch.contradicts(seat)
                return "expel" if contradicts and verdict.error > _RUINOUS else "set aside"
            first = watch.agreement.first.get(seat, 1.0)
            if suspicion.shortfall or first < REVERSED:
                return "expel"
            if first < _USELESS:
                return "set aside"
        if watch.idle(seat):
            return "set aside"
        explained = seat in watch.statistics.apart or not self._classes
        return "count" if explained and not watch.contradicts(seat) else "clip"

    def _try(
        self, learner: Learner[Any], accused: list[int]
    ) -> Calling[dict[int, harm_test.Verdict]]:
        scorers, levels = self._watch.trusted(self._turns.active), self._watch.levels
        peers = sorted(scorers, key=lambda seat: -levels.get(seat, 0.0))[: harm_test.PEERS]
        exhibits, blank = list(self._exhibits), learner.model(learner.start())
        if not self._classes or blank.baseline.max() > _COMMON:
            wild = [seat for seat in accused if self._watch.suspects[seat].gap > _WILD]
            exhibits = [exhibit.without(learner.bias_indices, but=wild) for exhibit in exhibits]
        step = harm_test.scoring(learner, exhibits, accused, peers, self._take(_TRIAL))
        scores = yield from self._turns.call(step, scorers)
        return harm_test.verdicts(scores, self._claimed, accused, self._classes)

    def _roll_back(self, state: Any, suspicion: Suspicion) -> tuple[Any, int | None]:
        """Undo the rounds that counted an offender's straying updates, and all since.

        Their privacy is spent, so no more than half of a job's rounds are ever undone.
        """
        affordable = self._turns.rounds // 2 - self._undone
        for at, (number, checkpoint) in enumerate(self._checkpoints):
            lost = len(self._checkpoints) - at
            if suspicion.onset <= number < suspicion.since and lost <= affordable:
                self._undone += lost
                for _ in range(lost):
                    self._checkpoints.pop()
                return checkpoint, number - 1
        return state, None

    def _take(self, share: float) -> Cost:
        cost = self.allocator.share(share)
        self.allocator -= cost
        return cost
