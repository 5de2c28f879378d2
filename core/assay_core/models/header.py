"""The header of a model file, and what a family provides in order to predict with it."""

from __future__ import annotations

from importlib import import_module
from typing import Any, Protocol

from pydantic import Field, PositiveInt, field_validator

from assay_core.base.frozen import Frozen
from assay_core.data.manifest import Column
from assay_core.features.arrays import Shapes, Tensors
from assay_core.features.encoding import Encoding
from assay_core.features.feature_map import Features, Recipe
from assay_core.features.target import Target
from assay_core.features.windows import History
from assay_core.models.checks import Check
from assay_core.models.registry import HEADS
from assay_core.privacy.steps import Examples

VERSION = 1
"""Of the model file's format."""


class Header(Frozen):
    """All that a model holds beside its tensors."""

    version: int = VERSION
    target: Target
    encoding: Encoding
    head: str = "linear"
    """The family that predicts with this model."""
    recipe: Recipe = Recipe()
    """The features under a linear head."""
    layers: tuple[PositiveInt, ...] = Field((), max_length=16)
    """The widths of a network's hidden layers."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Any other structure that the family needs, as JSON. Its `shapes` validates it."""
    history: History | None = None
    """For a model of a series, how rows become the examples that the fields above describe."""
    checks: tuple[Check, ...] = Field((), max_length=64)
    """The defence against backdoors. `majority.checking` applies it to the family's scores."""
    about: dict[str, Any] = Field(default_factory=dict)

    @field_validator("head")
    @classmethod
    def _registered(cls, head: str) -> str:
        if head not in HEADS:
            raise ValueError(f"choose one of {', '.join(HEADS)}")
        return head

    @property
    def inputs(self) -> tuple[Column, ...]:
        return self.history.columns if self.history else self.encoding.features

    def features_with(self, tensors: Tensors) -> Features:
        """The features under a linear head, from the family's tensors."""
        constants = {k: v for k, v in tensors.items() if k not in ("weights", "bias")}
        return Features(self.encoding, self.recipe, constants)

    @property
    def predicting(self) -> Predicting:
        return import_module(f"{HEADS[self.head].package}.predicting")


class Predicting(Protocol):
    """A family's module `predicting`. `assay predict` loads it, so it does not import torch."""

    def shapes(self, header: Header, tensors: Tensors) -> Shapes:
        """The tensors that a file with this header must hold. A ValueError refuses the header."""

    def indices(self, header: Header) -> dict[str, int]:
        """The int32 tensors, each with the bound that its entries are below. Others are float32."""

    def scores(self, header: Header, tensors: Tensors, examples: Examples) -> Any:
        """(rows, outputs): logits, or a number's distance from its centre, in spreads."""

    def export(self, header: Header, tensors: Tensors, examples: Examples) -> Any:
        """`scores` where the rows are tensors of an ONNX graph, which records NumPy operations."""

    def shrunk(self, header: Header, tensors: Tensors, factor: float) -> Tensors:
        """The tensors whose scores lie `factor` times as far from the constant model's."""
