"""What a column's name says, and when two spellings are one name or one label."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from assay_core.data.people import names_people

_BRACKETED = re.compile(r"(.*\S)\s*(?:\[([^\[\]]+)\]|\(([^()]+)\))", re.DOTALL)
_UNIT = (
    r"(?:(?:°|deg ?)?[cfk]|°|%|ppm|ppb|rpm|psi|mins?|h|hours?|days?|inch|ft|lbs?|db|rad|deg|"
    r"[nμmcdhkg]?(?:m|g|s|l|t|a|v|w|j|n|wh|nm|pa|bar|hz|mol|ω|ohm|va))\^?[23]?"
)
_COMMON_UNIT = re.compile(rf"(?:{_UNIT}|1(?=/))(?:[/*· ]{_UNIT}){{0,3}}")
_WHOLE = re.compile(r"([+-]?\d+)(?:\.0+|,00?)")
_IDS = {"id", "uid", "udi", "uuid", "guid", "serial", "nr", "no", "编号", "序号"}
_ROW_NUMBERS = {"index", "row", "row number", "serial number"}
_TIMES = {"date", "datetime", "timestamp", "datum", "zeitstempel", "日期", "时间"}


def fold(text: str) -> str:
    """`text` without its differences of letter case, width and white space."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def label_text(text: str) -> str:
    """A label as it is kept: its own spelling, without outer spaces, and `0` for `0.0`."""
    text = unicodedata.normalize("NFC", text).strip()
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def label_key(text: str) -> str:
    """What to compare labels and categories by. It depends on `text` alone."""
    return label_text(fold(text))


@lru_cache(maxsize=2**14)
def name_key(name: str) -> str:
    """What to compare column names by: `Tool wear`, `tool_wear` and `ToolWear` are one."""
    return re.sub(r"[\s_\[\]()]|(?<!\d)[-.]|[-.](?!\d)", "", fold(name)) or name


@lru_cache(maxsize=2**14)
def split_unit(name: str) -> tuple[str, str | None]:
    """`Torque [Nm]` is `Torque` in `Nm`. In `Pressure (inlet)` and `x[0]` there is no unit."""
    if found := _BRACKETED.fullmatch(unicodedata.normalize("NFKC", name).strip()):
        stem, square, rounded = found.groups()
        unit = (square or rounded).strip()
        if unit and not unit.isdigit() and (square or is_common_unit(unit)):
            return stem, unit
    return name, None


def stem_key(name: str) -> str:
    """`name_key` of a name without its unit."""
    return name_key(split_unit(name)[0])


def is_common_unit(text: str) -> bool:
    return _COMMON_UNIT.fullmatch(fold(text)) is not None


def words(name: str) -> list[str]:
    """The words of a column's name, without its unit."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", split_unit(name)[0])
    return re.findall(r"[^\W\d_]+|\d+", fold(spaced)) or [name]


def length_in_words(text: str) -> float:
    """Chinese and Japanese have about two characters to a word."""
    return len(text.split()) + len(re.findall("[\u3040-\u9fff]", text)) / 2


def role_by_name(name: str) -> Literal["feature", "id", "time", "private"]:
    parts = words(name)
    whole, last = " ".join(parts), parts[-1]
    if names_people(parts) and not is_common_unit(split_unit(name)[1] or ""):
        return "private"
    if last in _TIMES or whole in ("time", "zeit", "date time", "time stamp", "created at"):
        return "time"
    if split_unit(name)[1]:
        return "feature"
    # `NO` alone is a gas.
    is_id = (last in _IDS and whole != "no") or parts[0] == "unnamed" or whole in _ROW_NUMBERS
    return "id" if is_id else "feature"
