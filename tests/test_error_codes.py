"""Every error code that the source or the contract can give has an entry in docs/errors.md."""

import ast
import json
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = ("cli", "core", "node", "requester", "supernode")
CODE = re.compile(r"[a-z]+(_[a-z]+)*")


def first_texts(node):
    """The literal that a call passes as its code, or a yielded pair as its first half."""
    if isinstance(node, ast.Call) and re.search(
        r"(?<!Key)Error\)?$|Refusal$|Problem$|_fail$|_note$", ast.unparse(node.func)
    ):
        return [*node.args[:2], *(k.value for k in node.keywords if k.arg == "code")]
    if isinstance(node, ast.Yield) and isinstance(node.value, ast.Tuple):
        return node.value.elts[:1]
    return []


def raised():
    for path in (path for folder in SOURCES for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            for text in first_texts(node):
                if isinstance(text, ast.Constant) and CODE.fullmatch(str(text.value)):
                    yield text.value
    artifact = json.loads((ROOT / "core/assay_core/chain/Assay.json").read_text())
    for name in artifact["messages"]:
        yield re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def test_every_code_is_explained():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    codes = set(raised())
    assert {"budget_exhausted", "not_leader", "broken_link"} <= codes
    assert codes - set(re.findall(r"`(\w+)`", " ".join(rows))) == set()
