"""What a provider can be asked to release.

A step is never sent. Every member derives it from the transcript with its own code, so a supernode
has no way to ask for a different statistic or for less noise.

The one rule for a step's `measure`: what it gives for a row depends on that row and on public
values alone. The privacy filter does the rest: it clips, sums, adds noise and charges. In a step
with a `cut`, the rows that `measure` sees are examples, which the filter has cut from the series.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from assay_core.data.manifest import Rows
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.cuts import Cut
from assay_core.privacy.grid import unpack_keys, unpack_values
from assay_core.privacy.parcels import Parcel

GRID = 8
"""A released value is a whole number of σ/8."""

Mechanism = Literal["gaussian", "laplace"]
Part = Literal["all", "training", "held_out"]
"""The rows that a step reads. Each unit is held out for a whole job, or not, at random.

A step's `held_out` is the chance of that. It is the same in all of a job's steps that read a part.
"""

T = TypeVar("T")


@dataclass
class Examples:
    """A provider's rows under the task's column names. Only a `measure` ever sees them."""

    rows: Rows
    place: int = 0
    """The provider's place among the job's participants. It is public."""
    _memos: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.rows.values())))

    def among(self, rows: NDArray[Any] | slice) -> Examples:
        return Examples({name: values[rows] for name, values in self.rows.items()}, self.place)

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute a value once a job, such as the feature matrix."""
        if key not in self._memos:
            self._memos[key] = compute()
        value: T = self._memos[key]
        return value

    def has_memo(self, key: Hashable) -> bool:
        return key in self._memos

    def forget(self, key: Hashable) -> None:
        self._memos.pop(key, None)


@dataclass(frozen=True)
class Outer:
    """Row i contributes `left[i] ⊗ right[i]`, flattened; without `left`, just `right[i]`.

    A gradient of a linear layer and a covariance both have this form, so the filter can clip them
    without forming a vector for each row. Two NumPy factors may have an axis of places after that
    of the rows. A row then contributes the sum of its products at all places.
    """

    right: Any
    """(rows, b): a NumPy array or a SciPy CSR array."""
    left: Any = None
    """(rows, a): a NumPy array."""


class Audience(Enum):
    """Who is asked to release a step. A step can also name its participants, or a single one."""

    EVERYONE = auto()
    COMMITTEE = auto()


class Purpose(Enum):
    """What a release is for, where that matters to the defence or to a simulated attack."""

    MAGNITUDES = auto()
    FEATURE_MEAN = auto()
    INITIAL_WEIGHTS = auto()
    SCORES = auto()
    MAJORITY = auto()


@dataclass(frozen=True)
class Encodes:
    """The rows that a public encoder has to read before a step. Its figures are paid for."""

    encoder: str
    inputs: Callable[[Examples], Sequence[Any]]
    subject: tuple[str, ...]
    """Names all that decides the `inputs` of a row, such as their columns."""
    rows: tuple[float, ...]
    """Each participant's noisy number of rows."""
    tokens: float
    """The noisy mean number of tokens in a row."""


@dataclass(frozen=True, kw_only=True)
class _Step:
    """What all steps have. Each kind also decodes its releases, and adds them up."""

    part: Part = "training"
    held_out: float = 0.0
    sampled: float = 1.0
    """Only this share of the units is read, the held-out ones among them. It lowers no charge."""
    audience: Audience | tuple[int, ...] = Audience.EVERYONE
    purpose: Purpose | None = None
    cut: Cut | None = None
    """For a series: how rows become the examples that `measure` sees in their place."""
    encodes: Encodes | None = None
    """Slow work that a provider does first, in the background. Later steps inherit it."""

    @property
    def deposit(self) -> Cost:
        """What the first round costs beyond the step's own cost."""
        return FREE

    def at(self, place: int) -> Step:
        """What the participant at this place releases."""
        return cast("Step", self)


class _Vector(_Step):
    """A step whose release is `size` whole numbers, which add up."""

    size: int

    def decode(self, payload: bytes) -> Any:
        return unpack_values(payload, self.size)

    def add_up(self, releases: Sequence[Any], sigma: float) -> tuple[Any, float, dict[str, float]]:
        """The total of decoded releases, the noise in it, and its keys if it has any."""
        total = np.zeros(self.size)
        for values in releases:
            total += values
        return total * (sigma / GRID), sigma * math.sqrt(len(releases)), {}


@dataclass(frozen=True)
class Sum(_Vector):
    """The noisy sum of one vector a row, each clipped to the length `clip`."""

    name: str
    measure: Callable[[Examples], Sequence[Outer]]
    """The blocks that, end to end, make each row's vector. A row with a NaN counts as zero."""
    size: int
    clip: float
    cost: Cost
    most_nonzero: int | None = None
    """The most entries of a row's vector that are not zero. Few of them need less Laplace noise."""

    def sigma(self, mechanism: Mechanism) -> float:
        """The standard deviation of one provider's noise, in each entry."""
        gaussian = self.clip / self.cost.mu
        if mechanism == "gaussian":
            return gaussian
        # Laplace noise of scale b on a vector of L1 length √entries · clip is ε-DP, and that costs
        # μ = 2Φ⁻¹(e^ε / (1 + e^ε)) ≤ ε √(π/2). Its deviation is b √2.
        return gaussian * math.sqrt(math.pi * (self.most_nonzero or self.size))

    def measured(self, examples: Examples) -> Iterator[tuple[slice, Sequence[Outer]]]:
        """The blocks of all rows, in parts."""
        yield slice(None), self.measure(examples)

    @property
    def measured_size(self) -> int:
        """The entries of a row's vector."""
        return self.size

    def as_released(self, total: NDArray[np.float64]) -> NDArray[np.float64]:
        """The entries that get noise, from the clipped sum. The map must lengthen no vector."""
        return total


@dataclass(frozen=True)
class BatchedSum(Sum):
    """A sum whose blocks, for all rows at once, would not fit into memory or into the cache."""

    measure: Callable[..., Sequence[Outer]]
    """It also takes the rows to measure, as a slice. Without one it measures all."""
    rows_at_once: int = field(kw_only=True)

    def measured(self, examples: Examples) -> Iterator[tuple[slice, Sequence[Outer]]]:
        for start in range(0, len(examples) or 1, self.rows_at_once):  # No rows fail alike.
            rows = slice(start, start + self.rows_at_once)
            yield rows, self.measure(examples, rows)


@dataclass(frozen=True)
class SymmetricSum(BatchedSum):
    """A sum of symmetric matrices, of which only the upper triangle is released.

    An entry off the diagonal is (M_ij + M_ji) / √2. That is an orthogonal projection, so the clip
    still bounds a row, and the noise is that of the whole matrix once it is made symmetric.
    """

    @classmethod
    def of(cls, whole: Sum) -> SymmetricSum:
        width = math.isqrt(whole.size)
        return replace(cls(**vars(whole), rows_at_once=4_096), size=width * (width + 1) // 2)

    @property
    def measured_size(self) -> int:
        return self._upper.size

    def as_released(self, total: NDArray[np.float64]) -> NDArray[np.float64]:
        matrix = total.reshape(self._upper.shape)
        both = (matrix + matrix.T) * math.sqrt(0.5)
        np.fill_diagonal(both, matrix.diagonal())
        return both[self._upper]

    def matrix(self, released: NDArray[np.float64]) -> NDArray[np.float64]:
        upper = np.zeros(self._upper.shape)
        upper[self._upper] = released
        matrix = (upper + upper.T) * math.sqrt(0.5)
        np.fill_diagonal(matrix, upper.diagonal())
        return matrix

    @property
    def _upper(self) -> NDArray[np.bool_]:
        return np.tri(math.isqrt(2 * self.size), dtype=bool).T


@dataclass(frozen=True)
class Dealt(Sum):
    """One sum for each partition of the rows, end to end. Together they cost as much as one.

    The filter deals each unit to one partition, by a hash under the provider's secret key.
    """

    parts: tuple[Sum, ...] = ()
    """The filter reads their measures and not this step's own, and divides each by its clip."""

    @classmethod
    def of(cls, parts: Sequence[Sum], cost: Cost) -> Dealt:
        """The parts' own costs do not count."""
        largest = max(parts, key=lambda part: part.size)
        size = sum(part.size for part in parts)
        return cls(largest.name, largest.measure, size, 1.0, cost, parts=tuple(parts))


@dataclass(frozen=True)
class SparseHistogram(_Step):
    """The strings that many rows hold, with noisy weights. A rare string never shows."""

    name: str
    measure: Callable[[Examples], Sequence[Sequence[str]]]
    """Each row's strings. A row with k ≤ `most` distinct ones adds 1/√k to each."""
    most: int
    cost: Cost
    """Its `delta` bounds the chance that a string of a single unit passes the threshold."""

    def sigma(self, mechanism: Mechanism = "gaussian") -> float:
        """The noise is Gaussian, whatever the job's mechanism."""
        return 1 / self.cost.mu

    def decode(self, payload: bytes) -> dict[str, int]:
        return unpack_keys(payload)

    def add_up(self, releases: Sequence[Any], sigma: float) -> tuple[Any, float, dict[str, float]]:
        merged: Counter[str] = Counter()
        for weights in releases:
            merged.update(weights)
        ranked = sorted(merged, key=lambda key: (-merged[key], key))
        return np.zeros(0), sigma, {key: merged[key] * (sigma / GRID) for key in ranked}


@dataclass(frozen=True)
class Schedule:
    """Rounds of DP-SGD that are accounted together. Each step samples 1 / `steps` of the units.

    Few sampled steps cost more for their number than many. So a provider's first round also pays a
    deposit, which holds the whole remainder. After any round, what was paid covers what has left.
    """

    rounds: int
    steps: int
    cost: Cost
    """Of all the rounds, with the deposit."""

    @property
    def each(self) -> Cost:
        return Cost(mu2=self.cost.mu2 * 3 // (4 * self.rounds))

    @property
    def deposit(self) -> Cost:
        return self.cost - Cost(mu2=self.rounds * self.each.mu2)

    @property
    def charges(self) -> tuple[Cost, ...]:
        """What has been paid after each round."""
        paid = (Cost(mu2=done * self.each.mu2) for done in range(1, self.rounds + 1))
        return tuple(self.deposit + rounds for rounds in paid)

    @property
    def nominal_noise(self) -> float:
        """The noise multiplier that all members expect: a fit from above, in exact arithmetic.

        No privacy rests on it. The filter checks it against the charges, and raises it if need be.
        """
        rate, mu = 1 / self.steps, self.cost.mu
        gaussian, skew = self.rounds * rate / (mu * mu), rate / mu
        tail = 1.5 * math.sqrt(math.sqrt(skew)) + 6.75 * skew / math.sqrt(self.rounds)
        return math.sqrt(1.025 * gaussian + (1 - rate) * tail)


@dataclass(frozen=True)
class LocalDpSgd(_Vector):
    """One round of local DP-SGD: the sum of its steps' noisy, clipped gradients."""

    name: str
    measure: Callable[[Examples, NDArray[Any], NDArray[Any]], Sequence[Outer]]
    """As for a `Sum`, but for the given rows alone, and it also sees the noisy sum so far."""
    size: int
    clip: float
    schedule: Schedule
    keep: float = 1.0
    """Each step first shrinks the sum so far by this factor, FedProx's proximal term."""
    rows_at_once: int = 512
    """The most rows that `measure` is given."""

    @property
    def deposit(self) -> Cost:
        return self.schedule.deposit

    @property
    def cost(self) -> Cost:
        """Without the schedule's deposit."""
        return self.schedule.each

    def sigma(self, mechanism: Mechanism) -> float:
        """The standard deviation of one provider's noise, in each entry."""
        variance = 0.0
        for _ in range(self.schedule.steps):
            variance = variance * self.keep * self.keep + 1
        return self.clip * self.schedule.nominal_noise * math.sqrt(variance)


@dataclass(frozen=True, kw_only=True)
class Exchange(_Step):
    """A step of a join, which every owner must answer. `joint.py` has its kinds."""

    name: str
    cost: Cost = FREE

    def decode(self, payload: bytes) -> Parcel:
        return Parcel.from_bytes(payload)

    def sigma(self, mechanism: Mechanism) -> float:
        raise TypeError("each value in a parcel has its own noise")

    def add_up(self, releases: Sequence[Any], sigma: float) -> tuple[Any, float, dict[str, float]]:
        raise TypeError("parcels do not add up")


@dataclass(frozen=True)
class Separate(_Step):
    """Each participant releases a step of its own, at that step's cost. They do not add up."""

    name: str
    steps: Mapping[int, Step]
    cost: Cost = FREE
    """By how much it raises the most that any participant has spent."""

    def at(self, place: int) -> Step:
        return replace(self.steps[place], part=self.part, held_out=self.held_out, cut=self.cut)

    def decode(self, payload: bytes) -> Any:
        raise TypeError("each participant's own step decodes its release")

    def sigma(self, mechanism: Mechanism) -> float:
        raise TypeError("each participant's step has its own noise")

    def add_up(self, releases: Sequence[Any], sigma: float) -> tuple[Any, float, dict[str, float]]:
        raise TypeError("the releases of different steps do not add up")


Step = Sum | SparseHistogram | LocalDpSgd | Exchange | Separate
