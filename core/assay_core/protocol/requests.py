"""The REST API's documents: a request, its preview and its result."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from assay_core.base.errors import LimitError
from assay_core.base.frozen import Address, Frozen, Hash
from assay_core.data.manifest import MAX_CLASSES, MAX_COLUMNS, Column, Name
from assay_core.data.warnings import RowWarning
from assay_core.models.task import Options
from assay_core.privacy.accounting import DELTA
from assay_core.workflows.training.feasibility import Forecast

MAX_QUERIES = 100_000
MAX_PROBABILITIES = 5_000_000
"""Queries times labels, in one answer."""
MAX_VALIDATION_ROWS = 20_000
MAX_PURPOSE_BYTES = 200

State = Literal["queued", "running", "done", "failed", "cancelled"]
Mode = Literal["open", "sealed"]
Stage = Literal["retrieval", "cache", "opening", "training", "election", "block"]
LimitName = Literal["budget", "quota", "token", "policy"]
Records = list[dict[str, Any]]


def check_answers(queries: int, labels: int) -> None:
    if queries * labels > MAX_PROBABILITIES:
        raise LimitError(
            "too_many_rows",
            f"With {labels:,} labels a supernode answers {MAX_PROBABILITIES // labels:,} queries, "
            f"not {queries:,}. Download the model and run `assay predict`.",
        )


class Ask(Options):
    """A request. Only `target` is required."""

    target: Name = Field(description="The column to predict.")
    about: str = Field("", max_length=2_000, description="What kind of data is wanted.")
    purpose: str = Field("", description="Why. Owners see it, and it stands on the chain.")
    features: tuple[Name, ...] = Field((), max_length=MAX_COLUMNS)
    exclude: tuple[Name, ...] = Field((), max_length=MAX_COLUMNS)
    labels: tuple[Name, ...] = Field(
        (), max_length=MAX_CLASSES, description="Naming labels makes it a classification."
    )
    queries: Records | None = Field(None, max_length=MAX_QUERIES, description="Rows to answer.")
    query_columns: tuple[Name, ...] = Field(
        (), max_length=MAX_COLUMNS, description="The columns of queries that stay with the client."
    )
    validation: Records | None = Field(
        None, max_length=MAX_VALIDATION_ROWS, description="Labelled rows. The committee sees them."
    )
    max_providers: int | None = Field(None, ge=1)
    pick: Literal["relevance", "random"] = "relevance"
    timeout: int = Field(3_600, ge=5, le=80_000, description="Seconds until the request fails.")
    cached_only: bool = Field(False, description="Fail rather than spend.")
    min_organisations: int | None = Field(
        None, ge=1, description="Fail rather than use the data of fewer organisations."
    )
    skip_absent: bool = Field(
        False, description="Train without providers that are away, and do not wait for them."
    )

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.max_providers and (self.min_organisations or 1) > self.max_providers:
            raise ValueError("min_organisations may not be more than max_providers")
        return self

    @field_validator("labels", mode="before")
    @classmethod
    def _numbers_are_labels(cls, labels: Any) -> Any:
        if isinstance(labels, list | tuple):
            return [str(label) if isinstance(label, int | float) else label for label in labels]
        return labels

    @field_validator("purpose")
    @classmethod
    def _fits_the_chain(cls, purpose: str) -> str:
        if len(purpose.encode()) > MAX_PURPOSE_BYTES:
            raise ValueError(f"it may take at most {MAX_PURPOSE_BYTES} bytes")
        return purpose


class Problem(Frozen):
    code: str
    detail: str


class Candidate(Frozen):
    name: str
    provider: str
    why_not: Problem | None = None


class Allowance(Frozen):
    """What one requester can still spend on one data set."""

    epsilon_available: float = Field(ge=0)
    """The largest ε that the owner would accept for a new job."""
    jobs_left: int = Field(ge=0)
    """How many more jobs at ε = 1 fit, on all of the rows."""
    limited_by: LimitName
    """The tightest limit. `policy` is the owner's highest ε for a job, or its refusal."""


class DatasetAllowance(Allowance):
    """An allowance, with the names of its data set and provider."""

    name: str
    provider: str


class Preview(Frozen):
    """What a request would do. Making one costs nothing."""

    joining: tuple[Candidate, ...]
    passed_over: tuple[Candidate, ...]
    target: str
    features: tuple[str, ...]
    columns: tuple[Column, ...]
    """The target and then the features, with their types and units."""
    unused: dict[str, str]
    """Each column that is no feature, and why."""
    mode: Mode
    cached: bool
    epsilon: float
    """What each joining data set would spend: nothing for a cache hit or a refusal."""
    delta: float = DELTA
    refusal: Problem | None = None
    """Why the request would fail as things stand, before anything is spent."""
    forecast: Forecast | None = None
    """Whether the rows suffice for this ε. Null for a cache hit, and until a job counts them."""
    waiting_for: tuple[str, ...] = ()
    """Whom it would wait for first: owners who approve by hand, and providers that are away."""
    allowances: tuple[DatasetAllowance, ...] = ()
    epsilon_available: float | None = None
    """The largest ε that this requester can ask of all the data sets that have any left."""


class Progress(Frozen):
    time: float
    stage: Stage
    message: str
    round: int = 0
    rounds: int = 0
    suspects: tuple[str, ...] = ()


class ProviderResult(Frozen):
    name: str
    address: Address
    dataset: str
    mae: float | None
    """The election's MAE^u. Members of the committee have one, unless there is only one."""
    rounds: int
    credit: int
    expelled: bool
    set_aside: bool = False
    """Whether the defence left its updates out of the model, without expelling it."""
    organisation: str = ""
    """The provider's, when the job opened."""


class ModelReference(Frozen):
    sha256: Hash


class BlockReference(Frozen):
    number: int
    transaction: str
    opening: str
    """The transaction that opened the block's job."""
    share: str
    """The transaction that wrote this request's share records: the opening, or the cache hit."""


class Result(Frozen):
    id: str
    state: State
    error: Problem | None = None
    waiting_for: tuple[str, ...] = ()
    progress: tuple[Progress, ...] = ()
    job: Hash | None = None
    cached: bool = False
    mode: Mode | None = None
    epsilon: float
    """The model's guarantee. A cache hit spends none of it again."""
    delta: float = DELTA
    epsilon_spent: float | None = None
    """The most that this request cost any one data set. Null until it has ended."""
    providers: tuple[ProviderResult, ...] = ()
    passed_over: tuple[Candidate, ...] = ()
    leader: str | None = None
    target: str
    features: tuple[str, ...] = ()
    unused: dict[str, str] = Field(default_factory=dict)
    quality: dict[str, Any] | None = None
    defence: dict[str, Any] | None = None
    privacy: dict[str, Any] | None = None
    """For sealed mode: what ε assumes, and the ε that holds if all the others collude."""
    model: ModelReference | None = None
    block: BlockReference | None = None
    predictions: list[Any] | None = None
    probabilities: list[dict[str, float] | None] | None = None
    lines: list[int] | None = None
    """Each prediction's place among the queries, counted from 1."""
    warnings: list[RowWarning] | None = None
    """Doubts about the queries, such as missing or far-out inputs."""

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")
