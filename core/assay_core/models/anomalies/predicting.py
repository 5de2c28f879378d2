"""A model of anomalies as a family: its one output is the score."""

from __future__ import annotations

from typing import Any

from assay_core.features.arrays import Shapes, Tensors
from assay_core.models.anomalies.normal import Normal, Settings, readings
from assay_core.models.header import Header
from assay_core.privacy.steps import Examples


def shapes(header: Header, tensors: Tensors) -> Shapes:
    settings, count = Settings.model_validate(header.settings), len(header.encoding.features)
    lengths: set[float] = {len(part) for p in settings.points for part in (p.centres, p.spreads)}
    lengths |= {len(settings.ridges), len(settings.tolerances) / 2}
    if lengths != {count} or len(header.encoding.of("number")) != count or not header.target.scale:
        raise ValueError("its operating points do not match its sensors")
    return {"moments": (len(settings.floors), count, count)}


def indices(header: Header) -> dict[str, int]:
    return {}


def scores(header: Header, tensors: Tensors, examples: Examples) -> Any:
    values = readings(header.encoding.features, examples.rows)
    return Normal.of(header, tensors).scores(values)[:, None]


export = scores


def shrunk(header: Header, tensors: Tensors, factor: float) -> Tensors:
    """There is no constant model to shrink towards."""
    return tensors
