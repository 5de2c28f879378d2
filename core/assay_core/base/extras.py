"""Libraries that are installed only with an extra."""

from __future__ import annotations

from importlib.util import find_spec

from assay_core.base.errors import InputError


def require(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise InputError(
            "missing_extra", f"This needs the extra {extra!r}. Run: pip install 'assay[{extra}]'"
        )
