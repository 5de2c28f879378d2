"""`assay node connect` against real servers."""

import logging
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
import sqlalchemy
from asyncua import ua
from asyncua.sync import Server as OpcServer

from assay.deployment.certificates import make_authority, make_request, sign_request
from assay.deployment.doctor import examine
from assay_core.config.home import Home
from assay_node.sources.feed import Feeds
from assay_node.sources.inbox import Inbox
from assay_node.sources.state import state_of
from tests.servers import PASSWORD, Mosquitto, eventually, free_port, password_file, postgresql

PROVIDER = """
import sys, time, pathlib
from assay_node.site import Site
from assay_node.sources.feed import Feeds
site = Site(pathlib.Path(sys.argv[1]))
Feeds(site).follow(site.datasets.all())
time.sleep(300)
"""


def state(plant):
    return state_of(plant.site.datasets, plant.dataset)


def holds_no_password(plant):
    return not any(b"s3cret" in p.read_bytes() for p in plant.home.rglob("*") if p.is_file())


@pytest.fixture(scope="module")
def database():
    with postgresql() as url:
        login = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg", password=PASSWORD)
        engine = sqlalchemy.create_engine(login, poolclass=sqlalchemy.NullPool)

        def execute(statement, rows=None):
            with engine.begin() as connection:
                connection.execute(sqlalchemy.text(statement), rows)

        execute(
            "CREATE TABLE readings (time timestamptz, machine text, heat numeric, state text,"
            " written timestamptz DEFAULT now())"
        )
        yield url, execute


def test_a_query_gives_each_row_once_and_late_ones_too(plant, assay, database, tmp_path):
    url, execute = database

    def insert(numbers):
        values = "(CAST(:time AS timestamptz), :machine, :heat, :state)"
        execute(f"INSERT INTO readings VALUES {values}", list(map(plant.row, numbers)))

    insert(range(150, 260))
    query = "SELECT * FROM readings WHERE written >= :since AND machine LIKE 'M%';"
    options = ["--query", query, "--password-file", password_file(tmp_path), "--late", "1h"]
    assay("node", "connect", "pumps", url, *options, home=plant.add().home)
    assert state(plant).state == "starting"
    plant.turn()
    insert([260, 261, -3])
    plant.turn()
    assert plant.numbers() == [-3, *range(262)] and plant.sizes() == [200, 63]
    assert (state(plant).state, state(plant).rows_stored, state(plant).set_aside) == ("ok", 63, {})
    assert holds_no_password(plant)


def test_a_source_that_cannot_work_is_refused_with_its_cause(plant, assay, database, tmp_path):
    url, execute = database
    execute("INSERT INTO readings VALUES (now(), 'X', 1, 'on')")

    def refusal(code, query="SELECT * FROM readings", *more, at=url, password=PASSWORD):
        options = ["--query", query, "--password-file", password_file(tmp_path, password), *more]
        said = assay("node", "connect", "pumps", at, *options, home=plant.home, fails=code)
        assert "s3cret" not in said + assay.errors and state(plant) is None
        return said

    plant.add()
    assert "authentication failed" in refusal("source_down", password="s3cret-but-wrong")
    assert "does not exist" in refusal("source_down", "SELECT * FROM nothing")
    refusal("source_down", "DELETE FROM readings RETURNING *")
    assert "'state'" in refusal("missing_column", "SELECT time, machine, heat FROM readings")
    assert "--key" in refusal("bad_key", "SELECT * FROM readings", "--key", "machine")
    for inline in (url.replace("plant@", f"plant:{PASSWORD}@"), f"{url}?password=s3cret"):
        refusal("password_in_url", at=inline)


def test_messages_outlive_the_providers_death(plant, assay, broker, tmp_path):
    options = ["--topic", "pumps/#", "--password-file", password_file(tmp_path), "--every", "1s"]
    assay("node", "connect", "pumps", broker.url, *options, home=plant.add().home)
    inbox = Inbox(plant.folder)
    broker.publish("pumps/1", map(plant.row, range(200, 3_000)))
    for sign in (lambda: inbox.newest(), lambda: sum(plant.sizes()) == 3_000):
        provider = subprocess.Popen([sys.executable, "-c", PROVIDER, plant.home])
        try:
            eventually(sign)
        finally:
            provider.kill()
            provider.wait()
    assert plant.numbers() == list(range(3_000)) and plant.sizes() == [200, 2_800]
    assert holds_no_password(plant) and not state(plant).session_lost


def test_a_broker_that_is_down_is_shown_and_holds_nothing_up(
    plant, assay, broker, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    options = ["--topic", "pumps", "--password-file", password_file(tmp_path), "--every", "1s"]
    assay("node", "connect", "pumps", broker.url, *options, home=plant.add().home)
    plant.add("fans", range(5_000, 5_200), "F1")
    fans = "SELECT 1800000000 AS time, 'F1' AS machine, 3.25 AS heat, 'on' AS state"
    assay("node", "connect", "fans", "sqlite://", "--query", fans, "--every", "1s", home=plant.home)
    broker.stop()
    feeds, store = Feeds(plant.site), plant.site.datasets
    try:
        feeds.follow(store.all())
        eventually(lambda: state_of(store, store.named("fans")).rows_stored == 1)
        eventually(lambda: state(plant).state == "down" and plant.sizes() == [200, 0])
        checks = {check.name: check for check in examine(Home(plant.home))}
        assert (checks["source of pumps"].code, checks["source of fans"].state) == (
            "source_down",
            "ok",
        )
        broker.start().publish("pumps", [plant.row(200)])
        eventually(lambda: state(plant).state == "ok" and plant.sizes() == [200, 1])
        eventually(lambda: not state(plant).rows_waiting)
    finally:
        feeds.stop()
    assert caplog.text.count("source_down") == 1 and "s3cret" not in caplog.text
    assay("node", "disconnect", "pumps", home=plant.home)
    assert state(plant) is None and plant.sizes() == [200, 1]


def test_a_broker_refuses_a_wrong_password(plant, assay, broker, tmp_path):
    options = ["--topic", "pumps", "--password-file", password_file(tmp_path, "wrong")]
    command = ["node", "connect", "pumps", broker.url, *options]
    assert "refused the login" in assay(*command, home=plant.add().home, fails="source_down")


def test_a_brokers_certificate_is_checked(plant, assay, tmp_path):
    authority, host = make_authority(tmp_path), ["127.0.0.1"]
    sign_request(tmp_path, make_request(tmp_path, host), host, 1, tmp_path / "host.pem")
    with Mosquitto(
        tmp_path, f"certfile {tmp_path}/host.pem", f"keyfile {tmp_path}/host.key"
    ) as tls:
        command = ["node", "connect", "pumps", tls.url.replace("mqtt", "mqtts"), "--topic", "t"]
        command += ["--password-file", password_file(tmp_path)]
        assert "certificate" in assay(*command, home=plant.add().home, fails="source_down")
        assay(*command, "--ca-file", authority, home=plant.home)


def test_variables_become_one_row_a_step(plant, assay):
    server = OpcServer()
    server.set_endpoint(url := f"opc.tcp://127.0.0.1:{free_port()}")
    space = server.register_namespace("pumps")
    heat, mode, plain = (
        server.nodes.objects.add_variable(ua.NodeId(name, space), name, first)
        for name, first in (("heat", 0.0), ("mode", ""), ("plain", 0.0))
    )
    now = int(time.time()) // 10 * 10

    def write(node, seconds_ago, value, status=ua.StatusCodes.Good):
        moment = datetime.fromtimestamp(now - seconds_ago, UTC)
        stamped = ua.DataValue(ua.Variant(value), ua.StatusCode(status), SourceTimestamp=moment)
        server.tloop.post(
            server.aio_obj.iserver.history_manager.storage.save_node_value(node.nodeid, stamped)
        )

    with server:
        server.tloop.post(server.aio_obj.historize_node_data_change([heat.aio_obj, mode.aio_obj]))
        write(heat, 99, 41.0)
        write(heat, 95, 42.5)
        write(mode, 93, "off")
        write(heat, 85, 43.5)
        write(heat, 75, 44.5, ua.StatusCodes.BadSensorFailure)
        plant.add(series="machine")
        nodes = [f"--node=M7:heat=ns={space};s=heat", f"--node=M7:state=ns={space};s=mode"]
        command = ["node", "connect", "pumps", url, "--step", "10s"]
        unkept = f"--node=M7:heat={plain.nodeid.to_string()}"
        assert "no history" in assay(*command, unkept, home=plant.home, fails="source_down")
        assay(*command, *nodes, home=plant.home)
        plant.turn()
        write(heat, 65, 45.5)
        plant.turn()
    rows = plant.snapshot(first=1).rows
    found = [row for row in zip(*rows.values(), strict=True) if row[0] < now]
    assert found == [
        (now - 100, "M7", 42.5, "off"),
        (now - 90, "M7", 43.5, None),
        (now - 70, "M7", 45.5, None),
    ]
