"""Scores for the file's rows and for the trusted rows, by mimics that saw neither.

Both kinds of row are dealt into folds, and a fold is scored by a mimic of the other folds. A clean
row of the file then scores as a trusted row does, which is what gives the false-alarm rate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assay_core.data.manifest import Column, Rows
from assay_node.screening.augmenting import VERSIONS, augmented
from assay_node.screening.features import Features
from assay_node.screening.mimic import Examples, Values, grown

_FOLDS = 5
_MOST_ROWS = 6_000
"""Of the file, the most that mimics are trained on, and the most that are scored at once."""


@dataclass(frozen=True)
class Scores:
    """How strongly the mimics contradict each row."""

    file: Values
    expected: Values
    """What the mimic answers for each row of the file."""
    trusted: Values
    swapped: Values
    """The trusted rows' scores under other trusted rows' targets, where those differ."""


def score(file: Rows, trusted: Rows, inputs: Sequence[Column], target: Column) -> Scores:
    """Every row must have a target, and the trusted rows at least two different ones."""
    random = np.random.default_rng(0)
    given, known = file[target.name], trusted[target.name]
    if target.type == "category":
        labels = np.unique(known)
        index = {label: at for at, label in enumerate(labels)}
        given, known = (np.array([index.get(v, len(labels)) for v in c]) for c in (given, known))
    else:
        labels, centre, unit = np.array([]), np.median(known), known.std()
        given, known = (given - centre) / unit, (known - centre) / unit

    order = random.permutation(len(given))
    chunks = [order[at : at + _MOST_ROWS] for at in range(0, len(order), _MOST_ROWS)]
    sample = {c.name: np.concatenate([trusted[c.name], file[c.name][chunks[0]]]) for c in inputs}
    features = Features(inputs, sample)

    def examples(rows: Values) -> Examples:
        return Examples(*features.of({c.name: file[c.name][rows] for c in inputs}), given[rows])

    copies = Examples(*features.of(augmented(trusted, inputs, random)), np.tile(known, VERSIONS))
    trusted_fold, doubted = random.permutation(len(known)) % _FOLDS, examples(chunks[0])
    own, swapped, mimics = np.zeros(len(known)), [], []
    for fold in range(_FOLDS):
        mimic = grown(
            copies.take(np.tile(trusted_fold != fold, VERSIONS)),
            doubted.take(chunks[0] % _FOLDS != fold),
            len(labels),
            features.is_table,
        )
        mimics.append(mimic)
        held = np.flatnonzero(trusted_fold == fold)
        answers = mimic.answer(copies.take(held))
        own[held] = answers.scores(known[held])
        for others in random.choice(known, (10, len(held))):
            swapped.append(answers.scores(others)[others != known[held]])

    scores, expected = np.zeros(len(given)), np.zeros(len(given))
    for at, chunk in enumerate(chunks):
        rows = examples(chunk) if at else doubted
        for fold, mimic in enumerate(mimics):
            if len(part := chunk[(inside := chunk % _FOLDS == fold)]):
                answers = mimic.answer(rows.take(inside))
                scores[part], expected[part] = answers.scores(given[part]), answers.expected
    answered = labels[expected.astype(int)] if len(labels) else expected * unit + centre
    return Scores(scores, answered, own, np.concatenate(swapped))
