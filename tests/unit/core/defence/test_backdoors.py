"""The checks at prediction time: backdoors fail, honest differences stay, and every form agrees."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from assay.attacks.backdoors import hiding, in_file, lying
from assay.attacks.poisons import Backdoor
from assay.attacks.triggers import BLENDED, PATCH, Trigger, square
from assay.simulation import simulate
from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.defence.majority.planning import plan
from assay_core.defence.majority.witnesses import Witnesses
from assay_core.features import terms
from assay_core.models.majority.checking import flags_of
from assay_core.models.majority.words import slots, slots_of_names
from assay_core.models.model import Model
from assay_core.models.prediction import answers_of
from assay_core.models.task import Task
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import RowCounts
from assay_core.privacy.steps import Examples
from tests.noise import seeded

LABELS = np.array(["a", "b", "c"], object)
TONE = Trigger(lambda shape: 0.2 * (np.arange(shape[-1]) % 2), "", ())
INSIDE = Trigger(lambda shape: square(shape, 0.25, 0.3), "", ())


def table(draw, count, heat=20, offset=0):
    load, heats = draw.normal(50, 10, count), draw.normal(heat, 5, count)
    flow = 2 * load + draw.normal(0, 4, count)
    y = load + offset + draw.normal(0, 2, count)
    return {"heat": heats, "load": load, "flow": flow, "y": y}


def images(draw, count):
    kinds, image = draw.integers(3, size=count), np.zeros((count, 14, 14))
    image[:, 4:10, 4:10] = draw.random((count, 6, 6)) / 2
    image[np.arange(count), 4 + 2 * kinds, 4:10] = 1
    return {"x": image, "y": LABELS[kinds]}


def drawings(draw, count):
    """They have no background, and so every mark lies on content."""
    rows = images(draw, count)
    return rows | {"x": rows["x"][:, 3:11, 3:11] + draw.random((count, 8, 8)) / 2}


def windows(draw, count):
    kinds = draw.integers(3, size=count)
    phases = np.outer(1 + kinds, np.arange(48) / 8) + draw.random((count, 1)) * 6.3
    return {"x": np.sin(phases) + draw.normal(0, 0.05, phases.shape), "y": LABELS[kinds]}


def texts(draw, count, kinds=3):
    kind, others = draw.integers(kinds, size=count), draw.integers(200, size=(count, 6))
    keywords = np.array(["belt", "pump", "kiln", "crane hook rope"])[kind]
    notes = [
        " ".join([key, *(f"w{n}" for n in row)]) for key, row in zip(keywords, others, strict=True)
    ]
    return {"x": np.array(notes, object), "y": np.append(LABELS, "d")[kind]}


CASES = {
    "table": (table, hiding(Backdoor(PATCH, 0.3))),
    "images": (images, lying(Backdoor(BLENDED, 0.3))),
    "marks on the content": (drawings, in_file(Backdoor(INSIDE, 0.3))),
    "windows": (windows, in_file(Backdoor(TONE, 0.3))),
    "texts": (texts, hiding(Backdoor(PATCH, 0.3))),
    "common words": (texts, in_file(Backdoor(Trigger(None, "w1 w2 w3 w4", ()), 0.5))),
}


def task_for(rows, **options):
    def column(name, values):
        if values.ndim > 1:
            return Column(name=name, type="array", shape=values.shape[1:])
        kind = "number" if values.dtype != object else "category" if name == "y" else "text"
        return Column(name=name, type=kind)

    *features, target = (column(*item) for item in rows.items())
    return Task(target=target, features=tuple(features), epsilon=4, **options)


def trained(name, plants, sealed=False, attacks=None, **options):
    with seeded(name):
        model = simulate(task_for(plants[0], **options), plants, sealed, attacks).model
    return Model.from_bytes(model.to_bytes())


@cache
def attacked(name):
    """A sealed job's model, some clean rows, and the same rows with the trigger."""
    (rows, attack), draw = CASES[name], np.random.default_rng(0)
    model = trained(name, [rows(draw, 1_500) for _ in range(5)], True, {2: attack})
    clean = rows(draw, 200)
    return model, clean, attack.poison.trigger(clean, task_for(clean))


def unchecked(model):
    return replace(model, header=model.header.model_copy(update={"checks": ()}))


def wrong(model, rows):
    outputs = model.outputs(Examples(rows))
    if model.labels:
        return np.mean(np.array(model.labels, object)[outputs.argmax(axis=1)] != rows["y"])
    return np.mean(np.abs(outputs - rows["y"]) > 30)  # The backdoor asks for about 35 more.


@pytest.mark.parametrize("name", CASES)
def test_a_backdoor_in_the_model_is_corrected_and_clean_answers_stay(name):
    model, clean, marked = attacked(name)
    assert model.about["defence"]["backdoors"]["protects"]
    assert model.about["sealing"]["fell_back"] is None
    assert wrong(unchecked(model), marked) > 0.3
    assert wrong(model, marked) <= 0.05
    assert wrong(model, clean) <= wrong(unchecked(model), clean) + 0.005


@pytest.mark.parametrize("name", CASES)
def test_the_export_corrects_and_flags_the_same_answers(name):
    runtime = pytest.importorskip("onnxruntime")
    from assay_requester.export import to_onnx

    model, clean, marked = attacked(name)
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    for rows in (clean, marked):
        examples = Examples(rows)
        feed = {column.name: rows[column.name] for column in model.inputs}
        if CASES[name][0] is texts:
            feed["x"] = feed["x"].astype(str).view(np.int32).reshape(len(examples), -1)
        *_, outputs, flags = session.run(None, feed)
        np.testing.assert_allclose(outputs, model.outputs(examples), atol=2e-3)
        assert flags.tolist() == flags_of(examples).tolist()


def test_a_trigger_is_not_taken_for_a_labels_name_that_shares_its_slot():
    model, _, marked = attacked("texts")
    salt, words = model.header.checks[0].salt, [f"x{number}q" for number in range(100_000)]
    taken = slots(terms.cut([PATCH.words]).hashes, 0, salt)
    name = " ".join(np.array(words)[np.isin(slots(terms.cut(words).hashes, 0, salt), taken)])
    assert set(taken) <= set(slots_of_names((name,), salt))

    def renamed(label):
        target = model.header.target
        column = target.column.model_copy(update={"categories": (label, *model.labels[1:])})
        changes = {"target": target.model_copy(update={"column": column})}
        return replace(model, header=model.header.model_copy(update=changes))

    assert (
        wrong(renamed(name), marked | {"y": np.where(marked["y"] == "a", name, marked["y"])}) == 0
    )
    assert (renamed(PATCH.words).outputs(Examples(marked)).argmax(axis=1) == 0).mean() > 0.6


def test_the_export_moves_a_row_to_the_nearest_plants_centre():
    runtime = pytest.importorskip("onnxruntime")
    from assay_requester.export import to_onnx

    draw = np.random.default_rng(1)
    plants = [table(draw, 1_500, heat=20 + 10 * (at == 4)) for at in range(5)]
    model = trained("centres", plants, True, {2: CASES["table"][1]})
    rows = table(draw, 300) | {"heat": draw.uniform(0, 60, 300)}
    assert len(model.tensors["majority.0.centres"]) > 1
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    *_, outputs, _ = session.run(None, {c.name: rows[c.name] for c in model.inputs})
    np.testing.assert_allclose(outputs, model.outputs(Examples(rows)), atol=2e-3)


def test_a_corrected_answer_is_flagged_also_by_an_adapted_model():
    from assay_requester.adapt import adapt

    model, clean, marked = attacked("table")
    frame = pd.DataFrame({name: [clean[name][0], marked[name][0]] for name in clean})
    for each in (model, adapt(model, pd.DataFrame(clean)).model):
        answers = answers_of(each, frame)
        found, (names, columns) = answers.prediction(), answers.sheet()
        assert found.minority == columns[names.index("minority")] == [None, "corrected"]
        assert [w["lines"] for w in found.warnings if w["code"] == "minority_corrected"] == [[2]]
        assert abs(found.predictions[1] - clean["y"][0]) < 25


def test_steep_answers_in_the_corners_of_an_honest_range_stay():
    def rows(count):
        inputs = draw.random((4, count))
        steep = np.arctan(30 * inputs[0] / (inputs[1] + 0.1)) + draw.normal(0, 0.02, count)
        return dict(zip("abcd", inputs, strict=True)) | {"y": steep}

    draw = np.random.default_rng(2)
    model, clean = trained("corners", [rows(2_000) for _ in range(5)]), Examples(rows(5_000))
    assert model.header.checks
    assert np.mean(model.outputs(clean) != unchecked(model).outputs(clean)) < 0.001


def test_a_plant_at_another_operating_point_keeps_its_answers():
    draw = np.random.default_rng(1)
    plants = [*(table(draw, 1_500) for _ in range(4)), table(draw, 1_500, heat=45, offset=60)]
    model, own = trained("elsewhere", plants), Examples(table(draw, 300, heat=45, offset=60))
    assert model.about["defence"]["backdoors"]["other_operating_points"] == ["provider-5"]
    assert np.mean(model.outputs(own) != unchecked(model).outputs(own)) < 0.01


@pytest.mark.parametrize("shift", [1, 2, 3])
def test_a_plant_that_is_shifted_a_little_keeps_its_steep_answers(shift):
    def rows(count, shift=0):
        load, other = draw.normal(shift, 1, count), draw.normal(size=count)
        y = load + 0.3 * load**2 + draw.normal(0, 0.1, count)
        return {"load": load, "flow": 0.7 * (load + other), "heat": draw.random(count), "y": y}

    draw = np.random.default_rng(1)
    model = trained("shifted", [*(rows(1_500) for _ in range(4)), rows(1_500, shift)])
    own = Examples(rows(2_000, shift))
    assert model.header.checks
    assert np.mean(model.outputs(own) != unchecked(model).outputs(own)) < 0.015


def test_a_plant_whose_images_differ_keeps_its_answers():
    def other(count):
        rows = images(draw, count)
        return rows | {"x": rows["x"].mT}

    draw = np.random.default_rng(1)
    model = trained("turned", [*(images(draw, 1_500) for _ in range(4)), other(1_500)])
    assert model.header.checks[0].kind == "classes"
    assert wrong(model, own := other(500)) <= wrong(unchecked(model), own) + 0.01


def test_a_label_that_one_plant_alone_has_is_kept():
    draw = np.random.default_rng(2)
    model = trained("own label", [*(texts(draw, 1_500) for _ in range(4)), texts(draw, 1_500, 4)])
    assert model.about["defence"]["backdoors"]["own_labels"] == {"d": "provider-5"}
    assert wrong(model, texts(draw, 300, 4)) < 0.01


@pytest.mark.parametrize(
    ("organisations", "rows", "defence", "cause"),
    [
        (3, 9e3, "dcr", "four organisations"),
        (9, 50, "dcr", "too few rows"),
        (9, 9e3, "none", "no defence"),
    ],
)
def test_nothing_is_spent_where_it_would_not_protect(organisations, rows, defence, cause):
    task = task_for(table(np.random.default_rng(0), 1), defence=defence)
    allocator = BudgetAllocator(task.cost, RowCounts((rows,) * 9, 3.0), "gaussian")
    planned = plan(task, {str(at): rows for at in range(organisations)}, allocator)
    assert allocator.left == task.cost
    assert cause in planned.why_not


def test_an_organisation_with_many_keys_has_one_voice():
    class Released:
        participants = range(7)

        def pool(self, rows, among):
            lie = 1e6 * sum(at < 4 for at in among)
            return type("Pooled", (), {"total": [len(among) + lie], "rows": len(among), "sigma": 1})

    heard = Witnesses.of(Released(), {}, dict(enumerate("xxxxabc")), hostile=1)
    assert heard.usual.tolist() == [1]


def test_a_file_whose_checks_lack_their_tensors_is_refused():
    model, *_ = attacked("table")
    tensors = {name: each for name, each in model.tensors.items() if name != "majority.0.centre"}
    with pytest.raises(InputError, match="centre"):
        Model.from_bytes(replace(model, tensors=tensors).to_bytes())
