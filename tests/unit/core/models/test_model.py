import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save
from threadpoolctl import threadpool_info

from assay_core.base.errors import InputError
from assay_core.models.model import Model
from assay_core.privacy.steps import Examples
from tests.tables import pumps, train

FEATURES = ["speed", "pressure", "make", "note"]


@pytest.fixture(scope="module")
def classifier():
    return train([pumps(0)], "fault", FEATURES)


@pytest.fixture(scope="module")
def regressor():
    return train([pumps(0)], "power", FEATURES[:3])


def test_a_saved_model_loads_as_the_same_bytes(classifier, tmp_path):
    described = classifier.described({"job": "ab", "quality": {"auc": 0.5}})
    described.save(tmp_path / "model.assay")
    loaded = Model.load(tmp_path / "model.assay")
    assert loaded.to_bytes() == described.to_bytes() != classifier.to_bytes()
    assert loaded.about == {"job": "ab", "quality": {"auc": 0.5}}
    assert "job" not in classifier.about


def test_predict_takes_a_frame_of_many_rows(classifier):
    rows = pumps(1, 9_000)
    prediction = classifier.predict(pd.DataFrame(rows))
    expected = classifier.outputs(Examples(rows))
    assert (np.array(prediction.predictions) == rows["fault"]).mean() > 0.9
    got = [[row[label] for label in classifier.labels] for row in prediction.probabilities]
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_threads_give_a_large_table_its_answers_in_order(regressor):
    rows, threads = pumps(1, 60_000), threadpool_info()
    prediction = regressor.predict(pd.DataFrame(rows))
    np.testing.assert_allclose(prediction.predictions, regressor.outputs(Examples(rows)), atol=1e-3)
    assert threadpool_info() == threads


def test_predict_reads_categories_in_any_case_and_bears_unknown_ones(regressor):
    queries = [{"speed": 1500, "pressure": 1013, "make": make} for make in ("Ax", "AX", "By", "Cz")]
    prediction = regressor.predict(queries)
    first, shouted, other, unknown = prediction.predictions
    assert first == pytest.approx(shouted)
    assert first > other + 3
    assert 80 < unknown < 110
    assert prediction.probabilities is None


def test_predict_names_a_missing_input(regressor):
    with pytest.raises(InputError, match="pressure"):
        regressor.predict([{"speed": 1500, "make": "Ax"}])


def test_predict_does_not_import_torch(classifier, tmp_path):
    classifier.save(tmp_path / "model.assay")
    pd.DataFrame(pumps(1, 5)).to_csv(tmp_path / "rows.csv", index=False)
    code = (
        "import sys; from assay_core.models.model import Model;"
        "print(len(Model.load('model.assay').predict('rows.csv').predictions),"
        "'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"5 False\n"


def test_errors_of_labels(classifier):
    rows = pumps(1, 3)
    rows["fault"][:] = ["LEAK", None, "unheard of"]
    leak = classifier.outputs(Examples(rows))[0, classifier.labels.index("leak")]
    np.testing.assert_allclose(classifier.errors(Examples(rows)), [1 - leak, np.nan, 1])


def test_errors_of_numbers(regressor):
    rows = pumps(1, 3)
    rows["power"] = regressor.outputs(Examples(rows)) + np.array([-2, np.nan, 1e9])
    expected = [2 / regressor.error_scale, np.nan, 1]
    np.testing.assert_allclose(regressor.errors(Examples(rows)), expected)
    assert regressor.baseline == pytest.approx(np.median(pumps(0)["power"]), abs=3)


def test_models_of_one_job_share_their_features(classifier, monkeypatch):
    examples = Examples(pumps(1, 50))
    classifier.header.predicting.export(classifier.header, classifier.tensors, examples)
    monkeypatch.setattr(examples, "rows", {"no feature": np.zeros(50)})
    other = Model(classifier.header, {**classifier.tensors, "bias": np.float32([99, 0, 0])})
    assert (other.outputs(examples).argmax(axis=1) == 0).all()


DAMAGE = {
    "no weights": lambda header, tensors: tensors.pop("weights"),
    "a stray tensor": lambda header, tensors: tensors.update(extra=np.float32([1])),
    "a wrong shape": lambda header, tensors: tensors.update(bias=np.float32([1])),
    "a wrong type": lambda header, tensors: tensors.update(bias=np.zeros(3)),
    "a NaN": lambda header, tensors: tensors.update(bias=np.float32([np.nan] * 3)),
    "a term beyond": lambda header, tensors: tensors.update(terms=tensors["terms"] + (1 << 20)),
    "no scales": lambda header, tensors: header["encoding"].update(scales={}),
    "no categories": lambda header, tensors: header["encoding"].update(categories={}),
    "no shares": lambda header, tensors: header["target"].pop("shares"),
    "false vertices": lambda header, tensors: header["recipe"].update(vertices=["a"]),
    "an unknown field": lambda header, tensors: header.update(script="x"),
    "a later version": lambda header, tensors: header.update(version=2),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused(classifier, damage):
    header, tensors = classifier.header.model_dump(mode="json"), dict(classifier.tensors)
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    Model.from_bytes(save(tensors, {"assay": json.dumps(header)}))
    DAMAGE[damage](header, tensors)
    with pytest.raises(InputError) as caught:
        Model.from_bytes(save(tensors, {"assay": json.dumps(header)}))
    assert caught.value.code == ("model_version" if "version" in damage else "model_damaged")


def test_what_is_no_model_is_refused(classifier, tmp_path):
    for content in (b"", b"a,b\n1,2\n", classifier.to_bytes()[:-1], save({"x": np.zeros(1)})):
        with pytest.raises(InputError, match="no usable model file"):
            Model.from_bytes(content)
    with pytest.raises(InputError, match="Cannot read"):
        Model.load(tmp_path / "absent.assay")
