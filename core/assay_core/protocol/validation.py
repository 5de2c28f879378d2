"""A requester's validation rows, as they travel with a job. The task names them by hash."""

from __future__ import annotations

import json

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from assay_core.data.manifest import Column, Rows
from assay_core.errors import ProtocolError
from assay_core.frozen import canonical


def pack_rows(rows: Rows, columns: tuple[Column, ...]) -> bytes:
    tensors = {}
    for place, column in enumerate(columns):
        values = rows[column.name]
        if column.type in ("category", "text"):
            values = np.frombuffer(canonical(values.tolist()), np.uint8)
        tensors[str(place)] = np.ascontiguousarray(values)
    return save(tensors)


def unpack_rows(content: bytes, columns: tuple[Column, ...]) -> Rows:
    rows: Rows = {}
    try:
        tensors = load(content)
        for place, column in enumerate(columns):
            values = tensors[str(place)]
            if column.type in ("category", "text"):
                texts = [t if isinstance(t, str) else None for t in json.loads(values.tobytes())]
                values = np.array(texts, dtype=object)
            elif column.type == "number":
                values = values.astype(np.float64)
            rows[column.name] = values.reshape(len(values), *column.shape)
        if len({len(values) for values in rows.values()}) != 1:
            raise ValueError("the columns differ in length")
    except (SafetensorError, KeyError, ValueError, TypeError, RecursionError) as error:
        raise ProtocolError("altered_validation", f"The validation rows: {error}.") from None
    return rows
