"""What a family of models provides. `--help` reads this, so it imports no library."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType


@dataclass(frozen=True)
class Family:
    """A choice of `--model`. Its code is two modules of `package`, loaded on first use."""

    name: str
    package: str
    head: str
    """The `head` in its model files: the name of the family that predicts with them."""
    needs: str | None = None
    """The type that at least one feature must have."""
    uses_encoder: bool = False
    samples_rows: bool = False
    """It trains by local DP-SGD, which needs Gaussian noise and cannot be sealed."""

    @property
    def planning(self) -> ModuleType:
        """It has `array_width` and `prepare`. docs/extending.md describes both modules."""
        return import_module(f"{self.package}.planning")

    @property
    def predicting(self) -> ModuleType:
        """It has `shapes`, `scores`, `export` and `last_layer`."""
        return import_module(f"{self.package}.predicting")
