"""The outline of a JSON text, found without parsing it.

Python's own guard against deep nesting is its recursion limit. Importing `web3` raises that limit
so far that `json.loads` overflows the stack and ends the process.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEEPEST = 100

_NO_MARK = bytes(set(range(256)) - set(b'"[]{},NI'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def outline(text: bytes) -> bytes:
    """The brackets and commas outside the strings, with an N for NaN and an I for Infinity."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NO_MARK), np.uint8)
    quotes: NDArray[np.bool_] = marks == ord('"')
    return marks[~(np.logical_xor.accumulate(quotes) | quotes)].tobytes()


def depth(marks: bytes) -> int:
    """Of an outline. Any depth above 127 counts as 127."""
    return int(_STEPS[np.frombuffer(marks, np.uint8)].cumsum(dtype=np.int8).max(initial=0))


def loads(text: bytes) -> Any:
    """`json.loads` for UTF-8. Too deep a nesting is a ValueError, like any other fault."""
    if text.count(b"[") + text.count(b"{") > DEEPEST and depth(outline(text)) > DEEPEST:
        raise ValueError(f"it is nested more than {DEEPEST} deep")
    return json.loads(text.decode())
