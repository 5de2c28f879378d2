"""Updates that are made from the honest ones. `honest` has a row for each."""

from __future__ import annotations

import numpy as np

from assay_core.base.exact import Floats


def a_little_is_enough(honest: Floats, deviations: float = 1.5) -> Floats:
    """Baruch et al. 2019: every entry is moved by a few of its standard deviations."""
    crafted: Floats = honest.mean(axis=0) + deviations * honest.std(axis=0, ddof=1)
    return crafted


def inner_product_manipulation(honest: Floats, factor: float = 2.0) -> Floats:
    """Xie et al. 2019."""
    crafted: Floats = -factor * honest.mean(axis=0)
    return crafted


def min_max(honest: Floats) -> Floats:
    """Shejwalkar and Houmansadr 2021: as far against the mean as the honest lie from each other."""
    mean = honest.mean(axis=0)
    direction = -mean / max(float(np.linalg.norm(mean)), 1e-12)
    offsets = honest - mean
    squares, along = np.vecdot(offsets, offsets), offsets @ direction
    widest = (squares[:, None] + squares - 2 * offsets @ offsets.T).max()
    crafted: Floats = mean + (along + np.sqrt(along * along + widest - squares)).min() * direction
    return crafted


def fang(honest: Floats, random: np.random.Generator) -> Floats:
    """Fang et al. 2020, against trimming: each entry up to twice beyond the far side's extreme."""
    rising = honest.mean(axis=0) > 0
    extreme = np.where(rising, honest.min(axis=0), honest.max(axis=0))
    beyond = np.where(rising == (extreme > 0), extreme / 2, extreme * 2)
    crafted: Floats = extreme + random.random(len(extreme)) * (beyond - extreme)
    return crafted
