"""Choose the features and the training from public facts: column types, noisy counts and ε."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from assay_core.base.errors import InputError, LimitError
from assay_core.base.exact import total
from assay_core.features import arrays, encoder
from assay_core.features.encoding import Encoding, survey
from assay_core.features.feature_map import Features, Recipe
from assay_core.features.fourier import WAVES, with_waves
from assay_core.features.target import Target, distinct
from assay_core.features.vocabulary import MOST_TERMS, Vocabulary, context_graph, telling_terms
from assay_core.features.whitening import whiten
from assay_core.models.learner import Learner
from assay_core.models.linear.descent import Descent
from assay_core.models.neural import planning as neural
from assay_core.models.task import Task
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples, Outer, Purpose

MOST_WEIGHTS = 2_000_000
MOST_TABLE_COLUMNS = 2_000
"""Numbers and declared categories together."""

_LONG_TEXT = 1_500
_TERMS_SIGNAL = 45.0
"""Above this signal (see `_with_text`), single terms stand out of the noise."""
_SHORT_TEXT = 500
"""In a shorter text one word often decides, so terms pay for themselves at a lower signal."""


def check(task: Task) -> None:
    """Raise what can be known before any budget is spent."""
    target, names = task.target, [column.name for column in task.features]
    if target.type not in ("number", "category"):
        raise InputError(
            "target_unfit",
            f"The target {target.name!r} has the type {target.type}. Choose a number or a label.",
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
                f"axes of up to {arrays.MOST_STEPS:,}, with up to {arrays.MOST_CHANNELS} channels "
                f"and {arrays.MOST_VALUES:,} values a row.",
            )
    needed = {"graph": "text", "cnn": "array"}.get(task.model)
    if needed and all(column.type != needed for column in task.features):
        raise InputError(
            "model_unfit",
            f"The model {task.model!r} needs a feature of the type {needed}. Try the model 'auto'.",
        )
    if task.model in ("mlp", "cnn"):
        neural.check(task)
    _check_size(task, len(target.categories) or 1)


def prepare(task: Task, allocator: BudgetAllocator, labels: Target | None) -> Asking[Learner[Any]]:
    """Ask for the one-off statistics, and return a learner whose rounds spend the rest."""
    encoding, target = yield from survey(task.features, task.target, allocator, labels)
    if task.model in ("mlp", "cnn"):
        return neural.prepare(task, encoding, target, allocator)
    _check_size(task, target.outputs)
    linear = task.model == "linear"
    features = Features(encoding, Recipe(raw=linear, levelled=not (linear or target.scale)), {})
    # Laplace noise grows with the size of a release, by more than waves would gain.
    if encoding.width and not linear and task.mechanism == "gaussian":
        features = yield from with_waves(features, allocator)
    vocabulary = Vocabulary(features, np.zeros((target.outputs, 0)))
    if encoding.of("text"):
        vocabulary = yield from _with_text(task, features, target, allocator)
    features, curvature = yield from _whitened(vocabulary.features, allocator, bool(target.scale))
    noise = allocator.noise(target.outputs * (features.size + 2), allocator.left)
    return Descent(
        features, target, vocabulary.first, curvature, allocator.left, noise, task.rounds
    )


def _with_text(
    task: Task, features: Features, target: Target, allocator: BudgetAllocator
) -> Asking[Vocabulary]:
    """Word vectors where they can read the texts, and terms where the rows can pay for them."""
    if task.encoder and task.model == "auto":
        characters, foreign = yield from _texts(features.encoding, allocator)
        if foreign < 0.3:
            features = features.adding({"encoder": task.encoder})
            shares = np.array(target.shares or [0.5, 0.5])
            signal = math.sqrt(total(shares * shares) / characters) / allocator.noise(
                1, allocator.left
            )
            brevity = min(characters / _SHORT_TEXT, 1.0)
            if signal < _TERMS_SIGNAL * brevity * brevity:
                return Vocabulary(features, np.zeros((target.outputs, 0)))
    vocabulary = yield from telling_terms(features, target, allocator)
    if task.model == "graph":
        return (yield from context_graph(vocabulary, target, allocator))
    return vocabulary


def _texts(encoding: Encoding, allocator: BudgetAllocator) -> Asking[tuple[float, float]]:
    """The texts' mean length, and the share of the rows that are mostly not in Latin letters."""

    def measure(examples: Examples) -> list[Outer]:
        starts = [text[:_LONG_TEXT] for text in encoding.texts(examples.rows)]
        facts = [
            (len(text) / _LONG_TEXT, 2 * len(text.encode("ascii", "ignore")) < len(text))
            for text in starts
        ]
        return [Outer(np.array(facts, np.float32).reshape(-1, 2))]

    pooled = yield allocator.sum("text length", measure, 2, math.sqrt(2), error=0.02, most=0.01)
    (length, foreign), noise = (pooled.total / pooled.rows).tolist(), pooled.sigma / pooled.rows
    return max(length, 0.02, noise) * _LONG_TEXT, foreign - noise


def _whitened(
    features: Features, allocator: BudgetAllocator, regression: bool
) -> Asking[tuple[Features, float]]:
    """The whitened features, and their largest variance in any direction."""
    encoding, recipe = features.encoding, features.recipe
    if not features.width:
        return features, 0.1
    parts = bool(encoding.width) + len(encoding.of("array")) + bool(recipe.encoder)
    # The share of the variance in the strongest direction, if no covariance tells otherwise.
    usual = 0.06 if recipe.encoder and parts == 1 else 0.15
    if regression and usual > 0.1:  # A step that is too long does more harm here.
        usual = max(0.3, 1 / math.sqrt(encoding.width or 1)) if recipe.waves else 0.8
    reach = 1.2 * math.sqrt(parts)
    whitening, curvature = yield from whiten(
        "features",
        features.remembered,
        features.width,
        reach,
        allocator,
        most=0.1,
        floor=0.003,
        usual=usual,
        purpose=Purpose.FEATURE_MEAN,
    )
    return features.whitened(whitening), curvature


def _check_size(task: Task, outputs: int) -> None:
    table = sum((c.type == "number") + len(c.categories) for c in task.features)
    width = table + WAVES
    if any(column.type == "text" for column in task.features):
        width += MOST_TERMS + encoder.WIDTH
    if task.model not in ("mlp", "cnn"):
        shapes = [column.shape for column in task.features if column.type == "array"]
        width += sum(map(math.prod if task.model == "linear" else arrays.width, shapes))
    if table > MOST_TABLE_COLUMNS or outputs * width > MOST_WEIGHTS:
        raise LimitError(
            "model_too_large",
            f"The model would have {table:,} numbers and categories and {outputs * width:,} "
            f"weights. The limits are {MOST_TABLE_COLUMNS:,} and {MOST_WEIGHTS:,}. Use fewer "
            "features or labels.",
        )
