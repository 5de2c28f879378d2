"""The scales, categories, terms and landmarks of a plant's rows. None of them reads the target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.data.manifest import Column, Rows
from assay_core.features import arrays
from assay_core.features.arrays import Float32Array, Tensors, channels_first
from assay_core.features.calendar import cycles_in
from assay_core.features.encoding import LIMIT, Encoding
from assay_core.features.scaling import Scale
from assay_core.features.target import distinct
from assay_core.features.terms import hashed
from assay_core.models.adapted import inputs
from assay_core.privacy.steps import Examples

BUCKETS = 1 << 20
_MOST_CATEGORIES = 64
_MOST_TERMS = 30_000
_MOST_WEIGHTS = 1 << 22
_LANDMARKS, _IMAGE_LANDMARKS = 768, 2_048
_MOST_KERNEL_VALUES = 1 << 27
_MOST_CONTRASTS = 6
_CONTRAST_GAIN = 0.7
_SAMPLE = 2_000
_MEAN_SQUARE = 0.35
"""Of a row's length. It sets the kernel's width: two typical rows have a kernel of about 0.5."""


def scale_of(values: NDArray[Any]) -> Scale | None:
    """The median and a spread that outliers do not move. None where there is no value."""
    if not len(values := values[np.isfinite(values)].astype(np.float64)):
        return None
    low, centre, high = np.quantile(values, (0.1, 0.5, 0.9)).tolist()
    spread = (high - low) / 2.56 or float(np.abs(values - centre).mean())
    return Scale(centre=centre, spread=spread or abs(centre) or 1.0)


def encoding_of(columns: Sequence[Column], rows: Rows, shared: Encoding) -> Encoding:
    """The plant's own scales, and the categories that either side knows."""
    scales: dict[str, tuple[Scale, ...]] = {}
    categories, cycles = {}, {}
    for column in columns:
        name, values = column.name, rows[column.name]
        if column.type == "category":
            common = Counter(filter(None, values.tolist())).most_common(_MOST_CATEGORIES)
            categories[name] = distinct([*shared.categories.get(name, ()), *dict(common)])
        elif column.type == "number":
            scales[name] = (_covering(values, shared.scales.get(name, ())),)
        elif column.type == "time":
            cycles[name] = shared.cycles.get(name) or cycles_in(values, column.timezone) or ("day",)
        elif column.type == "array":
            planes = channels_first(values[:: len(values) // _SAMPLE + 1], column.shape)
            scales[name] = tuple(_of_channel(planes[:, at]) for at in range(planes.shape[1]))
    fields = {"features": tuple(columns), "scales": scales, "categories": categories}
    return shared.model_copy(update=fields | {"cycles": cycles})


def _covering(values: NDArray[Any], shared: tuple[Scale, ...]) -> Scale:
    """A scale so wide that the encoding cuts off no value that either side has found usual."""
    if (scale := scale_of(values)) is None:
        return shared[0]
    reach = min(float(np.nanmax(np.abs(values - scale.centre))), 1e4 * scale.spread)
    theirs = (abs(each.centre - scale.centre) + LIMIT * each.spread for each in shared)
    return Scale(centre=scale.centre, spread=max(scale.spread * LIMIT, reach, *theirs) / LIMIT)


def _of_channel(values: NDArray[Any]) -> Scale:
    known = values[np.isfinite(values)].astype(np.float64)
    if not len(known):
        return Scale(centre=0, spread=1)
    return Scale(centre=float(known.mean()), spread=float(known.std()) or 1.0)


def dense_tensors(encoding: Encoding, examples: Examples) -> Tensors:
    """The scaling of the dense block, and the rows that serve as the kernel's landmarks."""
    values = inputs.described(encoding, examples)
    rng, numbers = np.random.default_rng(0), len(encoding.of("number"))
    order = rng.permutation(len(values))
    sample = values[order[:_SAMPLE]]
    centre, slope = sample.mean(axis=0), np.ones(values.shape[1], np.float32)
    for at in range(numbers):
        scale = scale_of(values[:, at]) or Scale(centre=0, spread=1)
        centre[at], slope[at] = scale.centre, min(0.5 / scale.spread, 1e6)
    slope[numbers : encoding.width] = 0.5
    tensors = {"dense.centre": centre, "dense.slope": slope, "dense.gain": np.ones_like(slope)}
    soft = inputs.dense(tensors, sample)
    squares = (soft**2).mean(axis=0)
    # The table as a whole and each array have an equal part in the distance between two rows.
    widths = [encoding.width, *(arrays.width(column.shape) for column in encoding.of("array"))]
    parts = [part for part in np.split(np.arange(len(slope)), np.cumsum(widths)) if len(part)]
    for part in parts:
        total = float(squares[part].sum()) * len(parts)
        tensors["dense.gain"][part] = np.sqrt(_MEAN_SQUARE / max(total, 1e-6))
    if (contrasts := _contrasts(soft, numbers)).size:
        gain = np.full(contrasts.shape[1], tensors["dense.gain"][0] * _CONTRAST_GAIN)
        tensors |= {"contrasts": contrasts, "contrasts.gain": gain}
    most = _IMAGE_LANDMARKS if has_images(encoding) else _LANDMARKS
    chosen = order[: max(min(most, _MOST_KERNEL_VALUES // len(values)), 32)]
    return tensors | {"landmarks": np.unique(inputs.dense(tensors, values[chosen]), axis=0)}


def _contrasts(soft: Float32Array, numbers: int) -> Float32Array:
    """The combinations of numbers that vary least, such as the gap between two temperatures.

    They are often what matters, and neither distances nor trees on single columns see them.
    """
    found = np.zeros((soft.shape[1], 0), np.float32)
    varying = np.flatnonzero(soft[:, :numbers].std(axis=0) > 1e-3)
    if not 2 <= len(varying) <= len(soft) / 5:
        return found
    variances, directions = np.linalg.eigh(np.corrcoef(soft[:, varying].T))
    kept = np.flatnonzero((variances > 1e-4) & (variances < 0.3))[-_MOST_CONTRASTS:]
    found = np.zeros((soft.shape[1], len(kept)), np.float32)
    spreads = soft[:, varying].std(axis=0)[:, None] * np.sqrt(variances[kept] + 0.01)
    found[varying] = 0.5 * directions[:, kept] / spreads
    return found


def has_images(encoding: Encoding) -> bool:
    return any(len(arrays.layout(column.shape)) == 3 for column in encoding.of("array"))


def term_tensors(encoding: Encoding, examples: Examples, outputs: int) -> Tensors:
    """The commonest terms of the plant's texts, with their inverse document frequencies."""
    held = np.bincount(hashed(encoding.texts(examples.rows), BUCKETS).indices, minlength=1)
    found = np.flatnonzero(held) if held.any() else np.zeros(1, np.intp)
    most = min(_MOST_TERMS, _MOST_WEIGHTS // outputs)
    chosen = np.sort(found[np.argsort(-held[found], kind="stable")[:most]])
    weights = 1 + np.log((1 + len(examples)) / (1 + held[chosen]))
    return {"terms": chosen.astype(np.int32), "terms.weights": weights.astype(np.float32)}
