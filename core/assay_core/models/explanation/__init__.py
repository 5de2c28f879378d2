"""Which inputs a model's predictions follow, and how. It needs no network and costs no privacy."""

from __future__ import annotations

from typing import Any

import numpy as np

from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.data.warnings import RowWarning
from assay_core.models.anomalies import ANOMALIES
from assay_core.models.explanation import effects, maps, words
from assay_core.models.explanation.probe import Probe
from assay_core.models.explanation.report import Explanation, Group, Input
from assay_core.models.explanation.typical import knows_correlations, typical_rows
from assay_core.models.model import Model
from assay_core.models.prediction import answers_of

_ROWS, _ROWS_WITH_ARRAYS = 2_000, 200
_FEWEST_ROWS = 20
_CORRELATED = 0.7
"""Inputs whose ranks correlate this much are pointed out."""

_ALWAYS = [
    "This describes the model, not the process: changing an input need not change the target.",
    "An input's importance is how far the prediction typically moves with it (a standard "
    "deviation). Privacy noise gives even an irrelevant input a little.",
]
_BY_TYPE = {
    "number": "A number's curve is its accumulated local effect: rows are moved only a little, so "
    "correlated inputs stay in realistic combinations.",
    "category": "A category's effect comes from giving it to every row, however unlikely.",
    "array": "A map shows how far the prediction moves when a patch is taken from another row.",
}
_SHARED_CREDIT = (
    "Among correlated inputs the model may lean on any one, and their effects can cancel. Their "
    "importance together is the surer figure."
)


def explain(model: Model, source: Any = None) -> Explanation:
    """`source` is a file, a data frame or records. Without it, only the model file is used."""
    count = _ROWS_WITH_ARRAYS if model.header.encoding.of("array") else _ROWS
    if real := source is not None:
        probe, warnings = _sampled(model, source, count)
    elif model.header.head == ANOMALIES.head:  # Every made-up row would be an anomaly.
        raise InputError("rows_needed", "A model of anomalies is explained only on a file of rows.")
    else:
        probe, warnings = Probe(model, typical_rows(model, count)), []
    owners, correlated = _texts_in(model, "owners"), _correlated(probe)
    inputs = [
        Input(
            **column.model_dump(include={"name", "type", "unit"}),
            owner=owners.get(column.name),
            correlated_with=correlated.get(column.name, []),
            **_of_column(probe, column, real),
        )
        for column in model.features
    ]
    by_owner = {
        owner: probe.permuted(found.name for found in inputs if found.owner == owner)
        for owner in dict.fromkeys(found.owner for found in inputs if found.owner)
    }
    assumptions = [*_ALWAYS, _rows_assumed(probe, real)]
    assumptions += [text for kind, text in _BY_TYPE.items() if any(i.type == kind for i in inputs)]
    return Explanation(
        target=model.target.name,
        unit="probability" if model.labels else model.target.unit,
        rows=len(probe) if real else None,
        inputs=sorted(inputs, key=lambda found: -(found.importance or 0)),
        groups=[Group(inputs=g, importance=probe.permuted(g)) for g in _groups(correlated)],
        owners=dict(sorted(by_owner.items(), key=lambda pair: -pair[1])) or None,
        unused=_texts_in(model, "unused"),
        assumptions=assumptions + [_SHARED_CREDIT] * any(correlated.values()),
        warnings=warnings,
    )


def _sampled(model: Model, source: Any, count: int) -> tuple[Probe, list[RowWarning]]:
    answers = answers_of(model, source)
    if len(usable := np.flatnonzero(answers.answered)) < _FEWEST_ROWS:
        raise InputError(
            "too_few_rows",
            f"An explanation needs {_FEWEST_ROWS} rows with a feature, and {answers.table.source} "
            f"has {len(usable)}. Give more rows, or no file.",
        )
    chosen = np.random.default_rng(0).permutation(usable)[:count]
    return Probe(model, answers.rows).among(chosen), answers.warnings


def _of_column(probe: Probe, column: Column, real: bool) -> dict[str, Any]:
    if column.type == "number":
        return effects.of_number(probe, column)
    if column.type == "category":
        return effects.of_category(probe, column)
    found: dict[str, Any] = {}  # Any other type, such as a time, has only an importance.
    if column.type == "text":
        found = (words.from_rows if real else words.from_model)(probe, column)
    elif column.type == "array":
        note = "This map is from random noise, so it is rough. Its importance needs a file."
        found = {"map": maps.of_array(probe, column), "note": None if real else note}
    return found | {"importance": probe.permuted([column.name]) if real else None}


def _correlated(probe: Probe) -> dict[str, list[str]]:
    return {
        name: [other for other, strength in others.items() if strength >= _CORRELATED]
        for name, others in probe.correlations.items()
    }


def _groups(correlated: dict[str, list[str]]) -> list[list[str]]:
    import networkx

    found = networkx.connected_components(networkx.Graph(correlated))
    return [[name for name in correlated if name in group] for group in found if len(group) > 1]


def _rows_assumed(probe: Probe, real: bool) -> str:
    if real:
        return f"The figures hold for rows like the {len(probe):,} that were taken from the file."
    related = (
        "roughly correlated as in training" if knows_correlations(probe.model) else "unrelated"
    )
    return (
        "No file was given, so rows were made up from the model file: numbers are normal around "
        f"their typical values and {related}, and categories are equally common. A file of your "
        "own rows gives a truer picture."
    )


def _texts_in(model: Model, key: str) -> dict[str, str]:
    found = model.header.about.get(key)
    return {str(k): str(v) for k, v in found.items()} if isinstance(found, dict) else {}
