"""Jobs with a horizon or a window, from plants' rows to predictions, export and adapting."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.data.reading import read_table
from assay_core.data.series import Series
from assay_core.models.evaluation import evaluate
from assay_core.models.prediction import history_for_next
from assay_core.models.task import Task
from assay_requester.adapt import adapt
from assay_requester.export import to_onnx
from tests.series import HEAT, TIME, forecast, mill, pumps, rows_of, trained, windowed


@pytest.fixture(scope="module")
def forecaster():
    """The plants are unsorted, gappy, stamped twice, and sampled at another rate."""
    plants = [mill(0).sample(frac=1, random_state=0), mill(1).sample(frac=0.9, random_state=0)]
    time = TIME.model_copy(update={"timezone": "Africa/Abidjan"})
    task = forecast(series=Series(time=time), features=(HEAT, time), epsilon=6)
    return trained(task, [*plants, pd.concat([mill(2)] * 2), mill(3, days=15, step=300)])


@pytest.fixture(scope="module")
def classifier():
    return trained(windowed(), [*map(pumps, range(3))])


@pytest.fixture(params=["forecaster", "classifier"])
def case(request):
    frame = mill(9, days=10) if request.param == "forecaster" else pumps(9, count=2)
    return request.getfixturevalue(request.param), frame


def answers(model, frame):
    found = model.predict(frame)
    if found.probabilities:
        return np.array([each["worn"] if each else np.nan for each in found.probabilities])
    return np.array(found.predictions, float)


def test_a_forecast_beats_the_last_value_and_reports_it_truly(forecaster):
    found, quality = evaluate(forecaster, mill(9)), forecaster.about["quality"]
    assert found["mae"]["value"] < 0.6 * found["last_value"]["value"]
    assert quality["measured_on"] == "later rows"
    assert quality["last_value"]["beaten"]
    assert "beats repeating the last value" in quality["summary"]
    for own, reported in [
        (found["mae"], quality),
        *((found[name], quality[name]) for name in ("last_value", "seasonal_value")),
    ]:
        low, high = reported["interval"]
        assert low <= own["value"] <= (high or np.inf)


def test_a_window_shows_what_one_row_cannot(classifier):
    accuracy = evaluate(classifier, pumps(9))["accuracy"]["value"]
    low, high = classifier.about["quality"]["interval"]
    assert accuracy > 0.83  # The best rule on one row is right 71% of the time.
    assert low <= accuracy <= high
    assert classifier.about["quality"]["measured_on"] == "other machines or runs"


@pytest.mark.parametrize("value", [1e300, -50.0, np.nan])
def test_changing_a_future_value_moves_no_earlier_prediction(case, value):
    model, frame = case
    changed, ahead = frame.copy(), 4 * bool(model.header.history.horizon)
    changed.loc[200, ["load", "heat"] if ahead else "shake"] = value
    before, after = answers(model, frame), answers(model, changed)
    np.testing.assert_array_equal(after[: 200 + ahead], before[: 200 + ahead])
    assert after[200 + ahead] != before[200 + ahead]


def test_the_order_of_the_rows_does_not_matter(case):
    model, frame = case
    shuffled = frame.sample(frac=1, random_state=0)
    np.testing.assert_allclose(
        answers(model, shuffled), answers(model, frame)[shuffled.index], 1e-4, 1e-5
    )


def test_a_window_never_crosses_series(classifier):
    frame = pumps(9, count=2)
    np.testing.assert_allclose(
        answers(classifier, frame)[300:], answers(classifier, frame[300:]), 1e-4, 1e-5
    )
    codes = {warning["code"] for warning in classifier.predict(frame.drop(columns="pump")).warnings}
    assert "no_series_column" in codes


def test_rows_that_hold_only_a_time_are_forecast(forecaster):
    frame = mill(9, days=3)
    blank = frame.copy()
    blank.loc[280:, ["load", "heat"]] = np.nan
    found = forecaster.predict(blank)
    assert found.predictions[:4] == [None] * 4
    assert found.predictions[280:284] == forecaster.predict(frame).predictions[280:284]
    counts = {warning["code"]: warning["count"] for warning in found.warnings}
    assert (counts["no_history"], counts["stale_history"]) == (4, 4)
    assert None not in found.predictions[284:]


def test_the_kept_rows_give_later_rows_the_same_answers(case):
    model, frame = case
    earlier, later = frame[:-50], frame[-50:]
    kept = earlier.iloc[history_for_next(model, read_table(earlier))]
    assert len(kept) < 0.8 * len(earlier)
    np.testing.assert_allclose(
        answers(model, pd.concat([kept, later]))[-50:], answers(model, frame)[-50:], 1e-4, 1e-5
    )


def test_the_exported_graph_gives_the_same_answers(case):
    model, frame = case
    frame = frame[:300].drop(index=range(100, 130))
    frame.loc[150:152, "load" if "load" in frame else "shake"] = np.nan
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    found = session.run(None, {column.name: rows_of(frame)[column.name] for column in model.inputs})
    if model.labels:
        known = frame["shake"].notna().to_numpy()
        chances = [each["worn"] for each in model.predict(frame).probabilities if each]
        np.testing.assert_allclose(found[1][known, model.labels.index("worn")], chances, atol=1e-3)
    else:
        np.testing.assert_allclose(found[0], answers(model, frame), atol=1e-2)


def test_an_adapted_forecast_is_checked_forward_in_time_and_reads_own_columns(forecaster):
    def with_orders(frame):
        orders = np.random.default_rng(len(frame)).normal(0, 8, len(frame))
        return frame.assign(orders=orders, load=frame["load"] + np.roll(orders, 4))

    done, later = adapt(forecaster, with_orders(mill(5, days=6))), with_orders(mill(6, days=5))
    model = type(forecaster).from_bytes(done.model.to_bytes())
    assert done.report.folds == "forward"
    assert (
        evaluate(model, later)["mae"]["value"] < 0.7 * evaluate(forecaster, later)["mae"]["value"]
    )


@pytest.mark.parametrize(
    ("options", "sealed"),
    [
        ({"features": (), "series": Series(), "horizon": 1}, False),
        ({"model": "mlp", "rounds": 3}, False),
        ({"window": "2h", "model": "linear"}, True),
    ],
    ids=["no time column", "a network", "sealed, with a window"],
)
def test_other_kinds_of_forecast_run(options, sealed):
    model = trained(forecast(**options), [mill(seed, 20) for seed in range(3)], sealed=sealed)
    assert evaluate(model, mill(9, 5))["beats_baseline"]


def test_a_duration_needs_a_time():
    with pytest.raises(InputError, match="10min is a duration, but 'cycle' is a count"):
        trained(windowed("600s"), [pumps(0)])


@pytest.mark.parametrize("span", ["0", "-1", "1.5", "1m", "soon", "1e9", "0h", True])
def test_a_bad_span_is_refused(span):
    with pytest.raises(ValueError, match="a duration such as"):
        forecast(span)


def test_a_few_dozen_machines_with_declared_ranges_give_a_model():
    def fleet(seed):
        random, age = np.random.default_rng(seed), np.tile(np.linspace(0, 1, 50), 20)
        sensors = {f"s{at}": 500 + at + age + random.normal(0, 0.3, 1_000) for at in range(12)}
        return pd.DataFrame({"engine": np.arange(1_000) // 50, "life": 100 - 100 * age, **sensors})

    sensors = [Column(name=f"s{at}", type="number", range=(498 + at, 503 + at)) for at in range(12)]
    life = Column(name="life", type="number", range=(0, 100))
    task = Task(target=life, features=sensors, epsilon=8)
    found = evaluate(trained(task, [*map(fleet, range(4))], "engine"), fleet(9))["mae"]
    assert found["value"] < 0.6 * found["baseline"]
    with pytest.raises(InputError, match="noise would hide"):
        trained(task.model_copy(update={"epsilon": 1}), [*map(fleet, range(4))], "engine")
