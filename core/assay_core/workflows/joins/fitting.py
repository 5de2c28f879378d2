"""A model from the joint moments: ridge regression, and for labels a linear discriminant on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, length, logarithm, product, solve, total
from assay_core.features.target import Target
from assay_core.privacy.joint import LEADER
from assay_core.privacy.steps import Examples
from assay_core.workflows.joins.moments import Moments
from assay_core.workflows.training.quality.classification import has_rare_labels

_LENGTH, _RARE_LENGTH = 0.9, 1.8
"""The longest that a row's coded target is, where its features have a length of 1."""
_SPREADS = 3.0
"""A number counts up to this many spreads from its centre."""
_RIDGE, _MARGIN = 0.7, 0.7
"""In units of the noise's spectrum: the least ridge, and the least eigenvalue with the ridge."""
_LEAST_RIDGE = 1e-5


@dataclass(frozen=True)
class Coding:
    """The target as a short vector whose mean is near zero."""

    target: Target

    @property
    def length(self) -> float:
        """A rare label varies little, so it gets more of the budget."""
        return _RARE_LENGTH if has_rare_labels(self.target.shares) else _LENGTH

    @cached_property
    def codes(self) -> Floats:
        """(labels, width): each label's vector. Two labels need only one entry."""
        shares = np.array(self.target.shares)
        codes = (np.eye(len(shares)) - shares)[:, int(len(shares) == 2) :]
        return np.asarray(codes * (self.length / max(map(length, codes))))

    @property
    def width(self) -> int:
        return 1 if self.target.scale else self.codes.shape[1]

    @property
    def spreads(self) -> float:
        """How many spreads of a number a code of 1 stands for."""
        return _SPREADS / self.length

    def __call__(self, examples: Examples) -> Any:
        """NaN for a row without a target."""
        return np.clip(self.unclipped(examples), -self.length, self.length)

    def unclipped(self, examples: Examples) -> Any:
        truth = self.target.truth(examples)
        if self.target.scale:
            return truth[:, None] / self.spreads
        return np.where(truth[:, None] >= 0, self.codes[np.maximum(truth, 0)], np.nan)


@dataclass(frozen=True)
class Fit:
    """Linear maps of all owners' features, end to end. Those of owners left out weigh nothing."""

    slopes: Floats
    """To the coded target, less its mean."""
    weights: Floats
    bias: Floats
    """To the model's scores."""


class Fitting:
    """The moments, in which the coded target follows the leader's features."""

    def __init__(self, moments: Moments, coding: Coding) -> None:
        self.coding = coding
        end = moments.spans[LEADER].stop
        self._targets = np.arange(end - coding.width, end)
        self.spans = [slice(0, end - coding.width), *moments.spans[1:]]
        """Each owner's features."""
        # Each owner centred its values on its own rows, so a mean counts as far as it stands out.
        mean = moments.mean.copy()
        for span in (*self.spans, slice(end - coding.width, end)):
            found, noise = length(mean[span]), length(moments.mean_noise[span])
            mean[span] *= max(1 - noise * noise / (found * found), 0.0) if found else 0.0
        self.moments = replace(moments, mean=mean)

    @property
    def target_mean(self) -> Floats:
        return self.moments.mean[self._targets]

    @property
    def target_variance(self) -> float:
        variance = float(total(np.diag(self.moments.covariance)[self._targets]))
        return max(variance, float(self.moments.noise[0, 0]))

    def variance_of(self, weights: Floats, owner: int) -> float:
        """Of one owner's part of a score, with room for the noise."""
        span, moments = self.spans[owner], self.moments
        own = weights[span, None]
        found = float(product(own.T, product(moments.covariance[span, span], own))[0, 0])
        doubt = float(moments.noise[span.start, span.start]) * length(own) * length(own)
        return max(found, 0.0) + doubt + 1e-12

    def of(self, owners: Sequence[int]) -> Fit:
        moments, at = self.moments, self._features(owners)
        slopes = np.zeros((len(moments.mean), self.coding.width))
        slopes[at] = self._slopes(at, self._ridge(at))
        shown = product(slopes.T, moments.covariance[:, self._targets])
        if self.coding.target.scale:
            weights, bias = slopes * self.coding.spreads, self.target_mean * self.coding.spreads
        else:
            weights, bias = self._discriminant(slopes, (shown + shown.T) / 2)
        return Fit(slopes, weights, bias - product(moments.mean[None], weights)[0])

    def losses(self) -> Floats:
        """For each owner, how much less of the target's variance is explained without it."""
        everyone = range(len(self.spans))
        ridge = self._ridge(self._features(everyone))

        def explained(without: int | None) -> float:
            at = self._features([owner for owner in everyone if owner != without])
            right = self.moments.covariance[at][:, self._targets]
            return float(total((self._slopes(at, ridge) * right).ravel()))

        whole = explained(None)
        return np.array([max(whole - explained(owner), 0.0) for owner in everyone])

    def _features(self, owners: Sequence[int]) -> NDArray[np.intp]:
        return np.concatenate([np.arange(len(self.moments.mean))[self.spans[o]] for o in owners])

    def _slopes(self, at: NDArray[np.intp], ridge: float) -> Floats:
        rows = self.moments.covariance[at]
        slopes = solve(rows[:, at] + ridge * np.eye(len(at)), rows[:, self._targets])
        assert slopes is not None
        return slopes

    def _ridge(self, at: NDArray[np.intp]) -> float:
        """It covers the noise in the features' covariance, and that in theirs with the target.

        It then grows until the noisy covariance is safely positive definite.
        """
        gram, noise = (m[np.ix_(at, at)] for m in (self.moments.covariance, self.moments.noise))
        spectrum = length(noise) / math.sqrt(len(at)) + _LEAST_RIDGE
        # The slopes' prior is that the features, of a length near 1, explain half of the target.
        prior = spectrum * math.sqrt(2 * self.coding.width / (len(at) * self.target_variance))
        ridge = math.sqrt(_RIDGE * spectrum * spectrum + prior * prior)
        while solve(gram + (ridge - _MARGIN * spectrum) * np.eye(len(at)), gram[:, :1]) is None:
            ridge *= 1.25
        return ridge

    def _discriminant(self, slopes: Floats, shown: Floats) -> tuple[Floats, Floats]:
        """Logits, if the fitted values are normal within each label (Hastie, Tibshirani and Buja
        1994, flexible discriminant analysis). `shown` is their covariance with the coded target.
        """
        codes, identity = self.coding.codes, np.eye(self.coding.width)
        scale = float(codes[-1, -1] - codes[0, -1])
        moved = self.target_mean / scale
        moved = np.array([-moved[0], moved[0]]) if len(moved) == 1 else moved
        known = np.array(self.coding.target.shares)
        shares = np.maximum(known + moved, known / 4)
        shares /= total(shares)
        by_label = np.hstack([-shown, shown]) if len(shown) == 1 else shown
        means = by_label / (scale * shares)
        spread = product(slopes.T, product(self.moments.covariance, slopes))
        # The ridge shrinks the fitted values, so their true variance lies between these two.
        spread = (spread + spread.T + 2 * shown) / 4
        within = spread - product(means * shares, means.T)
        floor = 0.02 * float(total(np.abs(np.diag(spread)))) / len(spread) + 1e-12
        while solve(within + floor / 2 * identity, means) is None:
            floor *= 2
        turned = solve(within + floor * identity, means)
        assert turned is not None
        return product(slopes, turned), logarithm(shares.tolist()) - total(means * turned) / 2
