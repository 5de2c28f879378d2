"""The outline of a JSON text, found without parsing it.

Python's own check for deep nesting is its recursion limit. Importing `web3` raises that limit
so far that `json.loads` overflows the stack and ends the process.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEEPEST = 100

_IGNORED = bytes(set(range(256)) - set(b'"[]{},NI'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def outline(text: bytes) -> bytes:
    """The brackets and commas outside the strings, with an N for NaN and an I for Infinity."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    symbols = np.frombuffer(unescaped.translate(None, _IGNORED), np.uint8)
    quotes: NDArray[np.bool_] = symbols == ord('"')
    return symbols[~(np.logical_xor.accumulate(quotes) | quotes)].tobytes()


def depth(symbols: bytes) -> int:
    """How deeply an outline is nested. Any depth above 127 counts as 127."""
    return int(_STEPS[np.frombuffer(symbols, np.uint8)].cumsum(dtype=np.int8).max(initial=0))


def loads(text: bytes) -> Any:
    """`json.loads` for UTF-8. Too deep a nesting is a ValueError, like any other fault."""
    if text.count(b"[") + text.count(b"{") > DEEPEST and depth(outline(text)) > DEEPEST:
        raise ValueError(f"it is nested more than {DEEPEST} deep")
    return json.loads(text.decode())
