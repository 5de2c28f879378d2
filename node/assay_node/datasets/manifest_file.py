"""A manifest as the TOML file that its owner edits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError
from tomlkit.exceptions import TOMLKitError

from assay_core.base.disk import write_atomically
from assay_core.base.errors import InputError, describe
from assay_core.data.manifest import Manifest, checked_manifest
from assay_core.data.reading import WORKBOOKS, Reading, read_table
from assay_core.data.table import Table

FORMAT = 1

_PREFACE = """\
# Everything in this file becomes public, and nothing else does without noise.
# Delete a column's block to keep even its name to yourself.
#
# For the data set, above the first column:
#   site = [52.5, 13.4]        latitude and longitude
#   privacy_unit = "Machine"   protect all rows with one value of this column as a whole
#   series = "Machine"         the machine or run that each row belongs to
#   order = "cycle"            what orders a series, if it is not the column with the role time
#   remaining_life = "RUL"     work out this number column: the time until a series' last row
#   profile = true             also publish the texts' frequent words, for searches. It costs
#                              ε = 1 a batch, and you see the words before they leave
# For a column:
#   type         number, category, text, array or time
#   role         feature: an input
#                outcome, id, time: an input only where a request names it
#                private: never used
#   unit = "K"                 other units are converted or refused
#   aliases = ["Temp"]         what other plants call it
#   missing = ["-999"]         values that mean "missing"
#   categories = ["L", "M"]    if you declare these or the range, no budget goes on finding them
#   range = [250, 350]
#   restates = "Cause"         it is a code for that column, so neither predicts the other
#   timezone = "Europe/Berlin" for a time: where its clock is
#   date_order = "dmy"         for a time: how to read 01/02/2024, or "mdy"

"""


def manifest_text(manifest: Manifest) -> str:
    unsaid = {"columns"} if manifest.profile else {"columns", "profile"}
    head = manifest.model_dump(mode="json", exclude=unsaid, exclude_none=True)
    columns = [
        {"name": column.name, "type": column.type, "role": column.role}
        | column.model_dump(mode="json", exclude_defaults=True)
        for column in manifest.columns
    ]
    return _PREFACE + tomlkit.dumps({"format": FORMAT, **head, "columns": columns})


def save_manifest(manifest: Manifest, path: Path, reading: Reading | None = None) -> None:
    text = manifest_text(manifest)
    if reading and (options := reading.model_dump(mode="json", exclude_defaults=True)):
        text += "\n# How to read the file. This part stays here.\n" + tomlkit.dumps(
            {"file": options}
        )
    write_atomically(path, text.encode())


def load_manifest(path: Path) -> Manifest:
    return checked_manifest(path, {k: v for k, v in _fields(path).items() if k != "file"})


def load_reading(path: Path) -> Reading:
    """The table `[file]`, which says how to read the rows. It is no part of the public manifest."""
    try:
        return Reading.model_validate(_fields(path).get("file", {}))
    except ValidationError as error:
        raise InputError("bad_manifest", f"{path}, [file]: {describe(error)}.") from None


def read_with_manifest(file: Path, how: Reading | None = None) -> tuple[Table, Manifest | None]:
    """The rows of `kiln.csv`, and the manifest `kiln.csv.toml` or `kiln.toml` if it is there.

    `how` may serve several files, so its sheet applies only to a workbook, and the manifest's own
    `[file]` counts first. A manifest may hold nothing but that table.
    """
    file, options = file.absolute(), how.model_dump(exclude_defaults=True) if how else {}
    if file.is_file() and file.suffix.lower() not in WORKBOOKS:
        options.pop("sheet", None)
    names = [f"{file.name}.toml", *([] if file.is_dir() else [f"{file.stem}.toml"])]
    if not (beside := next((path for path in map(file.with_name, names) if path.is_file()), None)):
        return read_table(file, **options), None
    options |= load_reading(beside).model_dump(exclude_defaults=True)
    manifest = None if _fields(beside).keys() == {"file"} else load_manifest(beside)
    return read_table(file, **options), manifest


def _fields(path: Path) -> dict[str, Any]:
    try:
        fields = tomlkit.parse(path.read_text(encoding="utf-8-sig")).unwrap()
        if (found := fields.pop("format", FORMAT)) != FORMAT:
            raise InputError(
                "unknown_format", f"{path} has format {found}; this release reads {FORMAT}."
            )
        return fields
    except OSError as error:
        raise InputError("unreadable_file", f"Cannot read {path}: {error.strerror}.") from None
    except (TOMLKitError, UnicodeDecodeError) as error:
        raise InputError("bad_manifest", f"{path} is not TOML in UTF-8: {error}.") from None
