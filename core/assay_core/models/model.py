"""A trained model: its file, its outputs and its errors."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from assay_core.base.disk import write_atomically
from assay_core.base.errors import InputError
from assay_core.base.exact import Floats
from assay_core.base.threads import in_threads
from assay_core.data.manifest import Column, Rows
from assay_core.features.arrays import Tensors
from assay_core.features.windows import History
from assay_core.models import conventions, model_file
from assay_core.models.anomalies import ANOMALIES
from assay_core.models.certificates import Certificates, certify, with_certificates
from assay_core.models.gradients import softmax
from assay_core.models.header import Header
from assay_core.models.majority.checking import checked_scores, flags_of
from assay_core.privacy.steps import Examples

if TYPE_CHECKING:
    from assay_core.models.prediction import Prediction

_CHUNK = 2_048
"""Rows whose features are held at once in `predict`. They fit the processor's cache."""
_CHUNK_OF_TABLE = 16_384
"""The same for a table with curves and few labels, whose features are never held."""
_FEW_LABELS = 32
_ROWS_FOR_THREADS = 50_000
_ERROR_SPREADS = 2.0


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model, as its file holds it."""

    header: Header
    tensors: Tensors = field(repr=False)
    """Those that the family's `shapes` names. A linear head has `weights` and `bias`."""

    @property
    def target(self) -> Column:
        return self.header.target.column

    @property
    def features(self) -> tuple[Column, ...]:
        return self.header.encoding.features

    @property
    def inputs(self) -> tuple[Column, ...]:
        """The columns of a file that it reads. For a series, the features are made from them."""
        return self.header.inputs

    @property
    def columns(self) -> tuple[Column, ...]:
        """The target, and then the other columns that a file with labelled rows holds."""
        return self.target, *(column for column in self.inputs if column.name != self.target.name)

    @property
    def labels(self) -> tuple[str, ...]:
        """Empty for a regression."""
        return self.target.categories

    @property
    def about(self) -> dict[str, Any]:
        """What the job says about the model, such as its quality report."""
        return deepcopy(self.header.about)

    def described(self, about: dict[str, Any]) -> Model:
        return replace(self, header=self.header.model_copy(update={"about": about}))

    def at_plant(self, plant: str) -> Model:
        """The model for one plant that trained it: with its offset, or its operating points."""
        if self.header.head == ANOMALIES.head:
            from assay_core.models.anomalies.own_point import header_at_plant

            return replace(self, header=header_at_plant(self.header, self.tensors, plant))
        offsets, target = self.header.about.get("plant_offsets"), self.header.target
        if not (isinstance(offsets, dict) and offsets and target.scale):
            raise InputError(
                "unknown_plant",
                "This model holds no offsets of plants. A job measures them for a number, where "
                "two or more plants have enough rows. Leave out the plant, or use `assay adapt`.",
            )
        if not isinstance(offset := offsets.get(plant), float | int):
            raise InputError(
                "unknown_plant",
                f"This model holds no offset for {plant!r}, only for {', '.join(offsets)}. For any "
                "other plant, leave out the name, or use `assay adapt`.",
            )
        scale = target.scale.model_copy(update={"centre": target.scale.centre + offset})
        moved = target.model_copy(update={"scale": scale})
        return replace(self, header=self.header.model_copy(update={"target": moved}))

    def reading(self, history: History) -> Model:
        """The same model, for the examples that `history` makes."""
        return replace(self, header=self.header.model_copy(update={"history": history}))

    @property
    def baseline(self) -> Floats:
        """What `outputs` would give for every row if the features said nothing."""
        target = self.header.target
        return np.array(target.scale.centre if target.scale else target.shares)

    @property
    def error_scale(self) -> float:
        """The absolute error, in real units, that counts as an error of 1."""
        scale = self.header.target.scale
        return _ERROR_SPREADS * scale.spread if scale else 1.0

    def outputs(self, examples: Examples) -> Floats:
        """(rows,) in real units and within the declared range, or (rows, labels) probabilities."""
        scores = checked_scores(self.header, self.tensors, examples).astype(np.float64)
        if scale := self.header.target.scale:
            values = np.asarray(scale.centre + scale.spread * scores[:, 0])
            return values.clip(*self.target.range) if self.target.range else values
        return softmax(scores)

    def errors(self, examples: Examples) -> Floats:
        """Each row's error in [0, 1], or NaN without a label. An unknown label counts as 1."""
        outputs = self.outputs(examples)
        if not self.labels:
            misses = np.abs(outputs - examples.rows[self.target.name])
            errors: Floats = np.minimum(misses / self.error_scale, 1)
            return errors
        truth = self.header.target.truth(examples)
        hits = outputs[np.arange(len(truth)), np.maximum(truth, 0)]
        return np.where(truth == -1, np.nan, 1 - hits * (truth >= 0))

    def predict(
        self, source: Any, threshold: float | None = None, label: str | None = None
    ) -> Prediction:
        """Predict for a file, a data frame or a list of records.

        With a `threshold`, the answer is `label` wherever its probability is at least that.
        """
        from assay_core.models.prediction import answers_of

        return answers_of(self, source).at_threshold(threshold, label).prediction()

    def predict_proba(self, source: Any) -> Floats:
        """(rows, labels), in the order of `classes_`. A row without an answer is NaN."""
        if not self.labels:
            raise InputError("not_a_classifier", "Only a model of classes has probabilities.")
        return conventions.probability_table(self.labels, self.predict(source).probabilities or [])

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels as scikit-learn wants them: sorted, and numbers where they all are."""
        if not self.labels:
            raise AttributeError("Only a model of classes has classes_.")
        return np.sort(conventions.typed(self.labels))

    def score(self, source: Any, truth: Any, sample_weight: Any = None) -> float:
        """R² for a number, and otherwise the accuracy, as in scikit-learn."""
        return conventions.score(truth, np.asarray(self.predict(source)), sample_weight)

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        """Scikit-learn inspects only what has this method."""
        raise InputError("already_fitted", "A job trained this model. Use `adapt` for your rows.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        return conventions.tags(classes=bool(self.labels))

    def _repr_html_(self) -> str:
        """For notebooks. The explanation is built on this class, so it is loaded by name."""
        return str(import_module("assay_core.models.explanation.notebook").model_html(self))

    def outputs_in_parts(self, rows: Rows) -> Iterator[Floats]:
        """`outputs` for a few thousand rows at a time, so that memory stays bounded."""
        return map(self.outputs, self._parts(rows))

    def certified_outputs(self, rows: Rows) -> tuple[Floats, Certificates | None]:
        """All of `outputs_in_parts`, and for a vote their certificates."""
        return self.flagged_outputs(rows)[:2]

    def flagged_outputs(self, rows: Rows) -> tuple[Floats, Certificates | None, Any]:
        """`certified_outputs`, and each row's flag if the model checks for backdoors."""

        def answered(examples: Examples) -> tuple[Floats, dict[str, Any], Any]:
            outputs = self.outputs(examples)
            return outputs, certify(self.header, self.tensors, examples), flags_of(examples)

        is_large = self._reads_only_a_table and len(Examples(rows)) >= _ROWS_FOR_THREADS
        parts = list((in_threads if is_large else map)(answered, self._parts(rows)))
        flags = [own for _, _, own in parts if own is not None]
        found = with_certificates(self.header, (part[:2] for part in parts))
        return *found, np.concatenate(flags) if flags else None

    def to_bytes(self) -> bytes:
        return model_file.write(self.header, self.tensors)

    @classmethod
    def from_bytes(cls, content: bytes) -> Model:
        return cls(*model_file.read(content))

    @classmethod
    def load(cls, path: str | Path) -> Model:
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(model_file.LARGEST + 1))
        except OSError as error:
            message = f"Cannot read the model {path}: {error.strerror}."
            raise InputError("model_unreadable", message) from error

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.to_bytes())

    @property
    def _reads_only_a_table(self) -> bool:
        return not (self.header.encoding.of("text") or self.header.encoding.of("array"))

    def _parts(self, rows: Rows) -> Iterator[Examples]:
        examples, curves = Examples(rows), self.header.recipe.fourier
        folded = curves and self._reads_only_a_table and len(self.labels) <= _FEW_LABELS
        size = _CHUNK_OF_TABLE if folded else _CHUNK
        for start in range(0, len(examples), size):
            yield examples.among(slice(start, start + size))
