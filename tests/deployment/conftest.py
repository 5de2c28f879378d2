import json
import sys

import pytest

from assay.main import main
from tests.deployment.lab import install_wheel, open_lab, require_namespaces


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    require_namespaces()
    return install_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def lab(wheel, tmp_path):
    with open_lab(tmp_path, wheel) as opened:
        yield opened


@pytest.fixture
def assay(capsys, monkeypatch):
    """The command with --json, in this process, which saves its start-up time.

    It returns the document. With `fails=CODE` it expects that error, and returns its text.
    """

    def run(*arguments, home, fails=None, status=0):
        line = ["assay", *map(str, arguments), "--home", str(home), "--json"]
        monkeypatch.setattr(sys, "argv", line)
        with pytest.raises(SystemExit) as ended:
            main()
        out, run.errors = capsys.readouterr()
        assert ended.value.code == (1 if fails else status), out + run.errors
        document = json.loads(out) if out else None
        if not fails:
            return document
        assert document["error"]["code"] == fails, document["error"]
        return document["error"]["detail"]

    return run
