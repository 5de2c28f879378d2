"""The requester's guide, followed block by block, and the links between the pages."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.network import ENVIRONMENT, assay

ROOT = Path(__file__).parents[2]


def test_the_requesters_guide_runs(tmp_path):
    guide = (ROOT / "docs/requester.md").read_text()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shown = ""
    try:
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", guide, re.DOTALL):
            command = ["bash", "-euc", code] if language == "sh" else [sys.executable, "-c", code]
            done = subprocess.run(
                command,
                cwd=tmp_path,
                env=ENVIRONMENT | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, code + done.stdout + done.stderr
            shown += done.stdout
    finally:
        assay("down", "--home", tmp_path / ".assay")
    assert "The audit is clean" in shown
    assert '"cached":true' in shown


def test_every_link_between_the_pages_holds():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        (page, target)
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []
    linked = {(page.parent / target).resolve() for page, target in links}
    assert [page.name for page in pages[1:] if page not in linked] == []


def test_the_example_of_a_step_runs():
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL
    )
    subprocess.run([sys.executable, "-c", code], check=True)
