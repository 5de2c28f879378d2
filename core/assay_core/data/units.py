"""Conversion between units of measurement."""

from __future__ import annotations

import re
import threading
from functools import cache, lru_cache
from typing import Any

from assay_core.data.names import fold

# What plants write, where Pint would read a coulomb, a farad or a yarn count.
_PLANT_SPELLINGS = {
    **dict.fromkeys(["c", "°c", "° c", "degc", "deg c"], "degC"),
    **dict.fromkeys(["f", "°f", "° f", "degf", "deg f"], "degF"),
    **dict.fromkeys(["k", "°k"], "kelvin"),
    **dict.fromkeys(["rpm", "1/min", "u/min"], "rpm"),
}
_TORQUES = {"Nm": "N*m", "NM": "N*m", "kNm": "kN*m", "mNm": "mN*m", "Ncm": "N*cm"}
# Pint evaluates arithmetic, so it is given only names, and powers of one digit.
_FACTOR = r"(?:[^\W\d]|[°%])+(?:\^-?\d)?"
_PRODUCT = re.compile(rf"(?:{_FACTOR}|1(?=/))(?:[*/· ]{_FACTOR}){{0,5}}")
_LOCK = threading.Lock()
"""Pint's registry is not safe for threads."""


@lru_cache(maxsize=1024)
def conversion(source: str, wanted: str) -> tuple[float, float] | None:
    """The scale and offset that turn `source` into `wanted`, or None where there are none."""
    if source == wanted:
        return 1.0, 0.0
    with _LOCK:
        start, end = _parse(source), _parse(wanted)
        if start is None or end is None or start.dimensionality != end.dimensionality:
            # `mW` and `MW` differ, but a header in lower case turns `Nm` into `nm`.
            return (1.0, 0.0) if fold(source) == fold(wanted) else None
        registry = _registry()
        try:
            # Pint counts an angle as a bare number, and would turn 60 rpm into 2π Hz.
            if registry.get_root_units(start)[1] != registry.get_root_units(end)[1]:
                return None
            zero, one, two = (float(registry.convert(x, start, end)) for x in (0.0, 1.0, 2.0))
        except (TypeError, ValueError, ArithmeticError):
            return None
    if abs(two - 2 * one + zero) > 1e-9 * abs(one - zero):
        return None
    return float(f"{one - zero:.12g}"), float(f"{zero:.12g}")


def _parse(unit: str) -> Any:
    from pint import PintError

    text = _TORQUES.get(unit) or _PLANT_SPELLINGS.get(fold(unit), unit)
    text = re.sub(r"(?<=[^\W\d])([23])\b", r"^\1", text.replace("²", "2").replace("³", "3"))
    if not _PRODUCT.fullmatch(text) or "Nm" in text:
        return None
    try:
        return _registry().parse_units(text)
    except (PintError, ValueError, TypeError):
        return None


@cache
def _registry() -> Any:
    from pint import UnitRegistry

    return UnitRegistry()
