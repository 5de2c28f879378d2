"""Bad values through REST and the command: a named cause, and no budget spent."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from assay.main import app
from assay_core.base.errors import AssayError

JSON = {"Content-Type": "application/json"}
HUGE = "9" * 400
BAD_FIELDS = [
    *(f'"epsilon": {value}' for value in ("true", '"1"', "NaN", "-Infinity", "1e999", HUGE, "0")),
    *(f'"rounds": {value}' for value in ("true", "1.5", HUGE, "9" * 5_000)),
    *(f'"{name}": true' for name in ("timeout", "max_providers", "proximal", "target_quality")),
    *(f'"{name}": "\\ud800"' for name in ("about", "purpose", "model")),
    '"epsilom": 0.1',
    '"\\udc00": 1',
    '"features": ["\\u0000"]',
    '"features": ["power"]',
    f'"purpose": "{"é" * 101}"',
    *(
        f'"{name}": [{{"heat": {value}, "pressure": 1, "power": 1}}]'
        for name in ("queries", "validation")
        for value in ("true", "NaN", "1e999", HUGE, '"\\ud800"', '"\\u0000"', "{}", "[[1], 2]")
    ),
    '"queries": [{"\\u0000": 1}]',
]
PAST_A_LIMIT = {
    "nesting": ('"queries": [{"heat": ' + "[" * 14 + "]" * 14 + "}]", "nested_too_deep"),
    "endless nesting": ('"queries": ' + "[" * 1_000_000, "nested_too_deep"),
    "values": ('"queries": [' + "0," * 10_000_000 + "0]", "too_many_values"),
    "queries": (f'"queries": {json.dumps([{"heat": 1}] * 100_001)}', "malformed_request"),
    "columns": (f'"queries": {json.dumps([dict.fromkeys(range(2_001), 1)])}', "too_many_columns"),
    "classes": (f'"labels": {list(range(1_001))}', "malformed_request"),
    "unknown fields": (json.dumps(dict.fromkeys(range(2_000), 1))[1:-1], "malformed_request"),
}


def problem(answer):
    assert 400 <= answer.status_code < 500, answer.text
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert 0 < len(answer.json()["detail"]) <= 4_000
    return answer.json()["code"]


def ask(api, field):
    return api.post("/v1/requests", content=f'{{"target": "power", {field}}}', headers=JSON)


@pytest.mark.parametrize("field", BAD_FIELDS, ids=lambda field: field[:40])
def test_a_bad_field_is_refused(api, field, nothing_spent):
    assert problem(ask(api, field))


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_request_past_a_limit_is_refused(api, limit, nothing_spent):
    field, code = PAST_A_LIMIT[limit]
    assert problem(ask(api, field)) == code


@pytest.mark.parametrize("body", [b"", b"null", b"[]", b"\xff\xfe", b'{"target": "power"', b"\0"])
def test_a_body_that_is_no_request_is_refused(api, body):
    assert problem(api.post("/v1/requests", content=body, headers=JSON)) == "malformed_request"


def test_another_encoding_cannot_hide_deep_nesting(api):
    body = ('["\u0122", ' + "[" * 1_000_000).encode("utf-16")
    assert "UTF-8" in api.post("/v1/requests", content=body, headers=JSON).json()["detail"]


def test_a_body_without_a_length_is_cut_off_at_the_limit(api):
    answer = api.post("/v1/requests", content=iter([b" " * 2**20] * 65), headers=JSON)
    assert problem(answer) == "body_too_large"


def test_marks_inside_strings_are_only_text(api):
    about = '\\" NaN ' + "[{" * 100 + "\\"
    assert api.post("/v1/datasets/search", json={"q": about}).status_code == 200


@pytest.mark.parametrize(
    "url",
    [
        *(f"/v1/requests/0?wait={value}" for value in ("nan", "inf", "true", "-1", "1&wait=2")),
        *(f"/v1/requests/{value}" for value in ("%00", "%ED%A0%80", "x" * 9_000)),
        *(f"/v1/blocks/{value}" for value in (HUGE, "9" * 5_000, "-1", "nan")),
        "/v1/shares?since=99999-01-01",
        "/v1/datasets?limit=true",
        "/v1/models/%00",
    ],
    ids=lambda url: url[:40],
)
def test_a_bad_address_is_refused(api, url):
    assert problem(api.get(url))


@pytest.mark.parametrize("value", ["1e308", "-1e308", "5e-324", "null", "9" * 30])
def test_an_extreme_query_gets_a_finite_answer(api, done, value):
    answer = api.post(
        f"/v1/models/{done['model']['sha256']}/predict",
        content=f'{{"queries": [{{"heat": {value}}}]}}',
        headers=JSON,
    )
    (prediction,) = answer.json()["predictions"]
    assert prediction is None if value == "null" else abs(prediction) < 1e6


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"ask --target power --epsilon {value}" for value in ("nan", "inf", "-1", "true")),
        *(f"ask --target power --{name} {HUGE}" for name in ("rounds", "timeout")),
        *(f"ask --target power --{name} \udcff" for name in ("about", "purpose", "feature")),
        "ask --target power --target-quality nan",
        "ask --target \udcff",
        "ask --target \0",
        "search \udcff",
        "audit --since 99999-01-01",
        "token --epsilon nan",
        "token --days nan",
        "token --days inf",
        f"token --days {HUGE}",
        *(
            f"{command} {name}"
            for command in ("ask --target power --queries", "predict model")
            for name in ("deep.json", "infinite.csv", "huge.jsonl", "nul.csv", "half.jsonl")
        ),
        "predict deep.json nul.csv",
        "verify nul.csv",
    ],
    ids=lambda arguments: ascii(arguments[:50]),
)
def test_the_command_names_the_cause(
    network, api, done, arguments, tmp_path, monkeypatch, nothing_spent
):
    monkeypatch.chdir(tmp_path)
    for name, content in {
        "model": api.get(f"/v1/models/{done['model']['sha256']}").content,
        "deep.json": b"[" * 100_000,
        "infinite.csv": b"heat\n1\ninf\n",
        "huge.jsonl": b'{"heat": %s}' % (b"9" * 5_000),
        "nul.csv": b"heat\n1\n2\x00\n",
        "half.jsonl": b'{"heat": "\\ud800"}',
    }.items():
        (tmp_path / name).write_bytes(content)
    result = CliRunner().invoke(app, [*arguments.split(), "--home", str(network.home)])
    assert result.exit_code == 2 or isinstance(result.exception, AssayError), result.exception


def test_schemathesis_finds_no_server_error(network, done, tmp_path, nothing_spent):
    options = "--checks not_a_server_error --phases fuzzing --max-examples 5 --seed 1"
    found = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", *options.split()),
            f"{network.info['url']}/openapi.json",
            f"--header=Authorization: Bearer {network.info['token']}",
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert found.returncode == 0, found.stdout + found.stderr
    assert "passed" in found.stdout
