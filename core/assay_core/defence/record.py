"""What the defence did in a job. It stands in the model file, so the block's hash covers it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from assay_core.defence.harm_test import Verdict
from assay_core.defence.outliers import GRACE, Suspicion
from assay_core.workflows.state import Turns


class Record:
    """It also tells whoever watches, through the next call's notes."""

    def __init__(self, turns: Turns, names: Sequence[str]) -> None:
        self._turns, self._names = turns, names
        self._expelled: list[dict[str, Any]] = []
        self._suspicions: list[dict[str, Any]] = []
        self._open: dict[int, dict[str, Any]] = {}
        self._statistics: list[dict[str, Any]] = []
        self._dropped: Counter[int] = Counter()

    def suspected(self, seat: int, suspicion: Suspicion) -> None:
        found = {"provider": self._names[seat], "round": suspicion.since, "cause": suspicion.cause}
        self._open[seat] = found | {"outcome": "held out"}
        self._suspicions.append(self._open[seat])
        self._tell(
            f"{self._names[seat]} is left out of training while it is checked, because "
            f"{suspicion.cause}."
        )

    def cleared(self, seat: int, *, different: bool) -> None:
        self._open.pop(seat)["outcome"] = "cleared"
        name = self._names[seat]
        if different:
            self._tell(f"{name}'s data differs from the other providers'. It is kept in the model.")
        else:
            self._tell(f"{name} agrees with the other providers again. It is kept in the model.")

    def set_aside(self, seat: int, back_to: int | None) -> None:
        self._open[seat] |= {"outcome": "set aside", "rolled_back_to": back_to}
        self._tell(
            f"{self._names[seat]} is set aside: the check did not clear it, so this model is "
            "trained without it. It is not expelled.",
            back_to,
        )

    def expelled(
        self, seat: int, suspicion: Suspicion, verdict: Verdict | None, back_to: int | None
    ) -> None:
        evidence = f"In round {suspicion.since} {suspicion.cause}. "
        if suspicion.offences:
            evidence += f"It was still suspect in {suspicion.offences} of the next {GRACE} rounds. "
        if verdict:
            evidence += (
                f"A model trained on its updates alone has an error of {verdict.error:.3f} on the "
                f"other providers' data, on a scale from 0 to 1. Theirs have at most "
                f"{verdict.peers:.3f}."
            )
        else:
            number, fault = suspicion.forgeries[-1]
            evidence += (
                f"{len(suspicion.forgeries)} of its updates cannot have come from real data. "
                f"That of round {number} {fault}."
            )
        self._open.pop(seat)["outcome"] = "expelled"
        self._expelled.append(
            {
                "provider": self._names[seat],
                "round": self._turns.round,
                "evidence": evidence,
                "suspected_in": suspicion.since,
                "forged_rounds": [number for number, _ in suspicion.forgeries],
                "error": round(verdict.error, 4) if verdict else None,
                "threshold": round(verdict.threshold, 4) if verdict else None,
                "rolled_back_to": back_to,
            }
        )
        self._tell(f"{self._names[seat]} is expelled. {evidence}", back_to)

    def left_out(self, step: str, seats: Collection[int]) -> None:
        if seats:
            self._statistics.append({"step": step, "providers": self._named(seats)})

    def dropped(self, seats: Iterable[int]) -> None:
        self._dropped.update(seats)

    def rounds_used(self, seat: int) -> int:
        """The rounds in which a seat's update went into the model."""
        return self._turns.contributed[seat] - self._dropped[seat]

    def is_set_aside(self, seat: int) -> bool:
        """Whether a seat that is not expelled is still a suspect, or had every update dropped."""
        unused = self._dropped[seat] > 0 and not self.rounds_used(seat)
        return seat in self._turns.active and (seat in self._open or unused)

    def report(self, capped: Collection[int], idle: Collection[int]) -> dict[str, Any]:
        task = self._turns.task
        return {
            "method": task.defence,
            "aggregator": task.aggregator,
            "expelled": self._expelled,
            "set_aside": self._named(filter(self.is_set_aside, self._turns.seats)),
            "suspicions": self._suspicions,
            "dropped_updates": {self._names[s]: n for s, n in sorted(self._dropped.items())},
            "left_out_of_statistics": self._statistics,
            "rows_capped": self._named(capped),
            "free_riders": self._named(idle),
        }

    def _named(self, seats: Iterable[int]) -> list[str]:
        return [self._names[seat] for seat in sorted(seats)]

    def _tell(self, note: str, back_to: int | None = None) -> None:
        undone = "" if back_to is None else f" Training restarts from the model of round {back_to}."
        self._turns.notes.append(note + undone)
        self._turns.suspects = tuple(self._named(self._open))
