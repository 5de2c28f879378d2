"""The defence's part of a job's program: what becomes of each step's releases.

In a round: the checks, then DCR's watch, then rejection by score, then the aggregator. A trial
follows where a suspect's grace has run out.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from assay_core.defence import rejection, statistics, trial
from assay_core.defence.aggregators import AGGREGATORS
from assay_core.defence.dcr import GRACE, Watch
from assay_core.defence.record import Record
from assay_core.defence.updates import Updates, capped, tolerated
from assay_core.learning.learner import Learner, Pooled
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.steps import Keys
from assay_core.protocol import election
from assay_core.protocol.calls import Calling, Released
from assay_core.protocol.turns import Turns

SCORING_SHARE = 0.03
"""Of a job's cost, for the election. Trials take theirs from it, and only if there is a suspect."""
REJECTION_SHARE = 0.1
"""For ERR and LFR on the members' own rows."""
_TRIAL = 0.2
"""The part of what is left for scores that one trial takes."""
_CHECKPOINTS = 3 * GRACE
_CLEAR_GAIN = 0.002
"""What removing an update must gain on the validation rows, where no rejection was asked for."""


class Guard:
    def __init__(
        self, turns: Turns, names: Sequence[str], claimed: Mapping[int, float], count_noise: float
    ) -> None:
        task, self._turns, self.claimed = turns.task, turns, claimed
        self._on = task.defence != "none" or task.aggregator != "mean"
        self.weights = capped(claimed) if self._on else dict(claimed)
        self.scoring = turns.cost.share(SCORING_SHARE) if len(names) > 1 else FREE
        """What is left for trials and for the election."""
        paid = task.defence in rejection.RULES and not task.validation and tolerated(len(names))
        self._rejecting = turns.cost.share(REJECTION_SHARE) if paid else FREE
        self._spare_rows = 8 * count_noise * (1 if task.mechanism == "gaussian" else 3)
        self.watch, self._record = Watch(len(names)), Record(turns, names)
        self._checkpoints: deque[tuple[int, Any]] = deque(maxlen=_CHECKPOINTS)
        """Each recent round's number and starting state."""
        self._exhibits: deque[trial.Exhibit] = deque(maxlen=GRACE + 1)
        self._undone = 0
        self._unpaid: Counter[int] = Counter()
        self._shielded: set[int] = set()
        """Seats that the validation rows have dropped. Those rows may be hostile, and a seat that
        is left out drifts away, so from then on only a forgery counts against it."""

    @property
    def kept_back(self) -> Cost:
        return self.scoring + self._rejecting

    @property
    def noise(self) -> float:
        """In a pooled sum, as a multiple of one provider's."""
        factors = [self.weights[seat] / rows for seat, rows in self.claimed.items()]
        return math.sqrt(math.fsum(factor * factor for factor in factors))

    def pool(self, released: Released) -> Pooled:
        """Combine the releases of a step that is no round."""
        if not self._on:
            return released.pool(self.claimed)
        if isinstance(released.step, Keys):
            return statistics.pool_keys(released, self.claimed)
        updates = Updates.of(released, self.claimed, self.weights)
        updates = updates.among(self._trusted(updates.seats) or updates.seats)
        pooled, left_out = statistics.pool_sums(updates, self.watch.hostile)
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
        updates = updates.bounded(self._spare_rows)
        if task.defence == "dcr" and tolerated(len(self.claimed)):
            for seat in watch.observe(self._turns.round, updates, forged, twins, self._shielded):
                self._record.suspected(seat, watch.suspects[seat])
        faulty = {*forged, *twins}
        seats = [seat for seat in self._trusted(updates.seats) if seat not in faulty]
        counted = updates.among(seats or updates.seats)
        hostile = max(watch.hostile - len(faulty - watch.suspects.keys()), 0)
        counted, hostile = yield from self._reject(learner, state, counted, hostile)
        applied = aggregate(counted, hostile)

        self._record.dropped(set(updates.seats) - set(counted.seats))
        self._unpaid.update(faulty - watch.suspects.keys())
        self._checkpoints.append((self._turns.round, state))
        if watch.suspects:
            self._exhibits.append(trial.Exhibit.of(state, applied, updates))
        return (yield from self._judge(learner, learner.advance(state, applied)))

    def credit(self, seat: int) -> int:
        """A point a round, and less for a provider of under half the usual rows."""
        watch = self.watch
        if seat in watch.expelled or watch.agreement.absent(seat):
            return 0
        rounds = self._turns.contributed[seat] - self._unpaid[seat]
        if seat in watch.suspects and seat not in self._shielded:
            rounds -= self._turns.round - watch.suspects[seat].since + 1
        size = min(2 * self.weights[seat] / median(self.weights.values()), 1.0)
        return max(round(rounds * size), 0)

    def report(self) -> dict[str, Any]:
        return self._record.report(
            capped=[seat for seat, rows in self.claimed.items() if self.weights[seat] < rows],
            idle=[seat for seat in self.claimed if self.watch.agreement.absent(seat)],
        )

    def _trusted(self, seats: Sequence[int]) -> tuple[int, ...]:
        return tuple(seat for seat in seats if seat not in self.watch.suspects)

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

    def _judge(self, learner: Learner[Any], state: Any) -> Calling[Any]:
        """Clear or expel each suspect whose grace has run out."""
        watch, number = self.watch, self._turns.round
        due = {seat: watch.suspects[seat] for seat in watch.due(number)}
        proven = [seat for seat, suspicion in due.items() if len(suspicion.forgeries) > 1]
        accused = [
            seat
            for seat, suspicion in due.items()
            if suspicion.offences and seat not in proven and seat not in self._shielded
        ]
        verdicts = (yield from self._try(learner, accused)) if accused else {}
        for seat, suspicion in due.items():
            if seat in proven or (seat in verdicts and verdicts[seat].harmful):
                if watch.expel(seat):
                    self._turns.active = tuple(s for s in self._turns.active if s != seat)
                    state, back_to = self._roll_back(state, suspicion.onset, suspicion.since)
                    self._record.expelled(seat, suspicion, verdicts.get(seat), back_to)
            elif not watch.agreement.absent(seat):
                watch.clear(seat, number, different=suspicion.offences > 0)
                why = "it differs, with no sign of harm" if suspicion.offences else "it fits again"
                self._record.cleared(seat, why)
        return state

    def _try(self, learner: Learner[Any], accused: list[int]) -> Calling[dict[int, trial.Verdict]]:
        scorers, levels = self._trusted(self._turns.active), self.watch.levels
        peers = sorted(scorers, key=lambda seat: -levels.get(seat, 0.0))[: trial.PEERS]
        models = [trial.led_to(learner, self._exhibits, seat) for seat in (*accused, *peers)]
        cost = self.scoring.share(_TRIAL)
        self.scoring -= cost
        step = election.scoring("trial scores", [*models, learner.model(learner.start())], cost)
        return trial.verdicts((yield from self._turns.call(step, scorers)), self.claimed, accused)

    def _roll_back(self, state: Any, onset: int, since: int) -> tuple[Any, int | None]:
        """Undo the rounds that counted an offender's straying updates, and all since.

        Their privacy is spent, so no more than half of a job's rounds are ever undone.
        """
        affordable = self._turns.rounds // 2 - self._undone
        for at, (number, checkpoint) in enumerate(self._checkpoints):
            if onset <= number < since and (lost := len(self._checkpoints) - at) <= affordable:
                self._undone += lost
                for _ in range(lost):
                    self._checkpoints.pop()
                return checkpoint, number - 1
        return state, None
