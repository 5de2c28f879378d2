"""A requester's validation rows, as they travel with a job. The task names them by hash."""

from __future__ import annotations

from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import FailFast, Field, TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from assay_core.base.errors import ProtocolError, describe
from assay_core.base.frozen import canonical, sha256
from assay_core.data.manifest import Column, Rows
from assay_core.privacy.task import BaseTask

MAX_VALIDATION_ROWS = 20_000
T = TypeVar("T", bound=BaseTask)

_TEXTS: TypeAdapter[list[str | None]] = TypeAdapter(
    Annotated[list[str | None], Field(max_length=MAX_VALIDATION_ROWS), FailFast()]
)


def with_validation(task: T, rows: Rows | None) -> tuple[T, bytes]:
    """The task that names these rows, and the rows as they travel."""
    if rows is None:
        return task, b""
    packed = pack_rows(rows, task.columns)
    return task.model_copy(update={"validation": sha256(packed)}), packed


def pack_rows(rows: Rows, columns: tuple[Column, ...]) -> bytes:
    tensors = {}
    for place, column in enumerate(columns):
        values = rows[column.name]
        if column.type in ("category", "text"):
            values = np.frombuffer(canonical(values.tolist()), np.uint8)
        tensors[str(place)] = np.ascontiguousarray(values)
    return save(tensors)


def unpack_rows(content: bytes, columns: tuple[Column, ...]) -> Rows:
    """Rows in the form that `Rows` promises, whoever packed them."""
    try:
        tensors = load(content)
        rows = {c.name: _column(tensors[str(place)], c) for place, c in enumerate(columns)}
        if len({len(values) for values in rows.values()}) != 1:
            raise ValueError("the columns differ in length")
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise ProtocolError("altered_validation", f"The validation rows: {cause}.") from None
    return rows


def _column(values: NDArray[Any], column: Column) -> NDArray[Any]:
    if column.type in ("category", "text"):
        texts = _TEXTS.validate_json(values.tobytes())
        return np.array([text or None for text in texts], dtype=object)
    if values.dtype.kind not in "iuf" or len(values) > MAX_VALIDATION_ROWS:
        raise ValueError(f"{column.name!r} is not up to {MAX_VALIDATION_ROWS:,} rows of numbers")
    if np.isinf(values).any():
        raise ValueError(f"{column.name!r} holds an infinity")
    values = values.reshape(len(values), *column.shape)
    return values.astype(np.float64) if column.type != "array" else values
