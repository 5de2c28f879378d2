"""Measure the majority's mean array of each label."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from assay_core.aggregation.aggregates import Array
from assay_core.base.exact import Floats, middle, total
from assay_core.base.frozen import Frozen
from assay_core.defence.majority.witnesses import Draft, Hearing, Ruling, Testimony, Witnesses
from assay_core.models.checks import Check
from assay_core.models.majority import classes
from assay_core.models.majority.query import Query
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Examples, Outer, Sum

_COUNT = 0.5
"""The weight of a row's count, beside its direction of length 1."""
CLIP = math.sqrt(1 + _COUNT * _COUNT)
_FEWEST = 8.0
"""In deviations of a sum's noise: with fewer rows of a label, an organisation's mean is unknown."""
_APART = 3.5
"""In standard errors: two means differ if they lie so much farther apart than noise puts them."""
_MIXED, _UNLIKE = 2.8, 0.04
"""A mean is mixed with other labels' rows if it falls so many standard errors short of the usual
one. Honest plants may differ by that share beside their noise."""
_TOGETHER = 3
"""The most organisations whose evidence for one label is added up."""
_ACCOMPLICE = 3.0
"""Once one has mixed a label's mean, so many times less evidence leaves out another's."""
_STRICTER, _STRICT_ROWS = 4.0, 0.12
"""Risks count so many times over for labels whose means are mixed, and less so where those labels
have more than this share of the rows. The mixing may be an honest difference."""
_MOST_ENTRIES = 1 << 16
_LEAST_RISK, _REACH, _MARGIN = 0.46, 0.7, 7.5
"""Risks are in units of the mean squared distance of a label's mean from the centre."""


class Means(Frozen):
    """The check's tensors, and the organisations whose own means are among them."""

    tensors: dict[str, Array]
    elsewhere: tuple[str, ...]


def drafts(model: Model, cost: Cost) -> Hearing[list[Draft]]:
    labels, width = len(model.labels), classes.width(model.header, model.tensors)
    if not 0 < labels * width <= _MOST_ENTRIES:
        return []

    def measure(examples: Examples) -> list[Outer]:
        rows = classes.directions(model.header.features_with(model.tensors), examples)
        held = model.header.target.truth(examples)[:, None] == np.arange(labels)
        counts = np.full((len(rows), 1), _COUNT, np.float32)
        return [Outer(np.hstack([rows, counts]), held.astype(np.float32))]

    heard: Testimony = yield Sum("majority's labels", measure, labels * (width + 1), CLIP, cost)
    found: Means = yield Ruling(Means, lambda: _means(heard.witnesses(), labels))
    tensors = {name: tensor.astype(np.float32) for name, tensor in found.tensors.items()}
    check = Check(kind="classes", threshold=_LEAST_RISK)
    tried = tensors | {"factors": np.ones(labels, np.float32)}
    limits = _LEAST_RISK, _REACH, _MARGIN
    return [
        Draft(check, tried, *limits, _all_usual, lambda _: tensors, found.elsewhere, most=_REACH)
    ]


def _all_usual(_: Query, risk: Any) -> Any:
    """The means themselves show which plants differ."""
    return np.ones_like(risk)


def _means(heard: Witnesses, labels: int) -> Means:
    released = heard.totals.reshape(len(heard.names), labels, -1)
    sigmas, hostile = heard.sigmas[:, None], heard.hostile
    counts = np.clip(released[:, :, -1] / _COUNT, sigmas, np.maximum(heard.rows[:, None], sigmas))
    means, noise = released[:, :, :-1] / counts[:, :, None], sigmas / counts
    known = counts > _FEWEST * sigmas

    def pooled(without: Any) -> tuple[Floats, Floats, Floats]:
        """Each label's mean, its noise, and each organisation's share in it."""
        most = 2 * np.sort(counts, axis=0)[-1 - hostile]
        shares = np.where(without, 0.0, np.minimum(counts, most))
        shares = shares / total(shares)
        return total(shares[:, :, None] * means), np.sqrt(total(np.square(shares * noise))), shares

    # An honest organisation can disagree with all hostile ones. One disagreement more counts.
    apart = np.sort(_disagreements(means, noise), axis=1)[:, -1 - hostile]
    far = _worst(apart / _APART, hostile)
    first, _, shares = pooled(far)
    short = np.where(known, _shortfalls(means, noise, first, shares), 0.0)
    levels = np.maximum(apart / _APART, _mixing(short, hostile))
    differs = _worst(levels, hostile)
    # Where one has been found, its accomplices need less evidence.
    *usual, _ = pooled(_worst(_ACCOMPLICE * levels, hostile) & differs.any(axis=0))

    # A backdoor changes the mean of one label, and another operating point changes most of them.
    changed, held = np.count_nonzero(differs & known, axis=1), np.count_nonzero(known, axis=1)
    plants = np.flatnonzero((changed >= min(labels - 1, 2)) & (2 * changed >= held))
    own = [
        (
            np.where(known[at, :, None], means[at], usual[0]),
            np.where(known[at], noise[at], usual[1]),
        )
        for at in plants
    ]
    points, errors = map(np.array, zip(usual, *own, strict=True))
    squares = np.maximum(_squares(points) - points.shape[2] * errors * errors, 0)
    doubts = np.maximum(errors - np.min(errors), 0)
    size = max(float(middle(squares[0])), 1e-3)
    tensors = {"means": points, "offsets": -squares / 2, "doubts": doubts}
    tensors = {name: tensor / size for name, tensor in tensors.items()}
    mixed = np.delete(differs & known, plants, axis=0).any(axis=0)
    affected = total(total(counts)[mixed]) / total(total(counts))
    factor = 1 + (_STRICTER - 1) * _STRICT_ROWS / max(affected, _STRICT_ROWS)
    tensors["factors"] = np.where(mixed, factor, 1.0)
    return Means.model_construct(tensors=tensors, elsewhere=tuple(heard.names[at] for at in plants))


def _worst(levels: Floats, most: int) -> Any:
    """For each label, the organisations whose level is above 1, and at most `most` of them."""
    ranks = np.argsort(np.argsort(-levels, axis=0, kind="stable"), axis=0, kind="stable")
    return (levels > 1) & (ranks < most)


def _mixing(shortfalls: Floats, hostile: int) -> Floats:
    """Above 1 for a mixed mean. The worst of each label also counts with the next ones' evidence.

    Chance gives larger shortfalls among more organisations, so the limit grows with them.
    """
    worst = np.sort(shortfalls, axis=0)[::-1][: min(max(hostile, 1), _TOGETHER)]
    together = np.maximum(total(worst) / math.sqrt(len(worst)), worst[0])
    limit = _MIXED * max(len(shortfalls).bit_length() / 4, 1)
    return np.asarray(np.where(shortfalls == worst[0], together, shortfalls) / limit)


def _shortfalls(means: Floats, noise: Floats, usual: Floats, shares: Floats) -> Floats:
    """In standard errors: how far each mean stays behind the others' mean, along that mean."""
    others = (usual - shares[:, :, None] * means) / np.maximum(1 - shares, 1e-6)[:, :, None]
    along = total(np.moveaxis(means * others, -1, 0))
    expected = total(shares * along)
    scale = np.square(noise / _COUNT) + _UNLIKE * _UNLIKE  # The count is noisy too.
    errors = np.square(noise) * _squares(others) + scale * expected * expected
    return np.asarray((expected - along) / np.sqrt(np.maximum(errors, 1e-12)))


def _disagreements(means: Floats, noise: Floats) -> Floats:
    """(organisations, organisations, labels): how much farther apart than noise two means lie."""
    width, variances = means.shape[2], noise * noise
    squares = np.array([_squares(means - own) for own in means])
    return np.asarray((squares / (variances + variances[:, None]) - width) / math.sqrt(2 * width))


def _squares(vectors: Floats) -> Floats:
    return np.asarray(total(np.moveaxis(vectors * vectors, -1, 0)))
