"""The header of a model file."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from pydantic import Field, PositiveInt

from assay_core.base.frozen import Frozen
from assay_core.features.encoding import Encoding
from assay_core.features.feature_map import Recipe
from assay_core.features.target import Target
from assay_core.models.registry import FAMILIES
from assay_core.models.task import FamilyName

VERSION = 1
"""Of the model file's format."""


class Header(Frozen):
    """All that a model holds beside its tensors."""

    version: int = VERSION
    target: Target
    encoding: Encoding
    head: FamilyName = "linear"
    """The family that predicts with this model."""
    recipe: Recipe = Recipe()
    """The features under a linear head."""
    layers: tuple[PositiveInt, ...] = Field((), max_length=16)
    """The widths of a network's hidden layers."""
    about: dict[str, Any] = Field(default_factory=dict)

    @property
    def predicting(self) -> ModuleType:
        return FAMILIES[self.head].predicting
