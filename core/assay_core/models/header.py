"""All that a model holds beside its tensors."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, PositiveInt

from assay_core.base.frozen import Frozen
from assay_core.features.encoding import Encoding
from assay_core.features.feature_map import Recipe
from assay_core.features.target import Target

VERSION = 1
"""Of the model file's format."""


class Header(Frozen):
    version: int = VERSION
    target: Target
    encoding: Encoding
    head: Literal["linear", "mlp", "cnn"] = "linear"
    recipe: Recipe = Recipe()
    """The features under a linear head."""
    layers: tuple[PositiveInt, ...] = Field((), max_length=16)
    """The widths of a network's hidden layers."""
    about: dict[str, Any] = Field(default_factory=dict)
