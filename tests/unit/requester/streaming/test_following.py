"""`assay predict --follow`."""

import io
import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from assay.simulation import simulate
from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.data.series import Series
from assay_core.models.task import Task
from assay_core.workflows.anomalies.task import AnomalyTask
from assay_requester.streaming.arrivals import Pipe
from assay_requester.streaming.scoring import StreamScorer
from tests.network import plant
from tests.servers import Mosquitto, password_file

FEATURES = (Column(name="heat", type="number"), Column(name="pressure", type="number"))


def trained(target):
    frames = [plant(seed) for seed in range(2)]
    providers = [{name: frame[name].to_numpy() for name in frame} for frame in frames]
    task = Task(target=target, features=FEATURES, epsilon=4, model="linear", rounds=5)
    return simulate(task, providers).model


@pytest.fixture(scope="module")
def power():
    return trained(Column(name="power", type="number"))


def followed(model, content, piece=2**18):
    """Each row's JSON form, and what was told, when the stream comes in pieces of this size."""
    source, told = io.BytesIO(content), []
    pipe, scorer = (
        Pipe(lambda _: source.read(piece), model.inputs),
        StreamScorer(model, told.append),
    )
    scored = (each for arrivals in pipe for each in scorer.score(arrivals, pipe.separator))
    return [row for each in scored for row in each.objects()], told


@contextmanager
def command(model, folder, *options):
    model.save(path := folder / "model")
    line = [sys.executable, "-m", "assay", "predict", path, "--follow", *options]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A suite that a shell runs in the background ignores SIGINT, and its children inherit that.
    line = ["env", "--default-signal=INT", *line]
    with subprocess.Popen(line, text=True, bufsize=1, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("piece", [97, 2**18])
def test_a_stream_gets_the_answers_of_a_file_in_any_form(power, piece):
    frame = plant(9, 60)
    expected = power.predict(frame)
    for text in (
        frame.to_csv(index=False),
        "\ufeff" + frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
        frame.to_json(orient="records", lines=True).rstrip(),
    ):
        rows, told = followed(power, text.encode(), piece)
        assert [row["prediction"] for row in rows] == pytest.approx(expected.predictions)
        assert told == []


def test_labels_come_with_their_probabilities():
    state = trained(Column(name="state", type="category", categories=("cool", "hot")))
    rows, _ = followed(state, b'{"id": 7, "heat": 35, "pressure": 1010}\n')
    assert (rows[0]["prediction"], rows[0]["row"]) == ("hot", {"id": "7"})
    assert rows[0]["probabilities"]["hot"] > 0.5


def test_anomalies_come_with_their_scores_and_sensors():
    plants = [{c.name: plant(seed)[c.name].to_numpy() for c in FEATURES} for seed in range(2)]
    model = simulate(AnomalyTask(workflow="anomalies", features=FEATURES, epsilon=4), plants).model
    rows, _ = followed(model, b"heat,pressure\n20,1013\n90,1013\nx,1\n", 8)
    assert [row["prediction"] for row in rows] == [False, True, None]
    assert rows[0]["score"] < rows[1]["score"] and rows[1]["sensors"][0] == "heat"


def machines(seed, rows):
    """Two machines' readings by turns, each a minute after its last."""
    frame, minutes = plant(seed, rows), np.arange(rows) // 2
    power = 450 + 30 * np.sin(minutes / 20 + np.arange(rows) % 2) + frame.power / 20
    machine = np.array(["A", "B"], object)[np.arange(rows) % 2]
    return frame.assign(time=1.7e9 + 60 * minutes, machine=machine, power=power.round(2))


@pytest.mark.parametrize("span", [{"horizon": "5"}, {"window": "4"}])
def test_a_series_keeps_the_history_that_it_needs_and_no_more(span):
    series = Series(time=Column(name="time", type="time", role="time"), names=("machine",))
    target = Column(name="power", type="number")
    task = Task(target=target, features=FEATURES, epsilon=30, rounds=3, series=series, **span)
    plants = [{name: c.to_numpy() for name, c in machines(s, 2_000).items()} for s in range(2)]
    model, frame = simulate(task, plants).model, machines(5, 300)
    source, scorer = io.BytesIO(frame.to_csv(index=False).encode()), StreamScorer(model, print)
    pipe = Pipe(lambda _: source.read(400), model.inputs)
    scored = [each for arrivals in pipe for each in scorer.score(arrivals, pipe.separator)]
    answers = [row["prediction"] for each in scored for row in each.objects()]
    assert answers == pytest.approx(model.predict(frame).predictions) and answers[-1]
    assert len(scored[-1].answers.table) < 150
    assert scored[-1].sheet()[0][:4] == ["line", "time", "machine", "power"]


def test_a_bad_row_costs_only_its_own_answer(power):
    lines = b'heat,pressure\n20,1010\nhot,1010\n1,2,3\n\n\xff,1\n"20,1\n,\n,1010\n20,1010\n'
    rows, told = followed(power, lines)
    assert [row["line"] for row in rows] == [2, 3, 4, 6, 7, 8, 9, 10]
    assert [row["line"] for row in rows if row["prediction"] is not None] == [2, 9, 10]
    assert [row["line"] for row in rows if row["error"]] == [3, 4, 6, 7]
    assert "'hot'" in told[0] and "'heat' is missing" in " ".join(told)
    with pytest.raises(InputError, match="no column 'pressure'"):
        followed(power, b"heat,presure\n")


def test_drift_is_told_once_and_marks_its_rows(power):
    frame = pd.concat([plant(3, 1_000), plant(4, 300).eval("heat = heat + 25")])
    rows, told = followed(power, frame.to_csv(index=False).encode(), 5_000)
    assert [row["line"] for row in rows if row["drifted"] == ("heat",)] == [*range(1_101, 1_302)]
    assert sum("Line 1101: 'heat' has drifted" in sentence for sentence in told) == 1


def test_a_row_is_answered_before_the_next_is_sent(power, tmp_path):
    with command(power, tmp_path) as process:
        process.stdin.write("id,heat,pressure\nA,20,1013\n")
        assert process.stdout.readline() == "line,id,power,low(power),high(power),drifted\n"
        assert process.stdout.readline().startswith("2,A,4")
        process.stdin.write("=B,x,1013\n")
        assert process.stdout.readline() == "3,'=B,,,,\n"
        process.stdin.close()
        assert process.wait() == 0


def test_messages_are_answered_across_a_restart_of_the_broker(power, tmp_path):
    with Mosquitto(tmp_path) as broker:
        options = ["--mqtt", broker.url, "--topic=t", "--password-file", password_file(tmp_path)]
        with command(power, tmp_path, *options, "--json") as process:
            for number, sign in enumerate(("Subscribed", "Connected again"), 1):
                assert any(sign in line for line in process.stderr)
                broker.publish("t", [{"heat": 20, "pressure": 1013}])
                answer = json.loads(process.stdout.readline())
                assert (answer["line"], round(answer["prediction"], -1)) == (number, 440)
                broker.stop()
                broker.start()
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 0
