"""What measuring a column gives, before the groups are named."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from assay_core.privacy.pooled import Noisy
from assay_core.workflows.statistics.report import Summary


@dataclass(frozen=True)
class Part:
    """One group's figures, with the noisy count that decides whether the group is named."""

    count: Noisy
    summary: Summary


@dataclass(frozen=True)
class Measured:
    """The figures of all rows and of each group. The other fields are those of `Statistics`."""

    overall: Summary
    parts: Sequence[Part]
    clip: tuple[float, float] | None = None
    rate_of: str | None = None
    notes: tuple[str, ...] = ()
