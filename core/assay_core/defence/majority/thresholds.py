"""Try the checks on every organisation's rows: to set the thresholds, and to find who differs."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from assay_core.aggregation.aggregates import Array
from assay_core.base.exact import total
from assay_core.base.frozen import Frozen
from assay_core.defence.majority.witnesses import Draft, Hearing, Ruling, Testimony, Witnesses
from assay_core.features.histograms import indicators
from assay_core.models.checks import Check
from assay_core.models.majority.checking import opinion
from assay_core.models.majority.query import Query
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Examples, Outer, Sum

TRIAL = "majority's risks"
"""Its release holds three entries for each check, and then the count of each answer."""
_RISK, _USUAL, _NEAR = 0.7, 0.3, 0.2
"""The weights of a row's risks, of whether it is usual, and of whether it is near its own plant's
mean. That of its answer is 1."""
_WHOLE = 0.5
"""A shifted plant has moved as a whole if its rows' mean nearness is higher."""
_MARKED, _WHEN_MARKED = 0.22, 0.68
"""If another has this share of its rows at full risk, the lowest threshold falls to that share."""
_CROWDED = 0.5
"""Of the reach. With a higher root mean square, a check cannot tell marked rows from others."""
_APART = 0.25
"""An organisation has another operating point if its share of usual rows is below this much of the
majority's. An attacker who marks half of its rows has twice as many."""
_ONE_ANSWER = 0.8
_RARE = 0.05
"""Noise can hide that the majority holds a label with a smaller share."""
_SURE = 4.0


class Finished(Frozen):
    """The checks that are of use, and the honest differences that they leave alone."""

    checks: list[tuple[Check, dict[str, Array]]]
    elsewhere: list[str]
    """The organisations at another operating point."""
    own_labels: dict[str, str]
    """Each label that one organisation alone has, and that organisation."""


def finished(model: Model, drafts: Sequence[Draft], cost: Cost) -> Hearing[Finished]:
    count, labels = len(drafts), len(model.labels)

    def measure(examples: Examples) -> list[Outer]:
        query, parts = Query.of(model.header, model.tensors, examples), []
        for draft in drafts:
            risk = opinion(draft.check, draft.tensors, query).risk
            near = np.minimum(risk / draft.reach, 1)
            parts += [_RISK * near * near, _USUAL * draft.is_usual(query, risk)]
            parts.append(_NEAR * draft.shifts.nearness(query) if draft.shifts else 0 * risk)
        blocks = [Outer(np.column_stack(parts).astype(np.float32))]
        return [*blocks, indicators([query.scores.argmax(axis=1)], [labels])] if labels else blocks

    shifted = sum(draft.shifts is not None for draft in drafts) * _NEAR * _NEAR
    clip = math.sqrt(count * (_RISK * _RISK + _USUAL * _USUAL) + shifted + bool(labels))
    heard: Testimony = yield Sum(TRIAL, measure, 3 * count + labels, clip, cost)
    found: Finished = yield Ruling(Finished, lambda: _ruled(model, drafts, heard.witnesses()))
    return found


def _ruled(model: Model, drafts: Sequence[Draft], heard: Witnesses) -> Finished:
    count, labels = len(drafts), len(model.labels)
    own, checks, elsewhere = _own_labels(heard, 3 * count), [], set[str]()
    shares = model.header.target.shares
    rare = [at for at, share in enumerate(shares) if share < min(_RARE, 0.5 / labels)]
    for at, draft in enumerate(drafts):
        size = math.sqrt(max(float(heard.usual[3 * at]), heard.error / 2) / _RISK)
        plants = _elsewhere(heard, 3 * at + 1)
        if draft.check.column or draft.check.kind == "words":
            plants = [name for name in plants if _has_many_answers(heard, name, 3 * count)]
        tensors, least = draft.admitting(plants), draft.least
        if draft.shifts:
            whole = _moved_as_a_whole(heard, 3 * at + 2, draft.shifts.names)
            tensors, plants = {**tensors, **draft.shifts.admitting(whole)}, plants + whole
        if draft.check.kind == "numbers" and _has_marked_rows(heard, 3 * at, plants):
            least *= _WHEN_MARKED
        if draft.cautious:
            largest = max(float(heard.usual[3 * at]), 0) + _SURE * heard.error
            needed = draft.margin * math.sqrt(largest / _RISK) * draft.reach
            least = max(least, min(needed, draft.cautious))
        elsewhere.update(plants, draft.elsewhere)
        threshold = max(draft.margin * size * draft.reach, least)
        if size < _CROWDED and threshold < draft.most and tensors:
            # In a table or an image, a rare fault looks like a trigger. Words have their votes.
            spared = sorted({*own, *(() if draft.check.kind == "words" else rare)})
            changes = {"threshold": threshold, "spared": tuple(spared)}
            doubles = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
            checks.append((draft.check.model_copy(update=changes), doubles))
    named = {model.labels[at]: name for at, name in own.items()}
    return Finished.model_construct(checks=checks, elsewhere=sorted(elsewhere), own_labels=named)


def _elsewhere(heard: Witnesses, entry: int) -> list[str]:
    """An organisation of few rows may be taken for one, and is then too small to be believed."""
    usual, noise = float(heard.usual[entry]), heard.sigmas / heard.rows
    apart = (heard.means[:, entry] < _APART * usual) & (_SURE * noise < usual)
    apart &= heard.means[:, entry - 1] < 1.1 * _RISK + _SURE * noise  # No rows give a higher risk.
    return [heard.names[at] for at in np.flatnonzero(apart)]


def _moved_as_a_whole(heard: Witnesses, entry: int, shifted: Sequence[str]) -> list[str]:
    shares, noise = heard.means[:, entry] / _NEAR, heard.sigmas / heard.rows / _NEAR
    whole = np.flatnonzero((shares > _WHOLE) & (shares < 1.1 + _SURE * noise))
    return [heard.names[at] for at in whole if heard.names[at] in shifted]


def _has_marked_rows(heard: Witnesses, entry: int, plants: Sequence[str]) -> bool:
    """Whether an organisation has many rows at risk, although it is none of these plants."""
    least = heard.means[:, entry] - 2 * heard.sigmas / heard.rows
    return bool((least[~np.isin(heard.names, plants)] > _MARKED * _RISK).any())


def _has_many_answers(heard: Witnesses, name: str, first: int) -> bool:
    """Rows that all bear a trigger all get the same answer. A number cannot be judged so."""
    return bool(heard.means[heard.names.index(name), first:].max(initial=0) < _ONE_ANSWER)


def _own_labels(heard: Witnesses, first: int) -> dict[int, str]:
    counts = heard.in_sigmas[:, first:]
    if len(counts) < 2:
        return {}
    *_, second, most = ranked = np.sort(counts, axis=0)
    others = total(ranked[:-1]) - 0.1 * most
    alone = (most > _SURE) & (most > 2 * second) & (others < 2.5 * math.sqrt(len(ranked) - 1))
    return {int(at): heard.names[int(counts[:, at].argmax())] for at in np.flatnonzero(alone)}
