"""The part of a job's program that runs on sealed sums. When a sum is wrecked, it hands over."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from assay_core.aggregation.calls import Calling
from assay_core.aggregation.masked import SEALED_GRID, Seal, unmask
from assay_core.base import exact
from assay_core.defence.pipeline import UNLABELLED, DefencePipeline
from assay_core.models.learner import Learner
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import Step, Sum
from assay_core.workflows.state import Turns
from assay_core.workflows.training.quality import checks

_CHECKS = 3
"""How often during training the members score the model, openly and on held-out rows."""


class Sealed:
    def __init__(self, turns: Turns, organisations: Sequence[str]) -> None:
        self._turns, self._organisations = turns, organisations
        self.seal: Seal | None = Seal.over(organisations, turns.seats)
        """None once the job has gone on in open mode."""
        self.rounds = 0
        self.fell_back: str | None = None

    @property
    def report(self) -> dict[str, Any]:
        return {"rounds": self.rounds, "fell_back": self.fell_back}

    def one_off(self, step: Step, rows: Mapping[int, float]) -> Calling[Pooled | None]:
        """None if the step has to be put to the members openly."""
        pooled = None
        while self.seal and isinstance(step, Sum) and pooled is None:
            pooled = yield from self._sum(step, rows, UNLABELLED)
        return pooled

    def train(self, learner: Learner[Any], guard: DefencePipeline, kept_back: Cost) -> Calling[Any]:
        """Run rounds while the seal holds and the cost allows. Returns the last sound state."""
        turns, every = self._turns, -(-learner.rounds // (_CHECKS + 1))
        state = checkpoint = learner.start()
        best, sound_rounds = math.inf, 0
        while self.seal and turns.next_round(step := learner.step(state), kept_back):
            if not isinstance(step, Sum):
                raise TypeError(f"{step.name!r} cannot be sealed")
            if (pooled := (yield from self._sum(step, guard.claimed, 1.1))) is None:
                continue
            turns.contributed.update(self.seal.roster)
            state, self.rounds = learner.advance(state, pooled), self.rounds + 1
            if turns.round % every == 0 and turns.round < turns.rounds:
                best = yield from self._watch(learner.model(state), best)
                if self.seal is None:
                    state, self.rounds = checkpoint, sound_rounds
                checkpoint, sound_rounds = state, self.rounds
            yield from turns.good_enough(learner, state, guard.pool)
        return state

    def _sum(self, step: Sum, rows: Mapping[int, float], slack: float) -> Calling[Pooled | None]:
        """None if a member was lost or the sum is wrecked. What was released stays charged."""
        assert self.seal
        seal, sigma = self.seal, step.sigma("gaussian")
        if 2 * max(rows.values()) * step.clip / sigma * SEALED_GRID > seal.reach:
            self._open(f"The {step.name} is too large for a sealed sum.")
            return None
        released = yield from self._turns.call(step, seal.roster, seal)
        if len(released.participants) < len(seal.roster):
            self._turns.notes.append("A member was lost, so the step is run again without it.")
            self.seal = Seal.over(self._organisations, released.participants)
            if self.seal.honest == 1:
                self._open("Too few organisations are left to share the noise.")
            return None
        total = unmask(released.values.values(), step.size).astype(float)
        total *= sigma / SEALED_GRID
        counted, noise = math.fsum(rows[seat] for seat in seal.roster), sigma * seal.noise
        # The counts are noisy too, and matter when there are few rows.
        most = slack * step.clip * counted + noise * (math.sqrt(step.size) + 50)
        if exact.length(total) > most:
            self._open(f"The sum of the {step.name} is longer than honest members can make it.")
            return None
        return Pooled(total, counted, noise)

    def _watch(self, model: Model, best: float) -> Calling[float]:
        """Give the seal up if the model has clearly got worse, or clearly learns nothing."""
        step = checks.check_step(model, self._turns.held_out_room.share(0.2), "model's error")
        released = yield from self._turns.call(step)
        own, trivial = (
            [checks.loss(released.of(seat), released.sigma, at) for seat in released.participants]
            for at in (1, 2)
        )
        loss, baseline = median(mean for mean, _ in own), median(mean for mean, _ in trivial)
        doubt = 4 * median(error for _, error in own) / math.sqrt(len(own))
        if loss - doubt > min(0.97 * baseline, best + doubt):
            self._open("The members find the model wrecked, so it is rolled back.")
        return min(best, loss)

    def _open(self, cause: str) -> None:
        self.seal, self.fell_back = None, cause
        self._turns.notes.append(f"{cause} The job goes on in open mode.")
