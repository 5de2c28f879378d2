"""The options that every command takes. Use as `home: Home = HOME, as_json: Json = False`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

HOME = Path(".assay")

Home = Annotated[
    Path,
    typer.Option(
        "--home", envvar="ASSAY_HOME", metavar="DIR", help="The folder for keys and history."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
