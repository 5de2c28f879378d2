"""Commands on a model file."""

from __future__ import annotations

import csv
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from assay.options import HOME, Home, Json
from assay.output import as_text_cell, emit

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `assay ask --out`.")]
RowsFile = Annotated[Path, typer.Argument(metavar="FILE", help="Rows with the model's features.")]


def predict(model: ModelFile, file: RowsFile, home: Home = HOME, as_json: Json = False) -> None:
    """Predict offline. Without --json it prints CSV, a row for each of the file's."""
    from assay_core.learning.model import Model

    loaded = Model.load(model)

    def show(document: dict[str, Any]) -> None:
        rows = csv.writer(sys.stdout, lineterminator="\n")
        rows.writerow([as_text_cell(loaded.target.name)])
        rows.writerows([as_text_cell(value)] for value in document["predictions"])

    emit(vars(loaded.predict(file)), as_json, show)


COMMANDS = (predict,)
