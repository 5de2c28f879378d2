"""What a request's JSON must be, beyond what the routes' models check. No I/O."""

from __future__ import annotations

import json

from pydantic import BaseModel, ValidationError

from assay_core import nesting
from assay_core.errors import InputError, LimitError, describe

MAX_DEPTH = 16
"""A query with an array of four axes lies seven deep."""
MAX_VALUES = 10_000_000

_MOST_FAULTS = 1_000
_STRICT_FAULTS = {"json_invalid", "bool_type", "float_type", "int_type"}


def check_outline(body: bytes) -> None:
    """Refuse what would be costly to parse."""
    if json.detect_encoding(body[:4]) != "utf-8":  # Any other could hide its marks.
        raise InputError("malformed_request", "Send the body as UTF-8.")
    marks = nesting.outline(body)
    if sum(map(marks.count, b",[{")) > MAX_VALUES:
        raise LimitError(
            "too_many_values",
            f"A body may hold {MAX_VALUES:,} values. Download the model and run `assay predict`.",
        )
    if nesting.depth(marks) > MAX_DEPTH:
        raise LimitError("nested_too_deep", f"A body may be nested {MAX_DEPTH} deep.")
    if b"N" in marks or b"I" in marks:
        raise InputError(
            "malformed_request",
            "The body is no JSON, which has no NaN or Infinity. Write a missing value as null.",
        )


def check_types(model: type[BaseModel], body: bytes) -> None:
    """Refuse what FastAPI lets through: `true` or `"1"` as a number, and half a surrogate pair."""
    try:
        model.model_validate_json(body, strict=True)
    except ValidationError as error:
        if error.error_count() > _MOST_FAULTS:
            raise InputError(
                "malformed_request", f"The body has {error.error_count():,} wrong fields."
            ) from None
        if any(fault["type"] in _STRICT_FAULTS for fault in error.errors(include_input=False)):
            raise InputError("malformed_request", describe(error)) from None
