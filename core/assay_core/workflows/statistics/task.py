"""A request for statistics, and its task."""

from __future__ import annotations

from typing import Literal

from pydantic import ConfigDict, Field

from assay_core.data.manifest import Column, Name
from assay_core.privacy.task import BaseTask
from assay_core.workflows.question import Question, Wanted


class StatisticsQuestion(Question):
    """A request for the statistics of a column."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    workflow: Literal["statistics"]
    target: Name = Field(alias="column", description="A number or a category.")
    by: Name | None = Field(None, description="A category. Each of its groups is described too.")
    epsilon: float = Field(0.3, ge=0.01, le=64)

    def wanted(self) -> Wanted:
        return Wanted(features=(self.by,) if self.by else ())


class StatisticsTask(BaseTask):
    """The target is the column that is described. The one feature, if any, gives the groups."""

    workflow: Literal["statistics"]
    mechanism: Literal["gaussian"] = "gaussian"
    target: Column
    features: tuple[Column, ...] = Field((), max_length=1)
    validation: None = None

    @property
    def by(self) -> Column | None:
        return self.features[0] if self.features else None
