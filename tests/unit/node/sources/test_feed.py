"""What a source's rows become, and what others can see of them."""

import json
import time

import pytest

from assay_core.data.reading import read_table
from assay_core.data.servers import Server
from assay_node.sources.delivery import stored_fields, unpacked
from assay_node.sources.inbox import Inbox
from assay_node.sources.source import Source, Topic

TOPIC = Topic(server=Server(url="mqtt://127.0.0.1"), topic="unused", session="unused")


def receive(plant, *messages):
    """Put messages where the broker's would be. No feed is started, so nothing connects."""
    Source(origin=TOPIC, key=("time", "machine"), every=60, late=0).save(plant.folder)
    payloads = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
    Inbox(plant.folder).receive(*unpacked(stored_fields(plant.dataset.manifest), payloads))


def test_batches_follow_from_the_schedule_and_the_jobs_and_not_from_the_rows(plant):
    receive(plant.add())
    plant.turn()
    assert plant.sizes() == [200, 0] and plant.numbers(first=1) == []
    for number in range(200, 206):
        receive(plant, plant.row(number))
        plant.turn()
    assert plant.sizes() == [200, 6]
    plant.consent()
    plant.turn()
    assert plant.sizes() == [200, 6, 0]
    assert len({batch.limit for batch in plant.dataset.batches}) == 1
    assert [len(batch.accounts) for batch in plant.dataset.batches] == [1, 1, 1]
    plant.site.datasets.append("pumps", read_table([plant.row(n) for n in range(204, 300)]))
    assert plant.numbers() == list(range(300))


def test_a_batch_is_published_when_it_is_due_and_not_when_it_is_read(plant):
    receive(plant.add(), plant.row(200))
    feed, due = plant.feed(), plant.feed().source.next_due(time.time())
    feed.open_batch(due)
    assert feed.deliver() and due % 60 == 0
    assert [plant.dataset.published(now).version for now in (due - 0.01, due)] == [1, 2]


def test_a_batch_that_a_job_holds_does_not_change(plant):
    receive(plant.add(), plant.row(200))
    plant.turn()
    plant.consent()
    receive(plant, plant.row(201))
    assert not plant.feed().deliver()
    assert plant.sizes() == [200, 1]
    plant.turn()
    assert plant.sizes() == [200, 1, 1]


def test_a_crash_after_storing_stores_nothing_twice(plant, monkeypatch):
    receive(plant.add(), plant.row(200), plant.row(201))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Inbox, "delivered", lambda *_: 1 / 0)
        plant.turn()
    plant.consent()
    plant.turn()
    assert plant.sizes() == [200, 2, 0] and Inbox(plant.folder).counts() == (0, {})


def test_each_kind_of_message_has_its_outcome(plant, assay):
    row = plant.add().row
    receive(
        plant,
        [row(200), row(201)],
        row(200),
        row(5, time=plant.START + 5),
        row(-7),
        row(201, heat=1.5),
        row(202, heat="broken"),
        {"TIME": row(203)["time"], "Machine": "M1", "heat (degF)": 212, "extra": {"a": 1}},
        row(204, time="soon"),
        row(205, heat={"value": 3}),
        {"time": row(206)["time"], "machine": "M1"},
        b"\xff not JSON",
        b"[" * 5_000,
        17,
        b"",
    )
    plant.turn()
    assert plant.numbers(first=1) == [-7, 200, 201, 202, 203]
    rows = plant.snapshot(first=1).rows
    heat = dict(zip(rows["time"] - plant.START, rows["heat"], strict=True))
    assert heat[201] == row(201)["heat"] and heat[202] != heat[202]
    assert heat[203] == pytest.approx(100)
    source = assay("node", "list", home=plant.home)["datasets"][0]["source"]
    assert (source["state"], source["set_aside"]) == ("ok", {"changed": 1, "malformed": 6})
    assert len(assay("node", "set-aside", "pumps", "--clear", home=plant.home)["rows"]) == 7
    assert assay("node", "set-aside", "pumps", home=plant.home)["rows"] == []
    assert not any(b"Lovelace" in p.read_bytes() for p in plant.home.rglob("*") if p.is_file())


def test_a_unit_keeps_one_budget(plant):
    plant.add(privacy_unit="machine").add("fans", range(900, 1_100), "M2", privacy_unit="machine")
    receive(plant, *(plant.row(200 + at, machine=f"M{at}") for at in (1, 2, 3)))
    plant.turn()
    assert plant.numbers()[200:] == [201, 203] and plant.numbers(first=1) == [203]
    assert plant.snapshot().units.tolist() == [0] * 201 + [1]
    ((record, cause, _),) = Inbox(plant.folder).all_set_aside()
    assert (record["machine"], cause) == ("M2", "other_budget")
    plant.site.datasets.append("pumps", read_table([record | {"operator": None}]))
    assert len(plant.dataset.batches[-1].accounts) == 2


def test_withdrawn_rows_get_no_fresh_budget_from_a_source(plant):
    receive(plant.add(), *map(plant.row, range(200, 400)))
    plant.turn()
    folder = plant.folder
    plant.site.datasets.withdraw("pumps")
    assert not folder.exists()
    receive(plant.add(numbers=range(1_000, 1_200)), *map(plant.row, range(300, 450)))
    plant.turn()
    assert plant.numbers(first=1) == list(range(400, 450))


def test_no_odd_message_holds_up_the_others(plant, assay):
    odd = [10**400, 1e308, float("inf"), float("nan"), True, "", " ", "\ud800", "\0", "x" * 300]
    odd += [[], [1], [1, 2], [[1], 2], ["a"], [{}], {}, None, "9999-99-99", -(2**63)]
    row, names = plant.add().row, ("time", "machine", "heat", "state")
    changes = [{name: value} for name in names for value in odd]
    changes += [{key: 1} for key in ("", "\ud800", "HEAT", "heat (parsec)", "x" * 300, "heat ")]
    receive(plant, *(row(1_000 + at) | change for at, change in enumerate(changes)), row(200))
    plant.turn()
    assert 200 in plant.numbers() and Inbox(plant.folder).counts()[0] == 0
    assert assay("node", "set-aside", "pumps", home=plant.home)["rows"]
