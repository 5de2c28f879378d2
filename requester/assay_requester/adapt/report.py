"""What adapting reports. It is also stored in the model, as `about["adaptation"]`."""

from __future__ import annotations

from typing import Literal

from assay_core.base.frozen import Frozen, Hash
from assay_core.models.adapted import NOTICE

Measure = Literal["mae", "accuracy", "auc"]


class Figure(Frozen):
    """A cross-validated figure and its 95% interval. What could not be measured is None."""

    value: float | None
    interval: tuple[float | None, float | None] | None

    def flattered(self, lower_is_better: bool) -> Figure:
        """All that holds if this figure may be too good: the interval's better end, as a bound."""
        low, high = self.interval or (None, None)
        return Figure(value=None, interval=(low, None) if lower_is_better else (None, high))


class Report(Frozen):
    """How a plant does alone, with the shared model, and with both."""

    target: str
    unit: str | None
    measure: Measure
    alone: Figure
    shared: Figure
    adapted: Figure
    gain: Figure
    """How much better `adapted` is than `alone`, in the measure's units."""
    rows: int
    scored_rows: int
    seen_rows: int
    """The rows that the shared model may have been trained on."""
    folds: str
    own_columns: tuple[str, ...]
    own_labels: tuple[str, ...]
    """Those that only the plant's rows hold."""
    shared_labels: tuple[str, ...]
    """Those that only the shared model knows."""
    residual_quantiles: dict[str, float] | None
    """For a number: of the truth minus the adapted model's cross-validated prediction."""
    shared_sha256: Hash
    notes: tuple[str, ...] = ()
    notice: str = NOTICE

    @property
    def verdict(self) -> str:
        low, high = self.gain.interval or (None, None)
        if low is not None and low > 0:
            return "Joining helped: the adapted model beats the best that we could fit alone."
        if high is not None and high < 0:
            return "Joining did not help: on these rows, the model fitted alone did better."
        return "These rows cannot tell whether the adapted model beats the one fitted alone."
