"""The owner's policy. What it does not allow is refused."""

from __future__ import annotations

import json
import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from assay_core.disk import write_atomically
from assay_core.errors import (
    InputError,
    NotFoundError,
    RefusedError,
    UnavailableError,
    describe,
)
from assay_core.frozen import Frozen, canonical, sha256

ANY = "*"
POLICY_FILE = "policy.toml"

_TEMPLATE = """\
# Who may learn what from this provider's data sets. What is not allowed here is refused, cache
# hits included. The provider reads this file again for every request.
format = 1

# Requesters, by the names that they were admitted under. "*" allows every admitted requester.
requesters = {requesters}

# Purposes, as a request must state them. Letter case does not matter. "*" allows any, or none.
purposes = {purposes}

# The columns that may be predicted. "*" allows every column that is not private.
targets = {targets}

# The highest epsilon of one job.
max_epsilon = {max_epsilon}

# The most epsilon that one requester may ever spend on one data set.
requester_quota = {requester_quota}

# The fewest providers in a job, this one included.
min_providers = {min_providers}

# If true, each request waits for `assay node approve`.
approve_by_hand = {approve_by_hand}

# "nobody": this provider adds all of its own noise, and its epsilon holds whatever others do.
# "majority": it also accepts sealed mode, whose epsilon assumes that most organisations are honest.
trust = {trust}
"""


class Policy(Frozen):
    format: Literal[1] = 1
    requesters: tuple[str, ...] = ()
    purposes: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    max_epsilon: float = Field(1.0, gt=0)
    requester_quota: float = Field(4.0, gt=0, le=10_000)
    min_providers: int = Field(1, ge=1)
    approve_by_hand: bool = False
    trust: Literal["nobody", "majority"] = "nobody"

    @classmethod
    def load(cls, path: Path) -> Policy:
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except FileNotFoundError:
            return cls()
        except ValueError as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise InputError("bad_policy", f"{path.name} is not valid: {cause}.") from None

    def save(self, path: Path) -> None:
        values = {name: json.dumps(value, ensure_ascii=False) for name, value in self}
        write_atomically(path, _TEMPLATE.format(**values).encode())

    @property
    def closed(self) -> bool:
        """Whether it refuses every request, as a new policy does."""
        return not (self.requesters and self.purposes and self.targets)

    def check(self, requester: str, purpose: str, target: str, epsilon: float) -> None:
        if not {ANY, requester} & set(self.requesters):
            raise RefusedError("requester_refused", f"The owner does not answer {requester}.")
        if not _allows(self.purposes, purpose):
            raise RefusedError(
                "purpose_refused", f"The owner does not allow the purpose {purpose!r}."
            )
        if not _allows(self.targets, target):
            raise RefusedError("target_refused", f"The owner does not allow the target {target!r}.")
        if epsilon > self.max_epsilon:
            raise RefusedError(
                "epsilon_refused",
                f"The owner allows ε = {self.max_epsilon:g} a job, and {epsilon:g} was asked for.",
            )


def _allows(allowed: tuple[str, ...], text: str) -> bool:
    return ANY in allowed or text.strip().casefold() in {a.strip().casefold() for a in allowed}


class Approvals:
    """Requests that wait for the owner: a small file each, whose ending is its state."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def require(self, request: dict[str, object], *, file: bool = False, use: bool = False) -> None:
        """Pass if the owner approved. Otherwise `file` the request. An approval is `use`d once."""
        path = self._folder / sha256(canonical(request))[:16]
        if path.with_suffix(".approved").exists():
            if use:
                path.with_suffix(".approved").unlink()
            return
        if path.with_suffix(".denied").exists():
            raise RefusedError("approval_denied", "The owner has denied this request.")
        if file and not path.with_suffix(".waiting").exists():
            write_atomically(path.with_suffix(".waiting"), canonical(request))
        raise UnavailableError("awaiting_approval", "The owner approves each request by hand.")

    def all(self) -> list[dict[str, object]]:
        """Those that wait, those denied, and those approved and not yet used."""
        return [
            {"id": path.stem, "state": path.suffix[1:], **json.loads(path.read_bytes())}
            for path in sorted(self._folder.glob("[0-9a-f]*.*"))
        ]

    def decide(self, name: str, approve: bool) -> None:
        """An owner may also change its mind."""
        for path in self._folder.glob("[0-9a-f]*.*"):
            if path.stem == name:
                path.rename(path.with_suffix(".approved" if approve else ".denied"))
                return
        raise NotFoundError(
            "unknown_approval", f"No request has the id {name!r}. `assay node requests` lists them."
        )
