"""How a model does on the user's own labelled rows. Nothing here is private, so nothing is noisy.

Each figure stands beside that of the trivial baseline: the typical value or the commonest label of
the rows that the model was trained on.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.data.conforming import conform
from assay_core.data.reading import read_table
from assay_core.errors import InputError
from assay_core.exact import Floats
from assay_core.learning.model import Model
from assay_core.learning.target import positions


def evaluate(model: Model, source: Any) -> dict[str, Any]:
    """Score a file, a data frame or a list of records. Rows without a target are left out."""
    table = read_table(source)
    rows = conform(table, (model.target, *model.features))
    truth = rows.pop(model.target.name)
    if model.labels:
        truth = positions(truth, model.labels)
    labelled = truth != -1 if model.labels else np.isfinite(truth)
    if not labelled.any():
        raise InputError(
            "no_labelled_rows",
            f"No row of {table.source} has a value for {model.target.name!r}. Fill that column "
            "in, or use `assay predict`.",
        )
    outputs = np.concatenate(list(model.outputs_in_parts(rows)))[labelled]
    figures = (_classes if model.labels else _numbers)(model, truth[labelled], outputs)
    counts = {"rows": len(outputs), "unlabelled_rows": len(truth) - len(outputs)}
    return {"target": model.target.name, **counts, **figures}


def _numbers(model: Model, truth: Floats, outputs: Floats) -> dict[str, Any]:
    misses = [np.abs(guess - truth) for guess in (outputs, model.baseline)]
    # Dividing first, and `hypot`, keep both means finite whatever the values.
    mae = _beside(*((miss / len(miss)).sum() for miss in misses))
    return {
        "unit": model.target.unit,
        "mae": mae,
        "rmse": _beside(*(np.hypot.reduce(miss / len(miss) ** 0.5) for miss in misses)),
        "beats_baseline": mae["value"] < mae["baseline"],
    }


def _classes(model: Model, truth: NDArray[np.intp], outputs: Floats) -> dict[str, Any]:
    """A label that the model does not know counts as a miss. AUC is the mean over the labels."""
    from sklearn.metrics import roc_auc_score

    hits = [guess == truth for guess in (outputs.argmax(axis=1), model.baseline.argmax())]
    recall, aucs = {}, []
    for at, label in enumerate(model.labels):
        own = truth == at
        recall[label] = _beside(*(hit[own].mean() for hit in hits)) if own.any() else None
        if own.any() and not own.all():
            aucs.append(roc_auc_score(own, outputs[:, at]))
    accuracy = _beside(*(hit.mean() for hit in hits))
    return {
        "unknown_label_rows": int((truth < 0).sum()),
        "accuracy": accuracy,
        "auc": _beside(np.mean(aucs), 0.5) if aucs else None,
        "recall": recall,
        "beats_baseline": accuracy["value"] > accuracy["baseline"],
    }


def _beside(value: Any, baseline: Any) -> dict[str, float]:
    return {"value": float(value), "baseline": float(baseline)}
