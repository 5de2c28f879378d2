"""Between Arrow and NumPy. Arrow's own conversions import pandas, which is slow to start."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def distinct(cells: Any) -> tuple[list[str], NDArray[np.intp]]:
    """A string column's different values, and each row's index among them, or -1 if it is empty."""
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    if not chunks:
        return [], np.zeros(0, np.intp)
    codes = [as_numpy(chunk.indices, np.int32, -1) for chunk in chunks]
    return chunks[-1].dictionary.to_pylist(), np.concatenate(codes, dtype=np.intp)


def as_numpy(array: Any, dtype: type[np.generic], null: float) -> NDArray[Any]:
    if len(array) == 0:
        return np.zeros(0, dtype)
    values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    return np.where(as_mask(array.is_valid()), values, null) if array.null_count else values


def as_mask(flags: Any) -> NDArray[np.bool_]:
    """An Arrow array of booleans, with False for null."""
    chunks = flags.chunks if isinstance(flags, pa.ChunkedArray) else [flags]
    parts = [as_numpy(chunk.cast(pa.uint8()), np.uint8, 0) for chunk in chunks]
    return np.concatenate([np.zeros(0, np.uint8), *parts]).astype(bool)


def as_arrow(rows: NDArray[np.int64]) -> Any:
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])
