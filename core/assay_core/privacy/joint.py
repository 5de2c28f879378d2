"""The steps of a join, in which owners write to each other and sum over the ids that they share.

Like every step, these are derived from the transcript and never sent. A step that answers earlier
letters carries them. Participant 0 holds the target, and leads the intersection.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from assay_core.privacy.accounting import Cost
from assay_core.privacy.parcels import Parcel
from assay_core.privacy.steps import Examples, Exchange, Sum

LEADER = 0
PAGE = 250_000
"""The most ids in one message."""
PRODUCT_DELTA = 1_000
"""1e-12, in units of δ: what the encryption's error, once flooded, can show of one id."""

Inbox = Mapping[int, Parcel]
"""What each participant released for an earlier step."""


@dataclass(frozen=True, kw_only=True)
class Blind(Exchange):
    """Each owner sends one page of its ids, shuffled, padded and blinded with its own key."""

    lengths: tuple[int, ...]
    """Of each owner's whole list. They follow from the noisy counts."""
    page: int


@dataclass(frozen=True, kw_only=True)
class BlindAgain(Exchange):
    """Each owner blinds the page that it was sent. The partners return theirs to the leader."""

    blinded: Blind
    inbox: Inbox


@dataclass(frozen=True, kw_only=True)
class Compare(Exchange):
    """The leader tells each partner which places of its list hold the ids that all owners have."""

    pages: Sequence[tuple[BlindAgain, Inbox]]


@dataclass(frozen=True, kw_only=True)
class Shared:
    """Which of the shared ids a step reads, within its part."""

    lengths: tuple[int, ...]
    compared: Inbox
    sample: float = 1.0
    """The chance that an id of the part is used."""
    most: int | None = None
    """A public bound on the number of those ids, to which encrypted columns are padded."""


@dataclass(frozen=True, kw_only=True)
class CountIds(Exchange):
    """Each owner releases its noisy number of different ids, or the leader that of shared ones."""

    shared: Shared | None = None

    @property
    def noise(self) -> float:
        return 1 / self.cost.mu


@dataclass(frozen=True)
class Factor:
    """One owner's side of a product."""

    owner: int
    measure: Callable[[Examples], NDArray[Any]]
    """(rows, depth, width). What it gives for a row depends on that row alone."""
    width: int
    clip: float
    depth: int = 1


@dataclass(frozen=True)
class Product:
    """Σ left[id, k] ⊗ right[id, k], over the shared ids and the depth k.

    For one id, the lengths of the left vectors add up to at most `left.clip`, and no right vector
    is longer than `right.clip`. So an id moves the sum by at most the product of the two.
    """

    left: Factor
    """Its owner encrypts it, and decrypts the product."""
    right: Factor
    cost: Cost
    """Of each owner's own noise."""

    @property
    def sigma(self) -> float:
        """The standard deviation of one owner's noise, in each entry."""
        return self.left.clip * self.right.clip / self.cost.mu


@dataclass(frozen=True, kw_only=True)
class Encrypt(Exchange):
    """Each left factor's owner sends it, encrypted, to the owners who will multiply it."""

    shared: Shared
    factors: Mapping[int, tuple[Factor, tuple[int, ...]]]
    """By owner: its factor, and the recipients."""


@dataclass(frozen=True, kw_only=True)
class SharedSums(Exchange):
    """Owners release sums of their own, and return products with their noise, still encrypted.

    Its cost, from `cost_of_sums`, is charged to every owner, and also pays for the `Decrypt`.
    """

    shared: Shared
    own: Mapping[int, Sum]
    products: Sequence[Product]
    encrypted: Inbox


@dataclass(frozen=True, kw_only=True)
class Decrypt(Exchange):
    """Each left factor's owner decrypts its products, adds its own noise and releases them."""

    sums: SharedSums
    inbox: Inbox


def cost_of_sums(own: Mapping[int, Sum], products: Sequence[Product]) -> Cost:
    """The higher of what an outsider and what the partners can learn of any one owner's row.

    To an outsider even the id is secret, and it counts in every owner's sums, but a product has
    two owners' noise. Partners know the id. The row's values count only in its owner's sum and
    products, and there only that owner's noise protects them.
    """
    outsider = sum(s.cost.mu2 for s in own.values()) + sum(-(-p.cost.mu2 // 2) for p in products)
    by_owner = {owner: step.cost.mu2 for owner, step in own.items()}
    for product in products:
        for side in (product.left, product.right):
            by_owner[side.owner] = by_owner.get(side.owner, 0) + product.cost.mu2
    return Cost(mu2=max(outsider, *by_owner.values()), delta=PRODUCT_DELTA * len(products))
