"""Commands on a model file. None of them needs a network."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from assay.options import HOME, Home, Json
from assay.output import emit, say, table

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `assay ask --out`.")]
RowsFile = Annotated[Path, typer.Argument(metavar="FILE", help="Rows with the model's features.")]

_MEASURES = {"mae": "MAE", "rmse": "RMSE", "accuracy": "accuracy", "auc": "AUC"}


def predict(model: ModelFile, file: RowsFile, home: Home = HOME, as_json: Json = False) -> None:
    """Predict offline. Without --json it prints CSV, a row for each of the file's."""
    from assay_core.learning.model import Model
    from assay_core.spreadsheet import csv_text

    loaded = Model.load(model)

    def show(document: dict[str, Any]) -> None:
        sys.stdout.write(csv_text([loaded.target.name], zip(document["predictions"])))

    emit(vars(loaded.predict(file)), as_json, show)


def evaluate(model: ModelFile, file: RowsFile, home: Home = HOME, as_json: Json = False) -> None:
    """Score a model offline on your own labelled rows, beside the trivial baseline."""
    from assay_core.learning.evaluation import evaluate
    from assay_core.learning.model import Model

    emit(evaluate(Model.load(model), file), as_json, _show_evaluation)


def _show_evaluation(found: dict[str, Any]) -> None:
    unit = f" ({found['unit']})" if found.get("unit") else ""
    figures = {name + unit: found[key] for key, name in _MEASURES.items() if key in found}
    figures |= {f"recall of {label}": figure for label, figure in found.get("recall", {}).items()}
    rows = [(name, *(figure.values() if figure else "––")) for name, figure in figures.items()]
    table([f"{found['target']}, {found['rows']:,} rows", "model", "baseline"], rows)
    trivial = "the typical value" if "mae" in found else "the commonest label"
    verdict = "beats" if found["beats_baseline"] else "does not beat"
    say(f"\nThe model {verdict} the baseline of always answering {trivial}.")
    if count := found["unlabelled_rows"]:
        say(f"Rows left out for lack of a target: {count:,}.")
    if count := found.get("unknown_label_rows"):
        say(f"Rows whose label the model does not know, counted as misses: {count:,}.")


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Argument(metavar="OUT.onnx", help="The file to write.")],
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Write a model as ONNX, with its preprocessing: the inputs are the raw columns."""
    from assay_core.disk import write_atomically
    from assay_core.errors import InputError
    from assay_core.exporting.graph import signature
    from assay_core.exporting.heads import to_onnx
    from assay_core.learning.model import Model

    loaded = Model.load(model)
    if out.exists() and (not out.is_file() or out.samefile(model) or out.suffix != ".onnx"):
        raise InputError("file_in_the_way", f"{out} exists and is no ONNX file. Name another.")
    exported = to_onnx(loaded)
    write_atomically(out, exported.SerializeToString())
    sides = {"inputs": signature(exported.graph.input), "outputs": signature(exported.graph.output)}
    emit({"file": str(out), **sides}, as_json, _show_export)


def _show_export(found: dict[str, Any]) -> None:
    say(f"Wrote {found['file']}.\n")
    rows = [
        (side[:-1], value["name"], value["type"], " × ".join(map(str, value["shape"])))
        for side in ("inputs", "outputs")
        for value in found[side]
    ]
    table(["", "name", "type", "shape"], rows)
    if any(value["type"] == "int32" for value in found["inputs"]):
        say("\nA text goes in as its Unicode code points, padded with zeros.")


COMMANDS = (predict, evaluate, export)
