"""Let the organisations confirm the words that the model relies on.

Each row has one vote, for the word that pushes hardest towards its true label. So a vote has the
least noise that a count can have, and goes only where the model has learned something. A row also
has a small vote against the word that pushes hardest towards a wrong label. Without it, the rows
that truly have an attacker's label would confirm the common words of its trigger.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from assay_core.defence.majority.witnesses import Draft, Hearing, Testimony
from assay_core.features import terms
from assay_core.features.arrays import Tensors
from assay_core.features.histograms import indicators
from assay_core.features.pretrained.catalogue import pinned_as
from assay_core.models.checks import Check
from assay_core.models.majority.query import Query
from assay_core.models.majority.words import (
    PHRASE,
    SLOTS,
    Words,
    fingerprint,
    slots,
    slots_of_names,
)
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import RowCounts
from assay_core.privacy.steps import Encodes, Examples, Outer, Sum

_LEAST_PUSH = 1.0
_LEAST_RISK = 6.5
_AGAINST = 0.25
_SURE_ALONE = 3.0
_WORDS, _TOKENS = 90.0, 9.0
"""So many distinct words are planned for, times the root of the rows, each in so many tokens."""


def drafts(model: Model, counts: RowCounts, cost: Cost) -> Hearing[list[Draft]]:
    # No attacker knows the slots before training, so none can choose a word that shares one.
    salt, target = int(fingerprint(model.header, model.tensors)[-7:], 16), model.header.target

    def votes(query: Query) -> tuple[Any, Any]:
        """The slots that each row votes for and against, or -1."""
        found, truth = Words.of(query), target.truth(Examples(query.rows))
        if target.scale:
            truth = np.where(np.isnan(truth), -1, truth < 0)
        labels, order = truth[found.owners], np.argsort(-found.pushes, axis=1)[:, :2][found.words]
        wrong = np.where(order[:, 0] == labels, order[:, 1], order[:, 0])

        def strongest(towards: Any) -> Any:
            pushes = np.where(labels >= 0, found.pushes[found.words, np.maximum(towards, 0)], 0)
            strong = np.flatnonzero(pushes > _LEAST_PUSH)
            strong = strong[np.argsort(pushes[strong], kind="stable")]
            chosen = np.full(len(truth), -1)
            chosen[found.owners[strong]] = slots(found.hashes[strong], towards[strong], salt)
            return chosen

        return strongest(labels), strongest(wrong)

    def measure(examples: Examples) -> list[Outer]:
        cast = votes(Query.of(model.header, model.tensors, examples))
        in_favour, against = (indicators([each], [SLOTS]).right for each in cast)
        return [Outer(in_favour - _AGAINST * against)]

    clip = math.sqrt(1 + _AGAINST * _AGAINST)
    step = Sum("majority's words", measure, SLOTS, clip, cost, most_nonzero=2)
    heard: Testimony = yield replace(step, encodes=(encodes := _encodes(model, counts.rows)))
    confirmed = np.isin(np.arange(SLOTS), heard.summary.shown)
    usual = confirmed | np.isin(np.arange(SLOTS), slots_of_names(model.labels, salt))

    def admitting(plants: Sequence[str]) -> Tensors:
        own = [means > _SURE_ALONE * noise for means, noise in heard.of_plants(plants)]
        return {"confirmed": np.flatnonzero(np.any([confirmed, *own], axis=0)).astype(np.float32)}

    def is_usual(query: Query, _: Any) -> Any:
        return np.append(usual, False)[votes(query)[0]]

    # Honest words push harder in a model with less noise, and harder still through a transformer.
    cautious = 12.0 if encodes else 10.5 if counts.sealed else 0.0
    check = Check(kind="words", threshold=_LEAST_RISK, salt=salt)
    return [
        Draft(check, admitting(()), _LEAST_RISK, 10.0, 4.2, is_usual, admitting, cautious=cautious)
    ]


def _encodes(model: Model, rows: Sequence[float]) -> Encodes | None:
    """A transformer takes long to read each word, so providers do that before the step."""
    encoding, encoder = model.header.encoding, model.header.recipe.encoder
    if not (encoder and pinned_as(encoder).tokens):
        return None

    def inputs(examples: Examples) -> list[str]:
        words = {word for cut in terms.cuts(encoding.texts(examples.rows)) for word in cut.spelt()}
        return [PHRASE + word for word in ("", *sorted(words))]

    subject = (PHRASE, *(column.name for column in encoding.of("text")))
    return Encodes(encoder, inputs, subject, tuple(_WORDS * math.sqrt(n) for n in rows), _TOKENS)
