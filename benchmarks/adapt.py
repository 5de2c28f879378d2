"""What a plant gains by joining. The last provider stays out of the job, and adapts its model.

python -m benchmarks.adapt --data DIR              the way from alone to pooled, on the test files
python -m benchmarks.adapt --data DIR harm         with a useless model, and at a plant that differs
python -m benchmarks.adapt --data DIR intervals    how often the report's 95% intervals hold
python -m benchmarks.adapt --data DIR time         CPU time beside cross-validated boosted trees

With ASSAY_ENCODINGS set to a folder, texts are encoded only once. Leave it unset for `time`.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, metrics, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from assay.simulation import simulate
from assay_core.data.manifest import Rows
from assay_core.models.evaluation import evaluate
from assay_core.models.model import Model
from assay_core.workflows.training.ask import Ask
from assay_requester.adapt import adapt
from benchmarks.saving import against, save
from benchmarks.series import trainer
from benchmarks.workloads import GOALS, Workload, load

SIZES = (200, 1_000, None)
TARGETS = dict(zip(SIZES, (60, 35, 25), strict=True))
ALONE = {
    "failures": (83.3, 93.1, 94.1),
    "injuries": (52.9, 65.5, 71.8),
    "reuters": (88.1, 95.1, 95.1),
    "newsgroups": (51.4, 74.4, 77.7),
}
"""The reference figures for each size: scikit-learn on the last provider's rows."""
SERIES = {
    "steel": (Ask(target="Usage_kWh", horizon="1h"), 7.2, 6.4),
    "engines": (Ask(target="RUL", window=30), 13.6, 12.7),
}
"""Each one's request, and its reference figures alone and pooled."""
_MOST_SLOWER = 5
_SAMPLES = 30
_DENSE_TERMS = 256
"""Boosted trees need dense columns. So few terms make them quick, and the comparison strict."""

Scores, Row = dict[str, float], dict[str, Any]


class Trials:
    """The shared models and the plant's samples. Each run has its own model and its own sample."""

    def __init__(self, arguments: argparse.Namespace, keep: Path) -> None:
        self.runs, self.keep, self.data = range(arguments.runs), keep, arguments.data
        named = arguments.workload or SERIES
        self.series = [name for name in SERIES if name in named and not arguments.tuning]
        self.sizes = [None if size == "all" else int(size) for size in arguments.rows] or SIZES

    def shared(self, name: str, workload: Workload, run: int) -> Model:
        return self._kept(
            f"{name}-{run}", lambda: simulate(workload.task(), workload.providers[:-1]).model
        )

    def samples(self, name: str, workload: Workload, size: int | None) -> Iterator[Any]:
        for run in self.runs:
            own = workload.providers[-1]
            order = np.random.default_rng(run).permutation(len(own[workload.target.name]))
            yield self.shared(name, workload, run), _among(own, order[:size])

    def scores(self, name: str, workload: Workload, size: int | None) -> Scores:
        """On the test rows: scikit-learn alone, our model alone, the shared and the adapted."""
        return _means(
            [
                {"scikit-learn": alone(workload, own)}
                | _scored(shared, adapt(shared, own), workload.score)
                for shared, own in self.samples(name, workload, size)
            ]
        )

    def series_scores(self, name: str) -> Scores:
        """A sample of a series has no history, so the plant adapts with all of its rows."""
        *others, own = sorted((self.data / name).glob("provider-*.csv"))
        train = trainer(others, SERIES[name][0])

        def error(model: Model) -> float:
            return evaluate(model, self.data / name / "test.csv")["mae"]["value"]

        models = (self._kept(f"{name}-{run}", train) for run in self.runs)
        return _means([_scored(shared, adapt(shared, own), error) for shared in models])

    def _kept(self, name: str, train: Callable[[], Model]) -> Model:
        if not (file := self.keep / f"{name}.model").exists():
            train().save(file)
        return Model.load(file)


def gains(workloads: dict[str, Workload], trials: Trials) -> None:
    rows, ways = [], defaultdict(list)

    def add(
        name: str, size: int | None, cells: Row, reference: float | None, pooled: float
    ) -> None:
        rows.append(cells | {"reference": reference, "pooled": pooled})
        if reference:
            ways[size].append(100 * (cells["adapted"] - reference) / (pooled - reference))
            rows[-1]["way"] = f"{ways[size][-1]:.0f}%"

    for name, workload in workloads.items():
        references = dict(zip(SIZES, ALONE.get(name, ()), strict=False))
        for size in trials.sizes:
            cells = _cells(name, workload.goal.measure, size, trials.scores(name, workload, size))
            add(name, size, cells, references.get(size), workload.goal.pooled)
    for name in trials.series if None in trials.sizes else ():
        add(name, None, _cells(name, "MAE", None, trials.series_scores(name)), *SERIES[name][1:])
    for size, found in ways.items():
        target = against(f"{TARGETS[size]}%", mean(found) >= TARGETS[size])
        rows.append(
            {
                "workload": "mean",
                "own rows": size or "all",
                "way": f"{mean(found):.0f}%",
                "target": target,
            }
        )
    save("adapt", rows, f"the mean of {len(trials.runs)} runs")


def harm(workloads: dict[str, Workload], trials: Trials) -> None:
    rows = []
    for name, workload in workloads.items():
        cases = (
            ("useless model", f"{name}-useless", _useless(workload)),
            ("plant differs", name, _differing(workload)),
        )
        for case, stored, changed in cases:
            for size in trials.sizes:
                scores = trials.scores(stored, changed, size)
                rows.append({"case": case} | _cells(name, changed.goal.measure, size, scores))
    save("adapt-harm", rows, f"the mean of {len(trials.runs)} runs")


def intervals(workloads: dict[str, Workload], trials: Trials) -> None:
    """The truth is each model's figure on the plant's other rows."""
    rows = []
    for name, workload in workloads.items():
        own, shared, held = workload.providers[-1], trials.shared(name, workload, 0), []
        for seed in range(_SAMPLES):
            order = np.random.default_rng(seed).permutation(len(own[workload.target.name]))
            sample, rest = (_among(own, part) for part in np.split(order[:2_200], [200]))
            done = adapt(shared, sample)
            report = done.report
            pairs = (
                (done.alone, report.alone),
                (shared, report.shared),
                (done.model, report.adapted),
            )
            truths = ((evaluate(m, rest)[report.measure]["value"], f.interval) for m, f in pairs)
            held.append([low <= truth <= high for truth, (low, high) in truths])
        shares = zip(("alone", "shared", "adapted"), np.mean(held, axis=0), strict=True)
        rows.append({"workload": f"`{name}`"} | {head: f"{share:.0%}" for head, share in shares})
    save("adapt-intervals", rows, f"{_SAMPLES} samples")


def timing(workloads: dict[str, Workload], trials: Trials) -> None:
    rows, runs = [], len(trials.runs)
    for name, workload in workloads.items():
        adapt(*next(trials.samples(name, workload, SIZES[0])))  # Loads the text encoder.
        for size in trials.sizes:
            ours = theirs = 0.0
            for shared, own in trials.samples(name, workload, size):
                start = time.process_time()
                adapt(shared, own)
                middle = time.process_time()
                columns = _columns(workload, own, own, _DENSE_TERMS)[0]
                columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
                folds, truth = KFold(5, shuffle=True, random_state=0), own[workload.target.name]
                cross_val_predict(_boosted(workload), columns, truth, cv=folds)
                ours, theirs = ours + middle - start, theirs + time.process_time() - middle
            rows.append(
                {"workload": f"`{name}`", "own rows": size or "all", "adapting, CPU s": ours / runs}
                | {"boosted trees, CPU s": theirs / runs, "ratio": ours / theirs}
                | {"target": against(str(_MOST_SLOWER), ours <= _MOST_SLOWER * theirs)}
            )
    save("adapt-time", rows, f"the mean of {runs} runs" if runs > 1 else "one run")


def alone(workload: Workload, own: Rows) -> float:
    """An SVM for texts and images. For tables, the better of boosted trees and a linear model."""
    kinds, measure = {column.type for column in workload.features}, workload.goal.measure
    if kinds & {"text", "array"}:
        learners = [svm.LinearSVC() if "text" in kinds else svm.SVC()]
    else:
        linear = linear_model.Ridge() if measure == "MAE" else linear_model.LogisticRegression()
        learners = [_boosted(workload), make_pipeline(StandardScaler(), linear)]
    columns, queries = _columns(workload, own, workload.test)
    truth, scores = workload.test[workload.target.name], []
    for learner in learners:
        learner.fit(columns, own[workload.target.name])
        if measure == "MAE":
            scores.append(metrics.mean_absolute_error(truth, learner.predict(queries)))
        elif measure == "AUC":
            scores.append(100 * metrics.roc_auc_score(truth, learner.decision_function(queries)))
        else:
            scores.append(100 * learner.score(queries, truth))
    return float(min(scores) if measure == "MAE" else max(scores))


def _boosted(workload: Workload) -> Any:
    if workload.goal.measure == "MAE":
        return ensemble.HistGradientBoostingRegressor()
    return ensemble.HistGradientBoostingClassifier()


def _columns(workload: Workload, own: Rows, test: Rows, terms: int | None = None) -> list[Any]:
    first = workload.features[0]
    if first.type == "text":
        vectoriser = TfidfVectorizer(sublinear_tf=True, max_features=terms)
        texts = [[text or "" for text in rows[first.name]] for rows in (own, test)]
        fitted = vectoriser.fit_transform(texts[0])
        return [fitted, fitted if test is own else vectoriser.transform(texts[1])]
    if first.type == "array":
        return [rows[first.name].reshape(len(rows[first.name]), -1) for rows in (own, test)]
    names = [column.name for column in workload.features]
    ours, theirs = (pd.get_dummies(pd.DataFrame(rows)[names]) for rows in (own, test))
    return [
        ours.to_numpy(float),
        theirs.reindex(columns=ours.columns, fill_value=0).to_numpy(float),
    ]


def _useless(workload: Workload) -> Workload:
    """The other providers' targets are shuffled."""
    rng, name = np.random.default_rng(0), workload.target.name
    others = [rows | {name: rng.permutation(rows[name])} for rows in workload.providers[:-1]]
    return replace(workload, providers=[*others, workload.providers[-1]])


def _differing(workload: Workload) -> Workload:
    """At the plant, two sensors read the other way round, or half the labels mean another."""
    numbers = [column.name for column in workload.features if column.type == "number"][-2:]
    name, labels = workload.target.name, workload.target.categories[::2]
    moved = {} if numbers else dict(zip(labels, [*labels[1:], labels[0]], strict=True))
    middles = {number: np.median(workload.providers[-1][number]) for number in numbers}

    def changed(rows: Rows) -> Rows:
        truth = np.array([moved.get(value, value) for value in rows[name]], rows[name].dtype)
        return rows | {name: truth} | {n: 2 * middle - rows[n] for n, middle in middles.items()}

    providers = [*workload.providers[:-1], changed(workload.providers[-1])]
    return replace(workload, providers=providers, test=changed(workload.test))


def _cells(name: str, measure: str, size: int | None, scores: Scores) -> Row:
    """Adapting must be no worse than either model alone by a point, or by 3% of MAE."""
    both, adapted = (
        [scores[key] for key in ("scikit-learn", "alone") if key in scores],
        scores["adapted"],
    )
    harmless = adapted <= 1.03 * min(both) if measure == "MAE" else adapted >= max(both) - 1
    cells = {"workload": f"`{name}`", "measure": measure, "own rows": size or "all"}
    return cells | scores | {"no harm": "yes" if harmless else "**no**"}


def _means(runs: list[Scores]) -> Scores:
    return {key: mean(run[key] for run in runs) for key in runs[0]}


def _scored(shared: Model, done: Any, score: Callable[[Model], float]) -> Scores:
    return {"alone": score(done.alone), "shared": score(shared), "adapted": score(done.model)}


def _among(rows: Rows, places: Any) -> Rows:
    return {name: values[places] for name, values in rows.items()}


def main() -> None:
    reports = {"gains": gains, "harm": harm, "intervals": intervals, "time": timing}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", nargs="?", choices=list(reports), default="gains")
    parser.add_argument("--data", type=Path, required=True, help="the folder of all workloads")
    parser.add_argument("--workload", action="append", choices=[*GOALS, *SERIES])
    parser.add_argument("--rows", action="append", default=[], help="a number, or all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="keep the shared models here, and reuse them")
    parser.add_argument(
        "--tuning", action="store_true", help="score on other providers' rows, not the test file"
    )
    arguments = parser.parse_args()
    names = arguments.workload or ALONE
    workloads = {name: load(arguments.data, name) for name in names if name in GOALS}
    if arguments.tuning:
        for name, workload in workloads.items():
            pair = workload.providers[:2]
            rows = {key: np.concatenate([each[key] for each in pair]) for key in workload.test}
            workloads[name] = replace(workload, test=rows)
    with tempfile.TemporaryDirectory() as scratch:
        (keep := arguments.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        reports[arguments.report](workloads, Trials(arguments, keep))


if __name__ == "__main__":
    main()
