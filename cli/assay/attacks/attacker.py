"""A hostile participant in one job. The testbed and the simulation both release through it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from assay_core.aggregation.calls import Call
from assay_core.base.exact import Floats
from assay_core.data.manifest import Rows
from assay_core.defence.outliers import Observation
from assay_core.defence.parameter_groups import group_levels
from assay_core.defence.pipeline import DEFENCES
from assay_core.models.task import Task
from assay_core.privacy.grid import Whole, pack_values, unpack_values
from assay_core.privacy.steps import (
    GRID,
    Dealt,
    Examples,
    Exchange,
    Purpose,
    Separate,
    SparseHistogram,
    Step,
    Sum,
)
from assay_core.workflows.training.program import TrainingProgram
from assay_core.workflows.workflow import Program
from assay_node.privacy.filter import PrivacyFilter, without_noise

_UNDER = 0.75
"""The share of each threshold that a stealthy attacker aims for. Noise adds the rest."""
_TRIES = 12


@dataclass(frozen=True)
class View:
    """What an attacker knows in a round, in grid units."""

    own: Floats
    """Its own release."""
    honest: Floats
    """The others' releases, scaled to its own rows."""
    random: np.random.Generator
    earlier: Floats
    """The mean of `honest` when it last forged, or at first its own release."""


def updating(call: Call) -> bool:
    """Whether the call is for a round's update."""
    return call.phase == "training" and not scoring(call)


def scoring(call: Call) -> bool:
    late = call.phase in ("election", "quality") and not testifying(call)
    return late or call.step.purpose is Purpose.SCORES


def testifying(call: Call) -> bool:
    """Whether the call is for a statistic of the defence against backdoors."""
    return call.step.purpose is Purpose.MAJORITY


@dataclass(frozen=True)
class Attack:
    """What a hostile provider does to its rows or its releases, and when."""

    poison: Callable[[Rows, Task], Rows] | None = None
    forge: Callable[[View], Floats] | None = None
    when: Callable[[Call], bool] = updating
    boost: float = 1.0
    """How many times over the poison's effect on an update is sent."""
    stealthy: bool = False
    """Whether it sends only as much of that effect as stays under the defence's thresholds."""
    signs: bool = True
    otherwise: Attack | None = None
    """What it does in the calls in which this attack does not act."""


class Attacker:
    """Carries out one attack in one job."""

    def __init__(
        self,
        attack: Attack,
        program: Program[Any],
        participant: int,
        clean: Examples,
        open_filter: Callable[[Examples], PrivacyFilter],
    ) -> None:
        assert isinstance(program, TrainingProgram), "the attacks are on training"
        self._attack, self._program, self._participant = attack, program, participant
        self._clean, self._open_filter = clean, open_filter
        self._filter, self._random = open_filter(clean), np.random.default_rng()
        self._smuggled: Floats | float = 0.0
        self._earlier: Floats | None = None
        self._other = attack.otherwise and Attacker(
            attack.otherwise, program, participant, clean, open_filter
        )

    @cached_property
    def poisoned(self) -> Examples:
        assert self._attack.poison
        return Examples(self._attack.poison(self._clean.rows, self._program.task))

    def release(
        self, call: Call, number: int, context: str, seen: Mapping[int, Whole], public: bytes = b""
    ) -> bytes:
        """`seen` are the others' latest releases, and `public` an answer that reads no rows."""
        attack, step = self._attack, call.step.at(self._participant)
        seen = {} if isinstance(call.step, Separate) else seen  # The others' have other sizes.
        acts = attack.when(call)
        if self._other and not acts:
            return self._other.release(call, number, context, seen, public)
        # Only a plain, open sum can be told apart from its noise, and so be scaled without it.
        scaled = (attack.stealthy or attack.boost != 1) and isinstance(step, Sum) and not call.seal
        scaled = scaled and not isinstance(step, Dealt)
        used = self._poisoned_filter if acts and attack.poison and not scaled else self._filter
        payload = public or used.release(step, number, context, call.seal)
        if (
            not acts
            or isinstance(step, SparseHistogram | Exchange | Separate)
            or not (scaled or attack.forge)
        ):
            return payload
        own = unpack_values(payload, step.size).astype(np.float64)
        if attack.forge:
            honest, earlier = self._like(own, seen), self._earlier
            self._earlier = honest.mean(axis=0)
            earlier = earlier if earlier is not None and earlier.shape == own.shape else own
            return pack_values(np.rint(attack.forge(View(own, honest, self._random, earlier))))
        effect = self._exact(step, self._poisoned_filter) - self._exact(step, self._filter)
        push = effect * (self._unnoticed(effect) if attack.stealthy else attack.boost)
        self._smuggled = self._smuggled + push
        return pack_values(np.rint(own + push))

    @cached_property
    def _poisoned_filter(self) -> PrivacyFilter:
        return self._open_filter(self.poisoned)

    def _like(self, own: Floats, seen: Mapping[int, Whole]) -> Floats:
        """Until it has seen two updates of others, its own has to stand in for them."""
        others = [participant for participant in seen if participant != self._participant]
        if len(others) < 2 or not self._program.state.round:
            return np.stack([own, own])
        rows = self._program.pooling.weights.claimed
        return np.stack(
            [
                seen[participant] * (rows[self._participant] / rows[participant])
                for participant in others
            ]
        )

    def _exact(self, step: Step, own: PrivacyFilter) -> Floats:
        assert isinstance(step, Sum)
        seen = own.seen_by(step)
        weights = seen.weights * (1 - step.held_out / step.sampled)
        total = without_noise(step, seen.examples, weights)
        return total * (GRID / step.sigma(self._program.task.mechanism))

    def _unnoticed(self, effect: Floats) -> float:
        """It replays the defence, as every member does, and reads its own distances there."""
        detector, square = self._program.defence.detector, float(effect @ effect)
        if (seen := detector.latest) is None or self._participant not in seen.updates.participants:
            return float(not DEFENCES[self._program.task.defence].outliers)
        if not square:
            return 0.0
        at, rows, ever = (
            seen.updates.participants.index(self._participant),
            self._program.pooling.weights.claimed[self._participant],
            seen.ever,
        )
        in_a_round = math.sqrt(_UNDER / 2 * seen.now.thresholds[at] / square) * rows
        room = max(_UNDER - ever.levels[at], 0) * ever.thresholds[at] * rows * rows / 2
        along = max(float(np.sum(self._smuggled * effect)) / square, 0.0)
        push = float(min(in_a_round, math.sqrt(along * along + room / square) - along))
        for _ in range(_TRIES):
            if _groups_after(seen, at, push * effect) < _UNDER:
                return push
            push *= 0.8
        return 0.0


def _groups_after(seen: Observation, at: int, push: Floats) -> float:
    """A participant's level in the parameter groups, had it added `push` to its latest update."""
    updates, levels = seen.updates, []
    for values, rounds in (
        (updates.values, np.ones_like(seen.rounds)),
        (seen.totals, seen.rounds),
    ):
        pushed = values.copy()
        pushed[at] += push
        levels.append(group_levels(updates, seen.groups, pushed, rounds)[at])
    return float(max(levels))
