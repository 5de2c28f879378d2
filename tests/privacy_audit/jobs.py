"""Small real jobs and profiles of every kind, and the steps that they yield."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from assay.attacks.kinds import KINDS
from assay.simulation import Simulation, release_alone
from assay_core.base.errors import AssayError
from assay_core.data.manifest import Column, Manifest
from assay_core.data.series import Series
from assay_core.defence.rejection import ValidationScores
from assay_core.features import profiles
from assay_core.features.pretrained.catalogue import WORDS
from assay_core.models.task import Task
from assay_core.privacy.accounting import cost_of
from assay_core.privacy.cuts import STRETCH
from assay_core.privacy.grid import LARGEST
from assay_core.privacy.steps import Dealt, Examples, Separate, SparseHistogram
from assay_core.workflows.anomalies.task import AnomalyTask
from assay_core.workflows.registry import WORKFLOWS
from assay_core.workflows.statistics.task import StatisticsTask
from tests import networks
from tests.encoders import BRIEF
from tests.noise import seeded

COLUMNS = {
    column.name: column
    for column in (
        Column(name="heat", type="number"),
        Column(name="power", type="number"),
        Column(name="speed", type="number"),
        Column(name="load", type="number"),
        Column(name="shift", type="category"),
        Column(name="state", type="category"),
        Column(name="note", type="text"),
        Column(name="image", type="array", shape=(8, 8)),
        Column(name="window", type="array", shape=(2, 40)),
        Column(name="time", type="time"),
        Column(name="level", type="number"),
    )
}
_SIGN_FLIP = {3: KINDS["sign-flip"]}
_RANGED = {"epsilon": 0.09, "ranged": True}
_OF_LABELS = {"partitions": 3, "certify": "labels"}
JOBS = {
    "table, number": ("auto", "power", "heat shift", {"target_quality": 0.0}),
    "table, classes": ("auto", "state", "heat power shift", {}),
    "table, two labels": ("linear", "shift", "heat", {}),
    "table, screened": ("auto", "power", "heat speed load shift state", {}),
    "table, trees": ("trees", "state", "heat power speed load shift", {}),
    "table, noisy": ("linear", "power", "heat", {"epsilon": 0.7}),
    "table, Laplace": ("linear", "power", "heat shift", {"mechanism": "laplace"}),
    "table, sealed": ("linear", "state", "heat", {"sealed": True}),
    "table, poisoned": ("linear", "state", "heat", {"rounds": 12, "attacks": _SIGN_FLIP}),
    "table, rejection": ("linear", "state", "heat", {"defence": "union"}),
    "table, mlp": ("mlp", "power", "heat shift", {"proximal": 0.1}),
    "table, sealed mlp": ("mlp", "state", "heat shift", {"sealed": True}),
    "table, vote": ("vote", "state", "heat shift", {}),
    "table, partitions": ("vote", "state", "heat note", {"partitions": 3}),
    "table, partitions of labels": ("vote", "power", "heat", _OF_LABELS),
    "table, calendar": ("linear", "level", "heat time", {}),
    "text, terms": ("auto", "state", "note heat", {}),
    "text, encoder": ("auto", "power", "note", {"encoder": WORDS.hash}),
    "text, encoder with a transformer": ("auto", "power", "note", {"encoder": BRIEF.hash}),
    "text, encoder with a prompt": ("prompt", "state", "note heat", {"encoder": BRIEF.hash}),
    "text, graph": ("graph", "state", "note", {}),
    "text, mlp": ("mlp", "state", "note", {}),
    "arrays": ("auto", "state", "image window", {"epsilon": 16}),
    "arrays, linear": ("linear", "power", "image", {}),
    "arrays, cnn": ("cnn", "state", "image window", {}),
    **{f"network, {name}": ("network", "state", name, {"rounds": 1}) for name in networks.MODULES},
    "table, declared ranges": ("linear", "power", "heat speed load level", _RANGED),
    "series, forecast": ("linear", "level", "heat time", {"horizon": "1h", "epsilon": 32}),
    "series, window": ("linear", "state", "heat power", {"window": 6}),
    "statistics, number": ("statistics", "heat", "shift", {}),
    "statistics, categories": ("statistics", "state", "shift", {"sealed": True}),
    "anomalies": ("anomalies", None, "heat power", {"false_alarms": 0.05}),
}
_WORDS = np.array([[f"{stem}{end}" for end in "abcdefgh"] for stem in ("belt", "pump", "kiln")])
_NUMBERS = (np.nan, np.inf, -np.inf, 1e308, -1e308, 1e30, 5e-324, 0.0, 400.0)
_TEXTS = (None, "", " ", "\0", "\ud800", "ﷺ" * 99, "轴承过热", "x" * 9_999, "belta " * 9_999)


def ordinary(count, seed=0):
    draw = np.random.default_rng(seed)
    kind = draw.integers(3, size=count)
    heat = draw.normal(10 * kind, 3)
    image = draw.random((count, 8, 8))
    image[np.arange(count), 3 * kind] += 2
    return {
        "heat": heat,
        "power": 400 - 2 * heat + draw.normal(0, 2, count),
        "shift": draw.choice(["early", "late"], count).astype(object),
        "state": np.array(["cool", "warm", "hot"], object)[kind],
        "note": np.array([" ".join(draw.choice(_WORDS[k], 5)) for k in kind], object),
        "image": image,
        "window": draw.normal(kind[:, None, None], 1, (count, 2, 40)),
        "speed": draw.lognormal(0, 1, count),
        "load": draw.random(count),
        "time": (time := 900.0 * np.arange(count)),
        "level": 9.0 * (time % 86_400 > 40_000) + heat / 20,
    }


def extreme():
    """Each extreme value in each column of an ordinary row, and then in all columns at once."""
    parts = []
    for names in [*([name] for name in COLUMNS), list(COLUMNS)]:
        parts.append(rows := ordinary(len(_NUMBERS), seed=99))
        for name in names:
            values = _TEXTS if rows[name].dtype == object else _NUMBERS
            for at, value in enumerate(values):
                rows[name][at] = value
    return joined(*parts)


def joined(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def taken(rows, chosen):
    return {name: values[chosen] for name, values in rows.items()}


def _on_plain_rows(step):
    """A series' step, for rows that are each a whole example: every lag names the row itself.

    `test_windows.py` checks how real examples are cut and weighed.
    """
    if (cut := getattr(step, "cut", None)) is None:
        return step

    def measure(examples, *rows):
        found = np.tile(np.arange(len(examples)), (1 + len(cut.lags), 1))
        built = cut.build(examples.rows, examples.rows["time"], found)
        return step.measure(Examples(built | {STRETCH: 0 * found[0]}), *rows)

    return replace(step, measure=measure, cut=None)


@dataclass
class _Recorder:
    collect: object
    steps: list
    lies_from: float

    def __call__(self, call, number):
        for step in _measured_in(call.step):
            self.steps.append(_on_plain_rows(step))
        released = self.collect(call, number)
        if number >= self.lies_from:
            released.values |= {at: _lie(call.step.at(at)) for at in released.values.keys() - {0}}
        return released


def _measured_in(step):
    if isinstance(step, Separate):
        return [step.at(place) for place in step.steps]
    if isinstance(step, Dealt):
        return [replace(own, part=step.part, held_out=step.held_out) for own in step.parts]
    return [] if isinstance(step, ValidationScores) else [step]


def _lie(step):
    if isinstance(step, SparseHistogram):
        return dict.fromkeys(["", "0:", "0:\0", "nan", "x" * 500], LARGEST)
    return np.resize(np.int32([LARGEST, LARGEST, -LARGEST]), getattr(step, "size", 0))


def task_of(model, target, features, options):
    """`model` is a family of models, or "statistics" or "anomalies"."""
    if model == "anomalies":
        return AnomalyTask(workflow=model, features=map(COLUMNS.get, features.split()), **options)
    if model == "network":  # `features` then names the module.
        return networks.task_for(*networks.made(features), **options)
    columns = {"target": COLUMNS[target], "features": [COLUMNS[name] for name in features.split()]}
    if model == "statistics":
        return StatisticsTask(workflow=model, **columns, **options)
    if options.keys() & {"horizon", "window"}:
        options = options | {"series": Series(time=COLUMNS["time"])}
    return Task(model=model, **columns, **options)


def simulation_of(job, providers=4, rows=600):
    model, target, features, options = job
    options = {"epsilon": 8} | ({} if model in WORKFLOWS else {"rounds": 3}) | options
    sealed, attacks = options.pop("sealed", False), options.pop("attacks", None)
    ranged = options.pop("ranged", False)
    task = task_of(model, target, features, options)
    if ranged:
        first, *rest = (c.model_copy(update={"range": (-50, 450)}) for c in task.columns)
        task = task.model_copy(update={"target": first, "features": tuple(rest)})
    examples = [Examples(ordinary(rows, seed)) for seed in range(providers)]
    if model == "vote":  # One organisation is too small for a voter, and so idles.
        examples.append(Examples(ordinary(3)))
    return Simulation(task, examples, sealed, attacks)


@cache
def steps_of(job, lies_from=np.inf):
    """From the step `lies_from` on, all members but one release the largest numbers there are."""
    if job == "profile":
        return _profile_steps()
    with seeded(0), simulation_of(JOBS[job]) as simulation:
        simulation.collect = recorder = _Recorder(simulation.collect, [], lies_from)
        with suppress(*[AssayError] * (lies_from < np.inf)):
            simulation.run()
    return recorder.steps


def _profile_steps():
    steps = []

    def recorded():
        asking = profiles.profile(Manifest(name="notes", columns=[COLUMNS["note"]]), cost_of(8.0))
        pooled = None
        with suppress(StopIteration):
            while True:
                steps.append(asking.send(pooled))
                pooled = yield steps[-1]

    with seeded(0):
        release_alone(recorded(), ordinary(2_000), 8.0)
    return steps
