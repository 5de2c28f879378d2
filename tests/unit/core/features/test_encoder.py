import numpy as np
import pytest

from assay_core.base.errors import UnavailableError
from assay_core.features import encoder
from assay_core.privacy.steps import Examples
from tests.tables import FAULTS, pumps, strings, train


@pytest.fixture(scope="module")
def pinned():
    return encoder.available() or pytest.skip("the encoder cannot be downloaded")


def test_it_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("ASSAY_ENCODER", "off")
    assert encoder.available() is None


def test_a_folder_with_other_files_is_not_used(monkeypatch, tmp_path):
    (tmp_path / "onnx").mkdir()
    for name in encoder.FILES:
        (tmp_path / name).write_text("{}")
    monkeypatch.setenv("ASSAY_ENCODER", str(tmp_path))
    assert encoder.available() is None


def test_another_encoder_is_refused():
    with pytest.raises(UnavailableError, match="needs the encoder 0000"):
        encoder.embed(["pump"], "0" * 64)


def test_a_text_is_embedded_alike_in_any_company(pinned):
    alone = encoder.embed(["the seal leaks"], pinned)
    crowd = encoder.embed(["", "the seal leaks", "\ud800 " + "word " * 9_000], pinned)
    assert (crowd[1] == alone[0]).all()
    assert not crowd[0].any()


def test_a_model_knows_words_that_no_row_holds(pinned):
    model = train([pumps(0, 100)] * 2, "fault", ["note"], labels=tuple(FAULTS), encoder=pinned)
    assert (model.header.recipe.encoder, model.header.recipe.buckets) == (pinned, 0)
    outputs = model.outputs(Examples({"note": strings(["dripping damp", "rumbling noise"])}))
    leak = outputs[:, model.labels.index("leak")]
    assert leak[0] > leak[1]


def test_texts_that_it_cannot_read_use_terms(pinned):
    faults = np.arange(2_000) % 2
    rows = {"note": strings(np.where(faults, "噪音很大", "地面积水")), "fault": strings(faults)}
    recipe = train([rows], "fault", ["note"], encoder=pinned).header.recipe
    assert recipe.buckets
    assert not recipe.encoder
