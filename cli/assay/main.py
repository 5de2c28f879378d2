"""The `assay` command. Each command imports what it needs when it runs, so help is instant."""

from __future__ import annotations

import json
import sys

import typer

from assay.commands import asking, auditing, datasets, models, testbed
from assay.output import progress
from assay_core.errors import AssayError

app = typer.Typer(
    help="Industrial plants share answers without sharing data.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
node = typer.Typer(help="Run a provider, and look after its data sets.", no_args_is_help=True)

for command in (*testbed.COMMANDS, *asking.COMMANDS, *models.COMMANDS, *auditing.COMMANDS):
    app.command()(command)
for command in (datasets.inspect, datasets.add, datasets.append, datasets.withdraw):
    node.command()(command)
app.add_typer(node, name="node")


def main() -> None:
    try:
        app(prog_name="assay")
    except AssayError as error:
        _fail(error.code, error.message)
    except OSError as error:
        _fail(
            "file_error", f"{error.filename}: {error.strerror}." if error.filename else f"{error}"
        )


def _fail(code: str, detail: str) -> None:
    progress(f"Error ({code}): {detail}")
    if "--json" in sys.argv:
        print(json.dumps({"ok": False, "error": {"code": code, "detail": detail}}))
    sys.exit(1)
