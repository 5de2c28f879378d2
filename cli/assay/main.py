"""The `assay` command. Each command imports what it needs when it runs, so help is instant."""

from __future__ import annotations

import atexit
import gc
import io
import json
import sys
from collections.abc import Callable, Iterable

import typer

from assay.commands import (
    adapting,
    admin,
    asking,
    auditing,
    certificates,
    containers,
    datasets,
    explaining,
    membership,
    models,
    provider,
    screening,
    serving,
    sources,
    stats,
    testbed,
    tokens,
)
from assay.output import progress
from assay_core.base.errors import AssayError

_LONG_RUNNING = {"chain", "supernode", "run", "page", "compose", "--follow"}
"""The words that mark a server or a stream. Those collect their garbage as often as usual."""

app = typer.Typer(
    help="Industrial plants share answers without sharing data.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _group(name: str, about: str, commands: Iterable[Callable[..., None]]) -> None:
    group = typer.Typer(help=about, no_args_is_help=True)
    for command in commands:
        group.command()(command)
    app.add_typer(group, name=name)


for module in (testbed, asking, stats, adapting, models, explaining, auditing, membership, serving):
    for command in module.COMMANDS:
        app.command()(command)
node = typer.Typer(callback=provider.overview, invoke_without_command=True)
for command in (*datasets.COMMANDS, *sources.COMMANDS, *screening.COMMANDS, *provider.COMMANDS):
    node.command(command.__name__.rstrip("_").replace("_", "-"))(command)
app.add_typer(node, name="node")
_group("admin", "Deploy the contract, and admit and revoke members.", admin.COMMANDS)
_group(
    "tls", "Make a private certificate authority, and hosts' certificates.", certificates.COMMANDS
)
_group("compose", "What the containers of compose.yaml run.", containers.COMMANDS)
token = typer.Typer(callback=tokens.token, invoke_without_command=True)
token.command("list")(tokens.list_tokens)
token.command()(tokens.revoke)
app.add_typer(token, name="token")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # An ASCII terminal cannot show ε.
        sys.stdout.reconfigure(errors="backslashreplace")
    if not _LONG_RUNNING & {*sys.argv[1:]}:
        _collect_garbage_seldom()
    try:
        app(prog_name="assay")
    except AssayError as error:
        _fail(error.code, error.message)
    except OSError as error:
        _fail(
            "file_error", f"{error.filename}: {error.strerror}." if error.filename else f"{error}"
        )


def _collect_garbage_seldom() -> None:
    """For a short command. The collector would search the libraries' objects many times over."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _fail(code: str, detail: str) -> None:
    progress(f"Error ({code}): {detail}")
    if "--json" in sys.argv:
        print(json.dumps({"ok": False, "error": {"code": code, "detail": detail}}))
    sys.exit(1)
