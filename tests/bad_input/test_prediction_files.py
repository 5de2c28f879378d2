"""Files as the body of a prediction: the answers of `assay predict`, and the stated limits."""

import csv
import http.client
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assay_core.base.spreadsheet import csv_of_columns
from assay_core.data.reading import read_bytes
from assay_core.models.model import Model
from assay_core.models.prediction import answers_of
from assay_supernode.api import predictions
from assay_supernode.api.bodies import CSV, FILES
from assay_supernode.api.replies import JSON, accepted

_, PARQUET, STREAM, ARROW = FILES
ROWS = pa.table({"id": ["=1+1", 'a,"b"', "c", "d"], "heat": [21.5, None, 1e9, 19.0]})
EXPORT = "Kiln 3\n\nid;heat\n=1+1;21,5\n;\nb;1000000,25\nTotal;1000021,75\n"


def written(table, kind, **options):
    file = io.BytesIO()
    if kind == PARQUET:
        pq.write_table(table, file)
    else:
        new = pa.ipc.new_file if kind == ARROW else pa.ipc.new_stream
        with new(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table)
    return file.getvalue()


def read(content, kind):
    if kind == PARQUET:
        return pq.read_table(io.BytesIO(content))
    return (pa.ipc.open_file if kind == ARROW else pa.ipc.open_stream)(content).read_all()


@pytest.fixture(scope="module")
def path(done):
    return f"/v1/models/{done['model']['sha256']}"


@pytest.fixture(scope="module")
def model(api, path):
    return Model.from_bytes(api.get(path).content)


@pytest.fixture(scope="module")
def post(api, path):
    def post(content, kind, accept="*/*", query=""):
        headers = {"Content-Type": kind, "Accept": accept}
        return api.post(f"{path}/predict{query}", content=content, headers=headers)

    return post


def test_a_plants_export_gets_the_answers_lines_and_warnings_of_a_file(post, model):
    expected = answers_of(model, read_bytes(EXPORT.encode(), "queries.csv"))
    reply = post(iter(line.encode() for line in EXPORT.splitlines(True)), CSV + "; charset=utf-8")
    assert reply.text == csv_of_columns(*expected.sheet())
    assert [row[:2] for row in csv.reader(io.StringIO(reply.text))][1:3] == [
        ["4", "'=1+1"],
        ["5", ""],
    ]
    assert json.loads(reply.headers["Assay-Warnings"]) == expected.warnings != []
    assert post(EXPORT, CSV, JSON).json() == vars(expected.prediction(for_json=True))


@pytest.mark.parametrize("kind", [PARQUET, STREAM, ARROW])
def test_typed_files_get_their_own_type_with_typed_columns(post, model, kind):
    expected, reply = model.predict(ROWS.to_pydict()), post(written(ROWS, kind), kind)
    assert reply.headers["Content-Type"] == kind
    found = read(reply.content, kind)
    assert found["id"].to_pylist() == ROWS["id"].to_pylist()
    assert found["power"].to_pylist() == expected.predictions
    assert found["line"].to_pylist() == expected.lines
    assert json.loads(found.schema.metadata[b"assay"])["warnings"] == expected.warnings


def test_json_rows_can_be_answered_as_a_file(post):
    reply = post('{"queries": [{"heat": 21}]}', JSON, PARQUET)
    assert read(reply.content, PARQUET)["line"].to_pylist() == [1]


@pytest.mark.parametrize("text", [pa.string_view(), pa.dictionary(pa.int8(), pa.string())])
def test_compressed_arrow_with_other_kinds_of_text_is_read(text):
    table = ROWS.set_column(0, "id", pa.array(ROWS["id"].to_pylist(), text))
    found = read_bytes(written(table, ARROW, compression="lz4"), "rows.feather")
    assert found.columns["id"].to_pylist() == ROWS["id"].to_pylist()


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        ("", CSV),
        ("text/html", CSV),
        ("application/json, text/plain, */*", JSON),
        (f"text/*;q=0.2, {PARQUET};q=0.9", PARQUET),
        ("text/csv;q=0, */*", JSON),
    ],
)
def test_the_best_rated_type_is_chosen(header, kind):
    assert accepted(header, CSV) == kind


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("content", [b"", b"\xff\x00\x01" * 9, written(ROWS, STREAM)[:-60]])
def test_a_damaged_file_is_refused(post, kind, content):
    assert post(content, kind).status_code == 422


def test_faults_are_named(post):
    assert "line 3" in post("heat\n21\nhot\n", CSV).json()["detail"]
    assert post("heat\n21\n", CSV, query="?treshold=0.3").json()["code"] == "malformed_request"
    assert post("heat\n21\n", CSV, query="?threshold=0.3").status_code == 422


def test_too_many_rows_are_refused(post):
    many = pa.table({"heat": np.zeros(predictions.MAX_ROWS + 1, np.int8)})
    assert post(written(many, PARQUET), PARQUET).json()["code"] == "too_many_rows"
    assert post(b"1\n" * (predictions.MAX_ROWS + 2), CSV).json()["code"] == "too_many_rows"


def test_compressed_arrow_is_measured_before_it_is_unpacked(post):
    content = written(pa.table({"heat": np.zeros(12_345)}), STREAM, compression="zstd")
    size, huge = (8 * 12_345).to_bytes(8, "little"), (2**40).to_bytes(8, "little")
    assert content.count(size) == 1
    assert post(content.replace(size, huge), STREAM).json()["code"] == "file_too_large"


def begun(api, path, size):
    """An upload whose body has not been sent."""
    connection = http.client.HTTPConnection(api.base_url.host, api.base_url.port, timeout=60)
    headers = {"Authorization": api.headers["Authorization"], "Content-Type": CSV}
    connection.request("POST", f"{path}/predict", headers=headers | {"Content-Length": size})
    return connection


def test_a_large_file_is_refused_before_it_is_sent(api, path):
    connection = begun(api, path, predictions.MAX_FILE + 1)
    assert json.load(connection.getresponse())["code"] == "body_too_large"
    connection.close()


def test_a_member_has_few_files_at_once_and_hanging_up_frees_them(api, path, post):
    def answered(status):
        return any(post("heat\n21\n", CSV).status_code == status for _ in range(100))

    stalled = [begun(api, path, 100) for _ in range(predictions.MAX_FILES)]
    try:
        # A whole file that overtakes a stalled one can get that one refused, so more follow.
        while post("heat\n21\n", CSV).status_code != 429:
            stalled.append(begun(api, path, 100))
            assert len(stalled) < 100
    finally:
        for connection in stalled:
            connection.close()
    assert answered(200)
