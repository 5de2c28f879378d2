"""A joined model's file, which is a linear head, and the part that one owner can apply alone."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.errors import InputError
from assay_core.base.exact import Floats
from assay_core.features.encoding import Encoding
from assay_core.features.feature_map import Recipe
from assay_core.features.target import Target
from assay_core.models.header import Header
from assay_core.models.model import Model


def linear_model(
    target: Target,
    encoding: Encoding,
    frequencies: NDArray[Any],
    phases: NDArray[Any],
    weights: NDArray[Any],
    bias: NDArray[Any],
) -> Model:
    """The scores are [table, cos(table · frequencies + phases)] · weights + bias."""
    if not len(phases):  # Without any Fourier feature, a linear head would rescale the table.
        frequencies, phases = np.zeros((encoding.width, 1)), np.zeros(1)
        weights = np.vstack([weights, np.zeros(len(bias))])
    table, waves = frequencies.shape
    tensors = {
        "table.centre": np.zeros(table),
        "table.mixing": np.eye(table),
        "waves.frequencies": frequencies,
        "waves.phases": phases,
        "waves.means": np.zeros(waves),
        "waves.heights": np.ones(waves),
        "dense.mean": np.zeros(table + waves),
        "dense.gain": np.ones(1),
        "dense.directions": np.zeros((0, table + waves)),
        "dense.changes": np.zeros(0),
        "weights": weights.T,
        "bias": bias,
    }
    recipe = Recipe().model_copy(update={"fourier": waves})
    header = Header(target=target, encoding=encoding, recipe=recipe)
    return Model(header, {name: np.array(t, np.float32) for name, t in tensors.items()})


def with_parts(model: Model, parts: Mapping[str, tuple[Floats, Floats]]) -> Model:
    """`parts` has each owner's weights and bias, for its own table and Fourier features."""
    listed = {name: {"weights": w.tolist(), "bias": b.tolist()} for name, (w, b) in parts.items()}
    return Model(model.header.model_copy(update={"settings": {"parts": listed}}), model.tensors)


def part_of(model: Model, owner: str) -> Model:
    """The best model that the join found on this owner's columns alone."""
    parts = model.header.settings.get("parts")
    if not isinstance(parts, dict):
        raise InputError("unknown_part", "Only a model that a join made has owners' parts.")
    if owner not in parts:
        raise InputError("unknown_part", f"{owner!r} has no part. These do: {', '.join(parts)}.")
    try:
        owners, whole = model.about["owners"], model.header.encoding
        names = [name for name, holder in owners.items() if holder == owner]
        encoding = Encoding(
            features=tuple(column for column in whole.features if column.name in names),
            scales={name: found for name, found in whole.scales.items() if name in names},
            categories={name: found for name, found in whole.categories.items() if name in names},
        )
        frequencies = model.tensors["waves.frequencies"][table_places(whole, names)]
        waves = frequencies.any(axis=0)
        weights, bias = (np.array(parts[owner][key], np.float64) for key in ("weights", "bias"))
        phases = model.tensors["waves.phases"][waves]
        part = linear_model(
            model.header.target, encoding, frequencies[:, waves], phases, weights, bias
        )
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            "model_damaged", "This model's parts are damaged. Fetch it again."
        ) from error
    about = {"owners": dict.fromkeys(names, owner), "part_of": model.about.get("job")}
    return Model.from_bytes(part.described(about).to_bytes())  # That checks the parts' shapes.


def table_places(encoding: Encoding, names: Collection[str]) -> Sequence[int]:
    """Where these columns lie in the encoding's table."""
    columns = [column.name for column in encoding.of("number")]
    columns += [c.name for c in encoding.of("category") for _ in encoding.categories[c.name]]
    return [at for at, name in enumerate(columns) if name in names]
