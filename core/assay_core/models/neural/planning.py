"""Choose a network, its batches and its rate from public facts."""

from __future__ import annotations

import math
from typing import NamedTuple

from assay_core.features.encoding import Encoding
from assay_core.features.feature_map import Recipe
from assay_core.features.target import Target
from assay_core.models.encoder_choice import choose_encoder
from assay_core.models.family import Demand
from assay_core.models.header import Header
from assay_core.models.neural import CNN, MLP, built_in, inputs, own
from assay_core.models.neural.averaging import Averaging
from assay_core.models.neural.descent import MOMENTUM, Descent
from assay_core.models.neural.design import Design
from assay_core.models.neural.trainable import CLIP, Trainable, TrainableNetwork
from assay_core.models.task import Task
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Schedule

ROUNDS = 20
SEALED_ROUNDS = 60
MOST_FULL_ROUNDS = 100
MOST_STEPS = 64
"""Beyond this many steps a round, the batches grow instead."""
MOST_WEIGHTS = 1_000_000
BUCKETS = 2048
"""For hashed terms, where the providers hold no encoder."""
STEEPEST = 0.75
"""The highest learning rate of a step with the usual batch."""


class Pace(NamedTuple):
    """How a network is trained in open mode."""

    batch: int
    wander: float
    """How far the noise of all rounds together may move a weight."""


USUAL = Pace(256, 0.08)
IMAGES = Pace(1_024, 0.12)
"""An `mlp` that labels images learns as much in fewer, larger steps. On a table those diverge."""


def array_width(task: Task) -> int:
    """Arrays do not count towards the limit on weights: `prepare` narrows the hidden layer."""
    return 0


def most_rounds(task: Task, sealed: bool) -> int:
    """How often training may pass over each row."""
    shared_rows = task.series and not task.series.in_units
    return task.rounds or (MOST_FULL_ROUNDS if shared_rows else SEALED_ROUNDS if sealed else ROUNDS)


def demand(task: Task, sealed: bool) -> Demand:
    """Of a requester's own network."""
    computation = own.checked(task)
    return Demand(computation.weights, computation.arithmetic, most_rounds(task, sealed))


def prepare(
    task: Task, encoding: Encoding, target: Target, allocator: BudgetAllocator
) -> Asking[Averaging | Descent]:
    if task.network:
        trainable = own.trainable(task, encoding, target)
        return learner(trainable, task, allocator, task.network.learning_rate)
    encoder = (yield from choose_encoder(task, encoding, allocator)).encoder
    recipe = Recipe(encoder=encoder, buckets=0 if encoder or not encoding.of("text") else BUCKETS)
    header = Header(target=target, encoding=encoding, recipe=recipe, head=task.family.head)
    images = task.family is MLP and built_in.has_images(inputs.shapes(header))
    if images:
        header = header.model_copy(update={"settings": inputs.MLP_SETTINGS})
    _, width = built_in.network(inputs.shapes(header), task.family is CNN, ())
    hidden = 128 if task.family is MLP and encoding.of("array") else 32
    header = header.model_copy(update={"layers": (max(min(hidden, MOST_WEIGHTS // width), 2),)})
    pace = IMAGES if images and not target.scale else USUAL
    return learner(TrainableNetwork(Design.of(header)), task, allocator, pace=pace)


def learner(
    trainable: Trainable,
    task: Task,
    allocator: BudgetAllocator,
    learning_rate: float | None = None,
    pace: Pace = USUAL,
) -> Averaging | Descent:
    """A learner whose rounds spend all that is left. `learning_rate` is for a mean gradient."""
    row_counts = allocator.row_counts
    if row_counts.sealed:
        rounds = most_rounds(task, sealed=True)
        cost = allocator.left.share(1 / rounds)
        noise = CLIP / cost.mu * row_counts.noise * math.sqrt(rounds) / allocator.rows
        rate = learning_rate or min(USUAL.wander * (1 - MOMENTUM) / noise, STEEPEST)
        return Descent(trainable, rounds, cost, rate)

    rows = allocator.rows / len(row_counts.rows)
    steps = min(max(round(rows / pace.batch), 1), MOST_STEPS)
    rounds = ROUNDS
    if task.series and not task.series.in_units:  # Examples that share rows cannot be sampled.
        rounds, steps = min(rounds * steps, MOST_FULL_ROUNDS), 1
    schedule = Schedule(task.rounds or rounds, steps, allocator.left)
    # The rate is as high as the noise allows, or else as the largest provider's steps stay stable.
    noise = CLIP * schedule.nominal_noise * row_counts.noise * math.sqrt(steps * schedule.rounds)
    steepest = STEEPEST * max(min(rows / steps, pace.batch) / USUAL.batch, 1)
    rate = min(pace.wander * len(row_counts.rows) / noise, steepest * steps / max(row_counts.rows))
    rate = learning_rate * steps / rows if learning_rate else rate
    # The proximal step of FedProx, which is stable at any strength.
    keep = 1 / (1 + task.proximal * rate * rows / steps)
    return Averaging(trainable, schedule, rate, rows, keep)
