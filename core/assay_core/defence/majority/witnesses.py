"""Releases by organisation, and what can be read from them although some organisations lie."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, TypeVar

import numpy as np
from pydantic import NonNegativeInt

from assay_core.aggregation.aggregates import Array
from assay_core.aggregation.plain import Released
from assay_core.base.exact import Floats, middle, total
from assay_core.base.frozen import Frozen
from assay_core.features.arrays import Tensors
from assay_core.models.checks import Check
from assay_core.models.majority.query import Query
from assay_core.privacy.steps import Sum

Result = TypeVar("Result")
_SURE = 3.0
"""In standard errors. With all the help of liars, noise passes this once in 700 times."""
_OUTLYING = 2.0
"""An outlier's squared distance from the median is so many times the usual one."""


@dataclass(frozen=True, eq=False)
class Witnesses:
    """What each organisation released for one step. Its providers count as one."""

    names: tuple[str, ...]
    totals: Floats
    """(organisations, entries)"""
    rows: Floats
    sigmas: Floats
    """The noise in each organisation's totals."""
    hostile: int
    places: tuple[tuple[int, ...], ...]
    """Each organisation's participants."""

    @classmethod
    def of(
        cls, released: Released, rows: Mapping[int, float], owners: Mapping[int, str], hostile: int
    ) -> Witnesses:
        """Only the participants in `owners` are heard, unless none of them has released."""
        members: dict[str, list[int]] = {}
        for at in [at for at in released.participants if at in owners] or released.participants:
            members.setdefault(owners.get(at, ""), []).append(at)
        pooled = [released.pool(rows, own) for own in members.values()]
        return cls(
            tuple(members),
            np.array([each.total for each in pooled]),
            np.array([each.rows for each in pooled]),
            np.array([each.sigma for each in pooled]),
            min(hostile, (len(members) - 1) // 2),
            tuple(map(tuple, members.values())),
        )

    @property
    def means(self) -> Floats:
        return self.totals / self.rows[:, None]

    @property
    def noise(self) -> float:
        """In one usual organisation's means."""
        return float(median((self.sigmas / self.rows).tolist()))

    @property
    def error(self) -> float:
        """About the noise in `usual`."""
        return self.noise * math.sqrt(1.3 / len(self.names))

    @property
    def usual(self) -> Floats:
        """Each entry's trimmed mean. It lies between values of honest organisations."""
        return self._trimmed(self.means)

    def without_outliers(self) -> Witnesses:
        """Trimming alone lets a liar move each of many entries a little, all in one direction."""
        squares = total(np.square(self.means - middle(self.means)).T)
        farthest = np.argsort(-squares, kind="stable")
        farthest = farthest[: min(self.hostile, len(self.names) - 2 * self.hostile - 1)]
        outliers = farthest[squares[farthest] > _OUTLYING * middle(squares)]
        kept = np.setdiff1d(np.arange(len(self.names)), outliers)
        return Witnesses(
            tuple(self.names[at] for at in kept),
            self.totals[kept],
            self.rows[kept],
            self.sigmas[kept],
            self.hostile,
            tuple(self.places[at] for at in kept),
        )

    @property
    def in_sigmas(self) -> Floats:
        return self.totals / self.sigmas[:, None]

    def shown_by_most(self, sure: float) -> Any:
        """Which counts are `sure` standard errors above what liars can make of zeros."""
        count = len(self.names)
        lie, error = 2 * self.hostile / count, 1.1 / math.sqrt(count - self.hostile)
        return self._trimmed(self.in_sigmas) > lie + sure * error

    def _trimmed(self, values: Floats) -> Floats:
        kept = np.sort(values, axis=0)[self.hostile : len(values) - self.hostile]
        return np.asarray(total(kept) / len(kept))


class Summary(Frozen):
    """All that a provider outside the committee learns of a step."""

    usual: Array
    """Empty for votes, which have many entries."""
    shown: tuple[NonNegativeInt, ...]
    """The entries of votes that most organisations show."""
    noise: float
    error: float

    @classmethod
    def of(cls, heard: Witnesses, votes: bool) -> Summary:
        shown = np.flatnonzero(heard.shown_by_most(_SURE)).tolist() if votes else []
        heard = heard if votes else heard.without_outliers()
        usual = np.zeros(0) if votes else heard.usual
        return cls.model_construct(
            usual=usual, shown=tuple(shown), noise=heard.noise, error=heard.error
        )


@dataclass(frozen=True, eq=False)
class Testimony:
    """What was heard for one step."""

    summary: Summary
    witnesses: Callable[[], Witnesses]
    """Only the committee holds them, so only a `Ruling` may ask for them."""

    def of_plants(self, names: Sequence[str]) -> list[tuple[Floats, float]]:
        """These organisations' own means, each with its noise."""
        if not names:
            return []
        heard = self.witnesses()
        places = np.flatnonzero(np.isin(heard.names, names))
        return [(heard.means[at], float(heard.sigmas[at] / heard.rows[at])) for at in places]


@dataclass(frozen=True)
class Ruling:
    """Work that the committee does for everyone. `kind` is the type of its result."""

    kind: Any
    compute: Callable[[], Any]


Hearing = Generator[Sum | Ruling, Any, Result]
"""Code that is sent a `Testimony` for each step that it yields, and each ruling's result."""


@dataclass(frozen=True, eq=False)
class Shifts:
    """The organisations whose mean differs from the majority's.

    All rows of an honest one have moved. With a trigger only some have, and few lie near the mean.
    """

    names: Sequence[str]
    nearness: Callable[[Query], Any]
    """For each of a provider's rows: 1 near its organisation's mean, and −1 far beyond it."""
    admitting: Callable[[Sequence[str]], Tensors]
    """The tensors with which these organisations' means count as usual."""


@dataclass(frozen=True, eq=False)
class Draft:
    """A check whose threshold is still to be measured."""

    check: Check
    tensors: Tensors
    least: float
    """The lowest threshold."""
    reach: float
    """Risks count up to this size. A check whose honest risks come near it is of no use."""
    margin: float
    """The threshold, as a multiple of the root mean square of the majority's risks."""
    is_usual: Callable[[Query, Any], Any]
    """From rows and their risks: which are like most of the majority's."""
    admitting: Callable[[Sequence[str]], Tensors]
    """The tensors that also suit these organisations, which have other operating points."""
    elsewhere: Sequence[str] = ()
    """Those that the tensors suit already."""
    shifts: Shifts | None = None
    most: float = math.inf
    """A check that would need a higher threshold does not suit the rows, and is dropped."""
    cautious: float = 0.0
    """The lowest threshold rises up to this, as far as the noise could hide honest risks."""
