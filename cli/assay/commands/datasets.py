"""`assay node inspect`, `add`, `append` and `withdraw`: an owner's files, on its machine."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assay.options import HOME, Home, Json
from assay.output import emit, say

if TYPE_CHECKING:
    from assay_core.privacy.accounting import Cost
    from assay_node.datasets.batches import Report
    from assay_node.datasets.store import Dataset

_KINDS = "A CSV, TSV, xlsx, Parquet, JSON Lines or .npz file, or a folder of texts."
File = Annotated[Path, typer.Argument(help=_KINDS)]
Name = Annotated[str, typer.Argument(help="The data set's name.")]
NewName = Annotated[
    str | None, typer.Option("--name", help="The data set's name. By default, the file's.")
]
Sheet = Annotated[str | None, typer.Option(help="Which sheet of a workbook.")]
ManifestFile = Annotated[
    Path | None,
    typer.Option("--manifest", help="The manifest that you reviewed. By default, the draft."),
]
_BUDGET = "The ε that these rows may spend in their whole life."


def inspect(
    file: File,
    out: Annotated[Path | None, typer.Option(help="Write the manifest here, to edit it.")] = None,
    manifest_file: ManifestFile = None,
    name: NewName = None,
    sheet: Sheet = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Show exactly what would become public. Nothing is stored or sent."""
    from assay_core.base.errors import InputError
    from assay_core.data.reading import read_table
    from assay_node.datasets.batches import ingest, manifest_for
    from assay_node.datasets.manifest_file import load_manifest, manifest_text, save_manifest

    if out and out.exists():
        raise InputError("file_exists", f"{out} exists already. Remove it, or choose another name.")
    table = read_table(file, sheet)
    manifest = manifest_for(table, load_manifest(manifest_file) if manifest_file else None, name)
    _, report = ingest(table, manifest)
    if out:
        save_manifest(manifest, out)

    def show(_: object) -> None:
        say(manifest_text(manifest))
        say(f"# For you alone. Usable rows: {report.rows:,}.")
        _show_report(report)
        if out:
            say(f"Edit {out}, then run: assay node add {file} --manifest {out}")

    document = {"manifest": manifest.model_dump(mode="json"), "report": report.model_dump()}
    emit(document, as_json, show)


def add(
    file: File,
    manifest_file: ManifestFile = None,
    budget: Annotated[float, typer.Option(help=_BUDGET)] = 8.0,
    name: NewName = None,
    sheet: Sheet = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Store a data set. The running provider registers it."""
    from assay_core.data.reading import read_table
    from assay_node.datasets.manifest_file import load_manifest
    from assay_node.datasets.store import Datasets

    limit, manifest = _limit(budget), load_manifest(manifest_file) if manifest_file else None
    stored = Datasets(home / "datasets").add(read_table(file, sheet), limit, manifest, name)
    _emit_stored(*stored, as_json)


def append(
    name: Name,
    file: File,
    budget: Annotated[
        float | None, typer.Option(help=f"{_BUDGET} By default, that of the first batch.")
    ] = None,
    sheet: Sheet = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Add new rows to a data set, as a batch with a budget of its own."""
    from assay_core.data.reading import read_table
    from assay_node.datasets.store import Datasets

    limit = None if budget is None else _limit(budget)
    _emit_stored(*Datasets(home / "datasets").append(name, read_table(file, sheet), limit), as_json)


def withdraw(name: Name, home: Home = HOME, as_json: Json = False) -> None:
    """Stop offering a data set, and delete the provider's copy of its rows."""
    from assay_node.datasets.store import Datasets

    dataset = Datasets(home / "datasets").withdraw(name)
    said = f"Withdrew {dataset.manifest.name}. What its rows spent stays on record."
    emit(_summary(dataset), as_json, lambda _: say(said))


def _limit(budget: float) -> Cost:
    from assay_core.privacy.accounting import budget_of

    if not 0.01 <= budget <= 1_000:
        raise typer.BadParameter("Give an ε from 0.01 to 1000.", param_hint="--budget")
    return budget_of(budget)


def _summary(dataset: Dataset) -> dict[str, Any]:
    return {
        "id": dataset.id,
        "name": dataset.manifest.name,
        "version": dataset.version,
        "withdrawn": dataset.withdrawn,
        "manifest": dataset.manifest.model_dump(mode="json"),
    }


def _emit_stored(dataset: Dataset, report: Report, as_json: bool) -> None:
    from assay_core.privacy.accounting import epsilon_of

    manifest, epsilon = dataset.manifest, epsilon_of(dataset.batches[-1].limit)

    def show(_: object) -> None:
        if report.unchanged:
            say(f"{manifest.name} holds these rows already. Nothing changed, not even the budget.")
            return
        rows = f"{report.rows:,}{' new' * (dataset.version > 1)} row{'s' * (report.rows > 1)}"
        say(
            f"Stored {rows} in {manifest.name}, version {dataset.version}, "
            f"with a budget of ε = {epsilon:g}."
        )
        say("Public columns: " + ", ".join(f"{c.name} ({c.role})" for c in manifest.columns))
        _show_report(report)

    document = _summary(dataset) | {"epsilon_limit": epsilon, "report": report.model_dump()}
    emit(document, as_json, show)


def _show_report(report: Report) -> None:
    for sentence in report.sentences():
        say(f"# {sentence}")
