"""How a model of anomalies does on the user's own rows, against a label column if there is one."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from assay_core.base.errors import InputError
from assay_core.data.conforming import conform
from assay_core.data.manifest import Column
from assay_core.data.names import label_key, words
from assay_core.data.warnings import listed
from assay_core.models.prediction import Answers

_LABEL_WORDS = {"anomaly", "anomalous", "label", "fault", "faulty", "failure", "failed", "alarm"}
_NORMAL = {"0", "false", "no", "n", "normal", "ok", "good", "healthy", "none"}


def evaluate_alarms(answers: Answers, label: str | None) -> dict[str, Any]:
    """`label` names the column that marks anomalies. By default its name must say that it does."""
    assert answers.alarms
    scored, label = answers.answered, label or _label_column(answers)
    if not scored.any():
        raise InputError("no_labelled_rows", f"No row of {answers.table.source} has a reading.")
    scores, raised = answers.alarms.scores, answers.alarms.raised
    found = {
        "target": label,
        "measure": "auc",
        "rows": int(scored.sum()),
        "unanswered_rows": int((~scored).sum()),
        "threshold": answers.alarms.normal.settings.threshold,
        "alarms": share_of(raised[scored]),
        **dict.fromkeys(("auc", "false_alarms", "detected", "unlabelled_rows")),
        "warnings": [each for each in answers.warnings if each["code"] != "ignored_columns"],
    }
    if label is None:
        return found
    labels = conform(answers.table, [Column(name=label, type="category")])[label]
    known = labels.astype(bool) & scored
    faulty = np.array([label_key(each) not in _NORMAL for each in labels[known]], bool)
    if faulty.all():
        raise InputError(
            "no_labelled_rows",
            f"The column {label!r} marks no row as normal. Use one of {listed(sorted(_NORMAL))}.",
        )
    auc = float(roc_auc_score(faulty, scores[known])) if faulty.any() else None
    return found | {
        "auc": None if auc is None else {"value": auc, "baseline": 0.5},
        "false_alarms": share_of(raised[known][~faulty]),
        "detected": share_of(raised[known][faulty]),
        "unlabelled_rows": int((scored & ~known).sum()),
    }


def share_of(hits: Any) -> dict[str, Any] | None:
    """With the 95% interval that holds if the rows are independent."""
    if not len(hits):
        return None
    interval = binomtest(int(hits.sum()), len(hits)).proportion_ci()
    return {"value": float(hits.mean()), "interval": [float(end) for end in interval]}


def _label_column(answers: Answers) -> str | None:
    sensors = {column.name for column in answers.header.encoding.features}
    found = [n for n in answers.table.names if n not in sensors and words(n)[-1] in _LABEL_WORDS]
    if len(found) > 1:
        raise InputError(
            "bad_labels", f"Any of {listed(found)} could mark the anomalies. Name one with --label."
        )
    return found[0] if found else None
