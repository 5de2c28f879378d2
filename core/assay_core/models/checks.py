"""What a model file's header says about its checks for backdoors. `majority` applies them."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, NonNegativeInt

from assay_core.base.frozen import Frozen

Kind = Literal["numbers", "background", "amplitudes", "spectrum", "classes", "words"]


class Check(Frozen):
    """One check. The tensors of the n-th are named `majority.n.…`."""

    kind: Kind
    column: str | None = None
    """The array that it reads."""
    threshold: float = Field(gt=0)
    """An answer is corrected where its risk is higher."""
    salt: int = Field(0, ge=0, lt=1 << 31)
    """For words: it decides their slots, and is drawn from the trained model's hash."""
    spared: tuple[NonNegativeInt, ...] = ()
    """The labels whose answers are flagged and never corrected."""
