"""Share NumPy's work on many parts of a table among the processor's cores."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import TypeVar

from threadpoolctl import threadpool_limits

Part = TypeVar("Part")
Result = TypeVar("Result")

_MOST_THREADS = 4
"""More would mostly wait for the interpreter's lock."""
_one_at_a_time = Lock()
"""The limit on BLAS holds for the whole process, so two callers must not both set and reset it."""


def in_threads(function: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """The results in the parts' order. Meanwhile BLAS starts no threads of its own."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with _one_at_a_time, threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, parts))
