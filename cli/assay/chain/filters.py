"""`eth_newFilter` and its relatives. A filter is only a position, so it outlasts Anvil."""

from __future__ import annotations

import secrets
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from assay_core.base.errors import NotFoundError

MAX_FILTERS = 100
"""For each member. A further one replaces the one that was unused for longest."""


@dataclass
class Filter:
    """What a caller watches: the logs that match `query`, or without one, new blocks."""

    query: dict[str, Any] | None
    next_block: int


class Filters:
    """Each caller's own filters, by id."""

    def __init__(self) -> None:
        self._by_caller: dict[Hashable, dict[str, Filter]] = {}

    def add(self, caller: Hashable, new: Filter) -> str:
        own = self._by_caller.setdefault(caller, {})
        own[id := hex(2**127 + secrets.randbits(127))] = new
        if len(own) > MAX_FILTERS:
            del own[next(iter(own))]
        return id

    def get(self, caller: Hashable, id: str) -> Filter:
        own = self._by_caller.get(caller, {})
        if id not in own:
            raise NotFoundError("not_found", "filter not found")  # Clients look for these words.
        own[id] = own.pop(id)
        return own[id]

    def remove(self, caller: Hashable, id: str) -> bool:
        return self._by_caller.get(caller, {}).pop(id, None) is not None
