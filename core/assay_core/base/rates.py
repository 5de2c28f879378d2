"""Rate limits by caller, in bounded memory."""

from __future__ import annotations

import time
from collections.abc import Hashable
from ipaddress import IPv6Address, ip_address

from assay_core.base.errors import RateError

BURST_SECONDS = 5
_LONGEST_DEBT = 3 * BURST_SECONDS
_MOST_CALLERS = 10_000


class RateLimit:
    """Each caller gets so many calls a second, and at most this share of the server's time."""

    def __init__(self, calls: int, share: float = 1.0) -> None:
        self._calls, self._share = calls, share
        self._paid_until: dict[Hashable, float] = {}

    def check(self, caller: Hashable) -> None:
        if self._paid_until.get(caller, 0) - time.monotonic() > BURST_SECONDS:
            share = f", and {self._share:.0%} of the server's time" if self._share < 1 else ""
            raise RateError(
                "too_many_requests", f"The limit is {self._calls} calls a second{share}."
            )

    def charge(self, caller: Hashable, seconds: float = 0.0) -> None:
        """Count one call, which took this long."""
        start = max(self._paid_until.pop(caller, 0), time.monotonic() - seconds)
        due = start + max(1 / self._calls, seconds / self._share)
        # A slow answer may be the server's own fault, so no caller waits long for one.
        self._paid_until[caller] = min(due, time.monotonic() + _LONGEST_DEBT)
        if len(self._paid_until) > _MOST_CALLERS:
            del self._paid_until[next(iter(self._paid_until))]


def caller_at(host: str) -> Hashable:
    """Whom a call from this address counts against. One IPv6 host can use a whole /64."""
    try:
        address = ip_address(host)
    except ValueError:
        return host
    if isinstance(address, IPv6Address):
        return address.ipv4_mapped or address.packed[:8]
    return address
