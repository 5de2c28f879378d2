"""The one reader, for providers' files, queries and validation files."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from assay_core.base import nesting
from assay_core.base.errors import InputError
from assay_core.base.frozen import Frozen
from assay_core.data import images
from assay_core.data.grids import read_delimited, read_sheet
from assay_core.data.manifest import DateOrder
from assay_core.data.numbers import is_number
from assay_core.data.runs import joined_runs
from assay_core.data.table import (
    MAX_BYTES,
    MAX_UPLOAD_BYTES,
    Table,
    check_size,
    check_width,
    from_columns,
    from_records,
)
from assay_core.data.unpacking import read_arrays, read_arrow, read_parquet, read_workbook

_DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_JSON = (".jsonl", ".ndjson", ".json")
_ARROW = (".arrow", ".arrows", ".feather")
_TEXTS = (".txt", ".md", ".eml", "")
_TABLES = {*_DELIMITED, *_JSON, *WORKBOOKS, *_ARROW, ".parquet", ".pq", ".npz"} - {*_TEXTS}


class Reading(Frozen):
    """What a file cannot say about itself."""

    sheet: str | None = None
    encoding: str | None = None
    """Such as `windows-1252` or `gbk`. By default, Unicode."""
    names: tuple[str, ...] = ()
    """The names of the columns, for a file without a header."""
    header: bool = False
    """The first row holds names, though it looks like data."""
    date_order: DateOrder | None = None


def read_table(source: Any, sheet: str | None = None, **options: Any) -> Table:
    """Read a file, a folder of runs, texts or images, a DataFrame, dicts, or a dict of arrays.

    `options` are further fields of `Reading`, and apply to a path.
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        how = Reading(sheet=sheet, **options)
        table = _read_path(Path(source), how)
        guessed = table.guessed_header and not (how.header or how.names)
        return replace(table, types={}, guessed_header=guessed, date_order=how.date_order)
    if isinstance(source, Mapping):
        return from_columns("The table", list(source), list(source.values()))
    if isinstance(source, list | tuple):
        return from_records("The table", source)
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        if source.index.dtype.kind == "M" and (source.index.name or "time") not in source:
            source = source.reset_index(names=source.index.name or "time")
        columns = [_series(column) for _, column in source.items()]
        return from_columns("The table", list(source.columns), columns)
    raise InputError(
        "unknown_file_type",
        f"Cannot read rows from a {type(source).__name__}. Give a path, a DataFrame, a list of "
        "dicts, or a dict of arrays by column name.",
    )


def read_bytes(content: bytes, filename: str) -> Table:
    """Read an upload. Only the ending of `filename` counts."""
    return replace(_read(content, Path(filename).name, Reading(), MAX_UPLOAD_BYTES), types={})


def _series(column: Any) -> Any:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return column.to_numpy()
    if column.dtype.kind == "M":
        return pa.chunked_array([pa.array(column)])
    if column.dtype == "string" and column.dtype.storage == "pyarrow":
        texts = pa.table({"texts": column})["texts"]
        return pc.if_else(pc.equal(texts, ""), None, texts)
    return column.astype(object).where(column.notna(), None).tolist()


def _read_path(path: Path, how: Reading) -> Table:
    try:
        if path.is_dir():
            return _read_folder(path, how)
        check_size(path.name, path.stat().st_size, MAX_BYTES)
        table = _read(path.read_bytes(), path.name, how, MAX_BYTES)
        return table if table.files else images.with_named_images(table, path.parent)
    except OSError as error:
        raise InputError(
            "unreadable_file", f"Cannot read {error.filename or path}: {error.strerror}."
        ) from None


def _read(content: bytes, name: str, how: Reading, limit: int) -> Table:
    check_size(name, len(content), limit)
    ending = Path(name).suffix.lower()
    if not content:
        raise InputError("empty_file", f"{name} is empty.")
    if ending in WORKBOOKS:
        return read_sheet(name, *read_workbook(name, content, how.sheet, limit), how.names)
    if how.sheet is not None:
        raise InputError("unknown_sheet", f"{name} is not a workbook. Leave the sheet out.")
    if ending in _DELIMITED:
        return read_delimited(name, _as_utf8(name, content, how), how.names)
    if how.names:
        raise InputError("no_header", f"{name} names its own columns. Leave the names out.")
    if ending in _JSON:
        return _read_json(name, _as_utf8(name, content, how), limit)
    if ending in (".parquet", ".pq"):
        return read_parquet(name, content, limit)
    if ending in _ARROW:
        return read_arrow(name, content, limit)
    if ending == ".npz":
        return read_arrays(name, content, limit)
    if ending in images.ENDINGS:
        return images.read_image(name, content)
    raise InputError(
        "unknown_file_type",
        f"Cannot read {name}. Save it as .csv, .tsv, .xlsx, .parquet, .jsonl, .npz, .png or .jpg.",
    )


def _as_utf8(source: str, content: bytes, how: Reading) -> bytes:
    encoding = how.encoding or json.detect_encoding(content)
    if encoding == "utf-8" and content.isascii():
        return content
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise InputError(
            "bad_encoding", f"There is no encoding {encoding!r}. Name one such as windows-1252."
        ) from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            "bad_encoding",
            f"{source}, line {line}: the text is not {how.encoding or 'UTF-8'}. Save the file as "
            'UTF-8 (in Excel, as "CSV UTF-8"), or name its encoding, as in --encoding '
            "windows-1252 or --encoding gbk.",
        ) from None


def _read_json(source: str, content: bytes, limit: int) -> Table:
    if content[:100].lstrip().startswith(b"["):
        return from_records(source, _json_value(source, content, 1), limit)
    if len(content) > 2**22 and (table := _read_regular_json(source, content, limit)):
        return table
    lines = {at: line for at, line in enumerate(content.splitlines(), 1) if line.strip()}
    if not lines:
        raise InputError("empty_file", f"{source} is empty.")
    records = [_json_value(source, line, at) for at, line in lines.items()]
    table = from_records(source, records, limit)
    return replace(table, lines=np.array(list(lines))[: len(table)], place="line")


def _read_regular_json(source: str, content: bytes, limit: int) -> Table | None:
    """Arrow is much quicker, where every line has the keys and the types of the first."""
    import pyarrow.json

    first = _json_value(source, io.BytesIO(content).readline().strip() or b"{}", 1)
    kinds = {str: pa.string(), int: pa.float64(), float: pa.float64()}
    if not isinstance(first, dict) or not all(
        type(value) in (str, float) or (type(value) is int and abs(value) < 2**40)
        for value in first.values()
    ):
        return None
    lines = content.count(b"\n", 0, -1) + 1
    check_width(source, len(first))
    check_size(source, 8 * len(first) * lines, limit)
    try:
        schema = pa.schema({key: kinds[type(value)] for key, value in first.items()})
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
        read = pyarrow.json.read_json(pa.BufferReader(content), parse_options=options)
        read.validate(full=True)
    except ValueError:
        return None
    table = from_columns(source, read.column_names, read.columns)
    return replace(table, place="line") if len(table) == lines else None


def _json_value(source: str, text: bytes, line: int) -> Any:
    try:
        return nesting.loads(text)
    except json.JSONDecodeError as error:
        line, cause = line + error.lineno - 1, f"{error.msg} at column {error.colno}"
    except ValueError:
        cause = "a value is too long or too deeply nested"
    raise InputError(
        "unreadable_file",
        f"{source}, line {line} is not JSON: {cause}. Write one object on each line.",
    )


def _read_folder(folder: Path, how: Reading) -> Table:
    """A folder of tables is one of runs. Otherwise each file is one text, or one image."""
    source = folder.resolve().name
    files = [
        path
        for path in sorted(folder.rglob("*"), key=_in_counting_order)
        if path.is_file() and not any(p[0] in ".~" for p in path.relative_to(folder).parts)
    ]
    texts = [path for path in files if path.suffix.lower() in _TEXTS]
    runs = [path for path in files if path.suffix.lower() in _TABLES]
    pictures = [path for path in files if images.is_image(path.name)]
    if len(runs) <= 1 and len(pictures) > len(runs) + len(texts):
        if runs and (table := _read_path(runs[0], how)).files:
            return replace(table, source=source)
        if not runs or any(path.parent != folder for path in pictures):  # Else, plots of one run.
            table = images.read_image_folder(folder, pictures, _labels(folder, pictures))
            others = len(files) - len(pictures)
            return replace(table, notes=table.notes + _left_out("neither PNG nor JPEG", others))
    if len(runs) < len(texts) and _hold_numbers(texts):
        runs += [path for path in texts if _hold_numbers([path])]
    elif len(runs) < len(texts):
        return _read_texts(folder, sorted(texts), len(files) - len(texts), how)
    if not runs:
        raise InputError(
            "empty_file",
            f"The folder {source} holds no tables, texts or images. Put a file for each run into "
            "it, or .txt, .png or .jpg files into a folder for each label.",
        )
    check_size(source, sum(path.stat().st_size for path in runs), MAX_BYTES)
    places = {path.relative_to(folder): path for path in runs}
    stems = [place.with_suffix("").as_posix() for place in places]
    names = stems if len({*stems}) == len(stems) else [place.as_posix() for place in places]
    tables = (
        _read(path.read_bytes(), f"{source}/{place}", how, MAX_BYTES)
        for place, path in places.items()
    )
    table = joined_runs(source, dict(zip(names, tables, strict=True)))
    return replace(table, notes=table.notes + _left_out("no tables", len(files) - len(runs)))


def _left_out(what: str, count: int) -> tuple[str, ...]:
    return (f"Files that are {what} were left out: {count:,}.",) if count else ()


def _labels(folder: Path, paths: Sequence[Path]) -> dict[str, list[Any]]:
    """The column `label`, where the files lie in a folder for each label."""
    places = [path.relative_to(folder).parts for path in paths]
    labels = [parts[0] if len(parts) > 1 else None for parts in places]
    return {"label": labels} if any(labels) else {}


def _in_counting_order(path: Path) -> str:
    """`run-2` comes before `run-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())


def _hold_numbers(paths: Sequence[Path]) -> bool:
    """Whether most of these text files are columns of numbers, to judge by some of them."""
    shares = []
    for path in paths[:: len(paths) // 9 + 1]:
        with path.open("rb") as file:
            lines = file.read(4_096).decode(errors="ignore").splitlines()[1:]
        cells = re.findall(r"[^\s,;|]+", " ".join(lines))
        shares.append(sum(map(is_number, cells)) / max(len(cells), 1))
    return bool(np.median(shares) >= 0.5)


def _read_texts(folder: Path, texts: Sequence[Path], others: int, how: Reading) -> Table:
    """The column `text`, and `label` where the files lie in a folder for each label."""
    source = folder.resolve().name
    check_size(source, sum(path.stat().st_size for path in texts), MAX_BYTES)
    columns: dict[str, list[Any]] = {
        "text": [_as_utf8(str(path), path.read_bytes(), how).decode() for path in texts]
    }
    columns |= _labels(folder, texts)
    return replace(
        from_columns(source, list(columns), list(columns.values())),
        place="file",
        notes=_left_out("not text", others),
    )
