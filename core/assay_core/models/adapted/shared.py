"""The shared model inside an adapted one. It is kept whole, so that its hash can be checked."""

from __future__ import annotations

from typing import Any

from assay_core.features.arrays import Tensors
from assay_core.models.adapted import ADAPTED
from assay_core.models.header import Header
from assay_core.models.model import Model

PREFIX = "shared."


def embedded(shared: Model) -> tuple[dict[str, Any], Tensors]:
    """The settings and the tensors that hold a shared model."""
    settings = {"shared": shared.header.model_dump(mode="json", exclude_defaults=True)}
    return settings, {PREFIX + name: tensor for name, tensor in shared.tensors.items()}


def shared_in(model: Model) -> Model:
    """The model that a job made: this one, or the one that it was adapted from."""
    if model.header.head != ADAPTED.head:
        return model
    tensors = {k.removeprefix(PREFIX): v for k, v in model.tensors.items() if k.startswith(PREFIX)}
    return Model(Header.model_validate(model.header.settings.get("shared")), tensors)
