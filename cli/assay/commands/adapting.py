"""`assay adapt`, and what `assay ask --own` shares with it."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from assay.commands.datasets import Sheet
from assay.commands.models import ModelFile
from assay.options import HOME, Home, Json
from assay.output import emit, say, table
from assay_core.base.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from assay_core.data.manifest import Manifest, Rows
    from assay_core.data.table import Table
    from assay_core.models.model import Model

OWN = "Your own rows, with the target: a file, or the name of a data set in this home."
Unit = Annotated[
    str | None, Option(metavar="COLUMN", help="Own rows with one value of this stay in one fold.")
]
MEASURES = {"mae": "average error", "accuracy": "accuracy", "auc": "AUC"}


def adapt(
    model: ModelFile,
    file: Annotated[Path, Argument(metavar="FILE", help=OWN)],
    out: Annotated[Path | None, Option(metavar="MODEL", help="Save the new model here.")] = None,
    exclude: Annotated[list[str] | None, Option(help="A column of yours to leave out.")] = None,
    unit: Unit = None,
    seen: Annotated[
        bool | None, Option("--seen/--unseen", help="Whether the job was trained on these rows.")
    ] = None,
    sheet: Sheet = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Combine a model with your own rows, offline and at no privacy cost, and compare the two."""
    from assay_core.models.model import Model
    from assay_requester import adapt as adapting

    check_writable(out)
    if out and out.exists() and file.exists() and out.samefile(file):
        raise InputError("file_in_the_way", f"{out} holds your rows. Name another file for --out.")
    loaded, (rows, manifest) = Model.load(model), own_table(file, home, sheet)
    given = rows_given(home, loaded) if seen is None else seen
    done = adapting.adapt(
        loaded, rows, exclude=exclude or (), unit=unit, seen=given, manifest=manifest
    )
    if out:
        done.model.save(out)
    emit(done.report.model_dump(mode="json") | {"file": out and str(out)}, as_json, _show)


def check_writable(out: Path | None) -> None:
    if out and (out.is_dir() or not os.access(out.absolute().parent, os.W_OK)):
        raise InputError("file_error", f"The model cannot be saved as {out}. Choose another path.")


def own_table(file: Path, home: Path, sheet: str | None = None) -> tuple[Table, Manifest | None]:
    """A file's or a stored data set's rows, and their manifest if they have one."""
    from assay_core.data.reading import Reading
    from assay_node.datasets.manifest_file import read_with_manifest
    from assay_node.datasets.store import Datasets

    if not file.exists():
        with suppress(NotFoundError):
            dataset = (store := Datasets(home / "datasets")).named(str(file))
            return store.table(dataset), dataset.manifest
    return read_with_manifest(file, Reading(sheet=sheet))


def rows_given(home: Path, model: Model) -> Rows | None:
    """The rows with the model's columns that this home offers, or its testbed's providers do."""
    import numpy as np

    from assay_core.models.adapted.shared import shared_in
    from assay_node.datasets.store import Datasets

    shared, parts = shared_in(model), []
    columns = shared.columns
    plants = (shared.about.get("quality") or {}).get("providers")
    nodes = [node for node in home.glob("nodes/*") if not plants or node.name in plants]
    for store in (Datasets(folder / "datasets") for folder in (home, *nodes)):
        for dataset in store.all():
            with suppress(InputError, NotFoundError):
                parts.append(store.snapshot(dataset.id, 0, dataset.version, columns).rows)
    return (
        {c.name: np.concatenate([part[c.name] for part in parts]) for c in columns}
        if parts
        else None
    )


def _show(document: dict[str, Any]) -> None:
    file = document.pop("file")
    show_adaptation(document)
    say(f"Wrote {file}." if file else "Nothing was saved. Add --out to keep the model.")


def show_adaptation(document: dict[str, Any]) -> None:
    from assay_requester.adapt.report import Report

    if document["measure"] == "alarms":
        say(f"{document['summary']} {document['notice']}")
        return
    report = Report.model_validate(document)
    unit = f", {report.unit}" if report.unit and report.measure == "mae" else ""
    models = {
        "alone, without the shared model": report.alone,
        "the shared model": report.shared,
        "adapted: both together": report.adapted,
        "gain from joining": report.gain,
    }
    table(
        [
            f"{report.target}, on {report.scored_rows:,} of your rows",
            f"{MEASURES[report.measure]}{unit} (95% interval)",
        ],
        [(name, spelt_figure(figure.model_dump())) for name, figure in models.items()],
    )
    say(report.verdict)
    for title, names in (
        ("Inputs that only you have", report.own_columns),
        ("Labels that only you have", report.own_labels),
        ("Labels that only the shared model knows", report.shared_labels),
    ):
        if names:
            say(f"{title}: {', '.join(names)}")
    for line in (*report.notes, report.notice):
        say(line)


def spelt_figure(measured: dict[str, Any]) -> str:
    """A value with its interval, or whichever part of that is known."""
    value, (low, high) = measured.get("value"), measured.get("interval") or (None, None)
    if low is not None and high is None:
        return f"at least {_digits(low)}"
    if low is None and high is not None:
        return f"at most {_digits(high)}"
    if value is None:
        return "could not be measured"
    if low is None or high is None:
        return _digits(value)
    return f"{_digits(value)} ({_digits(low)} to {_digits(high)})"


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


COMMANDS = (adapt,)
