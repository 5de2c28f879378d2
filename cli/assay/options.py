"""The options that every command takes. Use as `home: Home = HOME, as_json: Json = False`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from assay_core.config import home

HOME = Path(".assay")

Home = Annotated[
    Path,
    typer.Option(
        "--home", envvar="ASSAY_HOME", metavar="DIR", help="The folder for keys and history."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
PasswordFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A file that holds the password of URL's user.")
]
CaFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The authority of an mqtts:// certificate.")
]


def member_home(folder: Path) -> home.Home:
    """The member's home in `folder`. Its module is slow to import, so help does not wait for it."""
    from assay_core.config.home import Home

    return Home(folder)


def has_subcommand(context: typer.Context) -> bool:
    """For a group that is a command too. Options before a subcommand would be ignored."""
    sources = filter(None, map(context.get_parameter_source, context.params))
    if context.invoked_subcommand and any(source.name == "COMMANDLINE" for source in sources):
        raise typer.BadParameter(f"Put the options after `{context.invoked_subcommand}`.")
    return context.invoked_subcommand is not None
