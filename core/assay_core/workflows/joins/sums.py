"""Asking for sums over the shared ids, and reading them from the owners' parcels."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from assay_core.aggregation.calls import Calling
from assay_core.base.exact import Floats
from assay_core.privacy import joint
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.joint import Factor, Inbox, Product, Shared
from assay_core.privacy.steps import GRID, Part, Sum
from assay_core.workflows.state import JobState

BOTH = math.sqrt(2)
"""A released product has the noise of both of its owners."""


@dataclass(frozen=True)
class Sums:
    """What was released: each owner's own sum, and each product as a matrix."""

    own: dict[int, Floats]
    products: list[Floats]


def encrypted(
    state: JobState, shared: Shared, pairs: Sequence[tuple[Factor, int]], part: Part
) -> Calling[Inbox]:
    """Have each left factor sent to the owner beside it. One owner has one left factor."""
    factors = {
        left.owner: (left, tuple(to for other, to in pairs if other.owner == left.owner))
        for left, _ in pairs
    }
    step = joint.Encrypt(name="encrypted columns", shared=shared, factors=factors, part=part)
    return (yield from state.call(step)).values


def shared_sums(
    state: JobState,
    name: str,
    shared: Shared,
    own: Mapping[int, Sum],
    products: Sequence[Product] = (),
    inbox: Inbox | None = None,
    part: Part = "all",
) -> Calling[Sums]:
    """`inbox` is what `encrypted` gave for the products' left factors."""
    step = joint.SharedSums(
        name=name,
        cost=joint.cost_of_sums(own, products),
        part=part,
        shared=shared,
        own=own,
        products=products,
        encrypted=inbox or {},
    )
    parcels = (yield from state.call(step)).values
    sums: dict[int, Any] = {
        owner: unpack_values(parcels[owner].values, one.size) * (one.sigma("gaussian") / GRID)
        for owner, one in own.items()
    }
    if not products:
        return Sums(sums, [])
    decrypt = joint.Decrypt(name=f"decrypted {name}", part=part, sums=step, inbox=parcels)
    parcels, matrices = (yield from state.call(decrypt)).values, dict[int, Any]()
    for owner in state.participants:
        if held := {at: p for at, p in enumerate(products) if p.left.owner == owner}:
            ends = np.cumsum([p.left.width * p.right.width for p in held.values()])
            values = np.split(unpack_values(parcels[owner].values, int(ends[-1])), ends[:-1])
            for (at, product), flat in zip(held.items(), values, strict=True):
                matrices[at] = flat.reshape(product.left.width, -1) * (product.sigma / GRID)
    return Sums(sums, [matrices[at] for at in range(len(products))])
