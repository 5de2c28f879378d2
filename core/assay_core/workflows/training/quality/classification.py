"""The accuracy, AUC, recall and precision of a model that predicts a label.

Where one label has most of the rows, always naming it is accurate and useless. The report then
leads with the AUC, and with the recall and precision of all other labels together.

The AUC is the mean share of the negative scores that a positive score beats. One release gives the
distribution of the negative scores, and the next gives that mean. With two labels, or with rare
ones, a row is positive unless it has the commonest label. Otherwise the AUC is the micro average:
each row's own label is positive, and all others are negative.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, total
from assay_core.models.model import Model
from assay_core.models.thresholds import DOMINANT
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Noisy
from assay_core.privacy.steps import Examples
from assay_core.workflows.training.quality import differences
from assay_core.workflows.training.quality.estimates import (
    Z_CLAIM,
    Figure,
    Mean,
    figure,
    verdict,
)
from assay_core.workflows.training.quality.sums import Block, Measuring, Plants, Sums

_EDGES = np.array([-14, -7, -5, -3.5, -2.5, -1.6, -0.9, -0.4, 0, 0.4, 0.9, 1.6, 2.5, 3.5, 5, 8, 14])
"""Of the bins of the negative scores: log odds, less those of a model that knows nothing."""
_NOTHING = Noisy(0.0, 0.0)


def has_rare_labels(shares: Sequence[float]) -> bool:
    return max(shares, default=0.0) >= DOMINANT


class _Scores:
    """What a model says of some rows, for the AUC."""

    def __init__(self, model: Model, examples: Examples) -> None:
        chances, truth = model.outputs(examples), model.header.target.truth(examples)
        common, own = int(model.baseline.argmax()), truth[:, None] == np.arange(len(model.labels))
        self.flagged, prior = chances.argmax(axis=1) != common, 1 / len(model.labels)
        self.positive, self.negative = own, ~own & (truth >= 0)[:, None]
        if _one_against_the_rest(model):
            chances, prior = 1 - chances[:, [common]], 1 - model.baseline[common]
            self.positive, self.negative = self.negative[:, [common]], own[:, [common]]
        self.odds = np.clip(_log_odds(chances) - _log_odds(prior), _EDGES[0], _EDGES[-1])


@dataclass(frozen=True)
class _Ranking:
    """The releases behind the AUC, and behind the recall and precision of the rare labels."""

    plants: Plants
    model: Model
    labels: Sums
    ranks: Sums
    found: Sums
    false_alarms: Sums
    negatives_noise: float
    """The standard error that the distribution of the negative scores adds to the AUC."""
    coarseness: float
    """How far the AUC can be off because scores in one bin are not told apart."""

    def rows(self, names: Collection[str]) -> tuple[Noisy, Noisy]:
        """The held-out rows with a positive score, and those of the commonest label."""
        *counts, _ = self.labels.entries(names)
        common = counts[int(self.model.baseline.argmax())]
        if _one_against_the_rest(self.model):
            counts = [count for count in counts if count is not common]
        return self.plants.held_out_among(sum(counts, _NOTHING)), self.plants.held_out_among(common)

    def auc(self, names: Collection[str]) -> Mean:
        (ranks,), (rows, _) = self.ranks.entries(names), self.rows(names)
        unsure = Noisy(0.0, 1.0) * (self.negatives_noise * max(rows.value, 0.0))
        return Mean.of_centred(ranks * 0.5 + unsure, rows)

    def auc_figure(self, names: Collection[str]) -> Figure:
        auc = self.auc(names)
        return auc.figure(min(self.coarseness, 1.002 - auc.value))

    def recall(self, names: Collection[str]) -> Mean:
        return Mean.of_centred(self.found.entries(names)[0] * 0.5, self.rows(names)[0])

    def confusion(self, names: Collection[str]) -> tuple[Noisy, Noisy, Noisy, Noisy]:
        """True positives, false negatives, false positives and true negatives."""
        (found,), (alarms,) = self.found.entries(names), self.false_alarms.entries(names)
        positives, negatives = self.rows(names)
        hits, misses = ((positives + found * side) * 0.5 for side in (1, -1))
        return hits, misses, alarms, negatives + alarms * -1


def assess(
    model: Model, plants: Plants, cost: Cost, room: Callable[[], Cost]
) -> Measuring[dict[str, Any]]:
    """`cost` is for the training rows, and `room()` is what the held-out rows can still spend."""
    labels, inputs = yield from _describe(model, plants, cost)
    rare, budget = has_rare_labels(model.header.target.shares), room()
    by_label = 0.72 if not rare else 0.3 if len(model.labels) > 2 else 0.0
    ranking = yield from _rank(model, plants, labels, budget.share(1 - by_label), rare)
    if by_label:
        accuracy, recall, precision = yield from _by_label(model, plants, budget.share(by_label))
    else:
        accuracy, recall, precision = _of_two_labels(ranking)

    names, lead = plants.names, ranking.auc if rare else accuracy
    shown = ranking.auc_figure if rare else lambda some: accuracy(some).figure()
    commonest, best = _commonest(labels, plants)
    low, high = lead(names).interval(Z_CLAIM) if lead(names).measured else (0.0, 1.0)
    least, most = (0.5, 0.5) if rare else best
    by_plant = {name: shown([name]) for name in names}
    report = shown(names) | {
        "measure": "auc" if rare else "accuracy",
        "baseline": figure(0.5, 0.5, 0.5) if rare else commonest,
        "beats_baseline": verdict(low - most - rare * ranking.coarseness / 2, high - least),
        "accuracy": accuracy(names).figure() | {"baseline": commonest},
        "auc": _or_none(ranking.auc_figure(names)),
        "recall": {label: _or_none(mean.figure()) for label, mean in recall.items()},
        "precision": {label: _or_none(mean.figure()) for label, mean in precision.items()},
        "providers": by_plant,
    }
    if rare:
        hits, _, alarms, _ = ranking.confusion(names)
        report["rare_labels"] = {
            "other_than": model.labels[int(model.baseline.argmax())],
            "recall": ranking.recall(names).figure(),
            "precision": Mean.of_counts(hits, alarms).figure(),
        }
        for name in names:
            by_plant[name]["recall"] = ranking.recall([name]).figure()
    mix = 0.0 if rare else float(total(differences.spread_of_means(labels, plants))) / 2
    other_inputs = differences.inputs_differ(inputs, plants)
    return report | {"new_plant": _at_a_new_plant(report, mix * (mix > 0.05), other_inputs)}


def _describe(model: Model, plants: Plants, cost: Cost) -> Measuring[list[Sums]]:
    """Each plant's rows of each label, then of all other labels, and its mean inputs."""
    codes = np.array([*range(len(model.labels)), -2])

    def vectors(examples: Examples) -> list[NDArray[Any]]:
        truth = model.header.target.truth(examples)
        inputs = differences.inputs(model, examples) * (truth != -1)[:, None]
        return [truth[:, None] == codes, inputs]

    blocks = [Block(len(codes), 0.85, counts=True), Block(differences.input_count(model), 0.15)]
    return (yield from plants.measure("plants' means", vectors, blocks, cost, "training"))


def _rank(
    model: Model, plants: Plants, labels: Sums, cost: Cost, rare: bool
) -> Measuring[_Ranking]:
    bins = len(_EDGES) - 1

    def negatives(examples: Examples) -> list[NDArray[Any]]:
        scores = _Scores(model, examples)
        places = np.where(scores.negative, np.searchsorted(_EDGES[1:-1], scores.odds), -1)
        counts = np.column_stack([(places == at).sum(axis=1) for at in range(bins)])
        return [counts / np.maximum(scores.negative.sum(axis=1, keepdims=True), 1)]

    first = 0.12 if rare else 0.3
    (histogram,) = yield from plants.measure(
        "negative scores", negatives, [Block(bins, 1.0, counts=True)], cost.share(first), "held_out"
    )
    counts, sigma = histogram.totals(plants.names)
    *known, _ = labels.entries(plants.names)
    counted = [known[int(model.baseline.argmax())]] if _one_against_the_rest(model) else known
    rows = max(plants.held_out_among(sum(counted, _NOTHING)).value, sigma, 1.0)
    rows = (rows + max(float(total(counts)), 0.0)) / 2
    shares: Floats = counts / rows + (1 - total(counts) / rows) / bins
    below = np.clip(np.concatenate([[0.0], np.cumsum(shares)]), 0, 1)

    def positives(examples: Examples) -> list[NDArray[Any]]:
        scores = _Scores(model, examples)
        ranks = ((2 * np.interp(scores.odds, _EDGES, below) - 1) * scores.positive).sum(axis=1)
        positive = scores.positive.any(axis=1)
        found = np.where(scores.flagged, 1, -1) * positive
        return [ranks, found, scores.flagged & scores.negative.any(axis=1) & ~positive]

    # A row is either positive or a false alarm, so the alarms take nothing from the others.
    ranked = 0.75 if rare else 0.98
    blocks = [Block(1, ranked), Block(1, 1 - ranked), Block(1, 1.0, counts=True)]
    sums = yield from plants.measure(
        "quality", positives, blocks, cost.share(1 - first), "held_out"
    )
    noise = Noisy(0.0, (sigma * sigma * bins / 6 / rows + 0.1) / rows).error
    coarseness = 0.3 * float(total(shares * shares))
    return _Ranking(plants, model, labels, sums[0], sums[1], sums[2], noise, coarseness)


_ByLabel = tuple[Callable[[Collection[str]], Mean], dict[str, Mean], dict[str, Mean]]
"""The accuracy at some plants, and each label's recall and precision at all of them."""


def _by_label(model: Model, plants: Plants, cost: Cost) -> Measuring[_ByLabel]:
    labels, count = model.labels, len(model.labels)

    def vectors(examples: Examples) -> list[NDArray[Any]]:
        truth, guess = model.header.target.truth(examples), model.outputs(examples).argmax(axis=1)
        hit, miss = (guess == truth)[:, None], ((guess != truth) & (truth != -1))[:, None]
        own, guessed = (column[:, None] == np.arange(count) for column in (truth, guess))
        return [np.hstack([hit, miss]), np.hstack([own & hit, own & miss]), guessed & miss]

    blocks = [Block(2, 0.55, True), Block(2 * count, 0.3, True), Block(count, 0.15, True)]
    overall, own, guessed = yield from plants.measure(
        "quality by label", vectors, blocks, cost, "held_out"
    )
    counts, alarms = own.entries(plants.names), guessed.entries(plants.names)
    return (
        lambda names: Mean.of_counts(*overall.entries(names)),
        dict(zip(labels, map(Mean.of_counts, counts[:count], counts[count:]), strict=True)),
        dict(zip(labels, map(Mean.of_counts, counts[:count], alarms), strict=True)),
    )


def _of_two_labels(ranking: _Ranking) -> _ByLabel:
    """With two labels, the releases behind the AUC already hold all the counts."""
    labels, at = ranking.model.labels, int(ranking.model.baseline.argmax())
    common, rare, names = labels[at], labels[1 - at], ranking.plants.names

    def accuracy(names: Collection[str]) -> Mean:
        hits, misses, alarms, passes = ranking.confusion(names)
        return Mean.of_counts(hits + passes, misses + alarms)

    hits, misses, alarms, passes = ranking.confusion(names)
    recall = {common: Mean.of_counts(passes, alarms), rare: ranking.recall(names)}
    precision = {common: Mean.of_counts(passes, misses), rare: Mean.of_counts(hits, alarms)}
    return accuracy, recall, precision


def _commonest(labels: Sums, plants: Plants) -> tuple[Figure, tuple[float, float]]:
    """The share of the commonest label, and the least and most that it can be."""
    *counts, _ = labels.entries(plants.names)
    rows, top = plants.rows(plants.names, "training"), max(counts, key=lambda count: count.value)
    share = Mean.of_part(top, rows)
    # The highest of several noisy counts is too high, so the interval also reaches further down.
    rivals = sum(count.value > top.value - 3 * top.error for count in counts) - 1
    slack = min(rivals, 4) / 2 * top.error / max(rows.value, 1.0)
    low, high = share.interval(Z_CLAIM)
    return share.figure(slack), (low - slack, high)


def _at_a_new_plant(report: dict[str, Any], mix: float, other_inputs: bool) -> Figure | None:
    """None if the plants are alike. `mix` is how far their shares of the labels differ."""
    by_plant = list(report["providers"].values())
    uneven = differences.spread_of_figures(by_plant)
    if report["value"] is None or not (mix or other_inputs or uneven > 0.03):
        return None
    if other_inputs:  # Nothing that was released shows how the model does beyond its inputs.
        return figure(None)
    (low, high), doubt = report["interval"], uneven + mix * (1 - report["value"])
    doubt *= differences.prediction_factor(len(by_plant))
    return figure(max(report["value"] - uneven / 2, 0), max(low - doubt, 0), min(high + doubt, 1))


def _one_against_the_rest(model: Model) -> bool:
    return len(model.labels) == 2 or has_rare_labels(model.header.target.shares)


def _log_odds(chances: Any) -> Any:
    chances = np.clip(chances, 1e-12, 1 - 1e-12)
    return np.log(chances / (1 - chances))


def _or_none(found: Figure) -> Figure | None:
    return None if found["value"] is None else found
