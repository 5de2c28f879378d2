"""Choose the features and the training from public facts: column types, noisy counts and ε."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from assay_core.errors import InputError, LimitError
from assay_core.learning import arrays
from assay_core.learning.descent import Descent
from assay_core.learning.encoding import survey
from assay_core.learning.features import Features, Recipe
from assay_core.learning.learner import Asking, Census, Learner
from assay_core.learning.purse import Purse
from assay_core.learning.target import distinct
from assay_core.learning.waves import with_waves
from assay_core.learning.whitening import whiten
from assay_core.privacy.accounting import Cost
from assay_core.protocol.task import Task

MOST_WEIGHTS = 2_000_000
ROUNDS = 20
USUAL = 0.15
TUSUAL = 0.06
DENSE_MOST, DENSE_FLOOR = 0.12, 0.003


def check(task: Task) -> None:
    """Raise what can be known before any budget is spent."""
    target, names = task.target, [column.name for column in task.features]
    if target.type not in ("number", "category"):
        raise InputError(
            "target_unfit",
            f"The target {target.name!r} has the type {target.type}. Choose a number or a category.",
        )
    if len({target.name, *names}) <= len(names):
        raise InputError("features_repeated", "Name each feature once, and not the target.")
    if target.type == "category" and len(distinct(target.categories)) == 1:
        raise InputError("too_few_labels", f"Name at least two labels of {target.name!r}.")
    for column in task.features:
        if column.type == "array" and not arrays.usable(column.shape):
            raise LimitError(
                "array_unfit",
                f"The array {column.name!r} has the shape {column.shape}. A model takes 1 to 3 "
                f"axes, {arrays.MOST_CHANNELS} channels and {arrays.MOST_VALUES:,} values a row.",
            )
    needed = {"graph": "text", "cnn": "array"}.get(task.model)
    if needed and all(column.type != needed for column in task.features):
        raise InputError(
            "model_unfit",
            f"The model {task.model!r} needs a feature of the type {needed}. Try the model 'auto'.",
        )


def prepare(task: Task, census: Census, allowance: Cost) -> Asking[Learner[Any]]:
    """Ask for the one-off statistics, and return a learner whose rounds spend the rest."""
    check(task)
    if task.model in ("mlp", "cnn"):
        neural = importlib.import_module("assay_core.learning.neural")
        learner: Learner[Any] = yield from neural.prepare(task, census, allowance)
        return learner

    purse = Purse(allowance, census, task.mechanism)
    encoding, target = yield from survey(task, purse)
    features = Features(encoding, Recipe(raw=task.model == "linear"), {})
    if encoding.width and task.model == "auto":
        features = yield from with_waves(features, purse)
    if encoding.of("text"):
        if task.encoder and task.model == "auto":
            features = features.adding({"encoder": task.encoder})
        else:
            terms, weights = np.arange(4096, dtype=np.int32), np.ones(4096, np.float32)
            features = features.adding({"buckets": 4096}, terms=terms, **{"terms.weights": weights})
    curvature = 0.1
    if features.width:
        parts = bool(encoding.width) + len(encoding.of("array")) + bool(features.recipe.encoder)
        reach = 1.2 * math.sqrt(parts)
        whitening, curvature = yield from whiten(
            "features",
            features.remembered,
            features.width,
            reach,
            purse,
            most=DENSE_MOST,
            floor=DENSE_FLOOR,
            usual=USUAL if encoding.width else TUSUAL,
        )
        features = features.whitened("dense", whitening)
    rounds = task.rounds or ROUNDS
    cost = Cost(mu2=purse.left.mu2 // rounds)
    noise = purse.noise(target.outputs * (features.size + 1), cost)
    return Descent(features, target, rounds, cost, curvature, noise)
