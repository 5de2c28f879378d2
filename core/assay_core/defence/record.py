"""The defence's findings in one job, in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from assay_core.defence.harm_test import Verdict
from assay_core.defence.outliers import GRACE, Suspicion


class DefenceRecord:
    """Each suspicion and expulsion, and a note on each for the progress log."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.expulsions: list[dict[str, Any]] = []
        self.suspicions: list[dict[str, Any]] = []
        self._open: dict[int, dict[str, Any]] = {}
        self._notes: list[str] = []

    def suspected(self, participant: int, suspicion: Suspicion) -> None:
        found = {
            "provider": self.names[participant],
            "round": suspicion.since,
            "cause": suspicion.cause,
        }
        self._open[participant] = found | {"outcome": "held out"}
        self.suspicions.append(self._open[participant])
        self._tell(
            f"{self.names[participant]} is left out of training while it is checked, because "
            f"{suspicion.cause}."
        )

    def cleared(self, participant: int, *, different: bool) -> None:
        self._open.pop(participant)["outcome"] = "cleared"
        name = self.names[participant]
        if different:
            self._tell(f"{name}'s data differs from the other providers'. It is kept in the model.")
        else:
            self._tell(f"{name} agrees with the other providers again. It is kept in the model.")

    def set_aside(self, participant: int, back_to: int | None) -> None:
        self._open[participant] |= {"outcome": "set aside", "rolled_back_to": back_to}
        self._tell(
            f"{self.names[participant]} is set aside: the check did not clear it, so this model is "
            "trained without it. It is not expelled.",
            back_to,
        )

    def expelled(
        self, participant: int, suspicion: Suspicion, verdict: Verdict | None, back_to: int | None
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
        self._open.pop(participant)["outcome"] = "expelled"
        self.expulsions.append(
            {
                "provider": self.names[participant],
                "round": suspicion.since + GRACE,
                "evidence": evidence,
                "suspected_in": suspicion.since,
                "forged_rounds": [number for number, _ in suspicion.forgeries],
                "error": round(verdict.error, 4) if verdict else None,
                "threshold": round(verdict.threshold, 4) if verdict else None,
                "rolled_back_to": back_to,
            }
        )
        self._tell(f"{self.names[participant]} is expelled. {evidence}", back_to)

    def named(self, participants: Iterable[int]) -> list[str]:
        return [self.names[participant] for participant in sorted(participants)]

    def new_notes(self) -> tuple[str, ...]:
        notes, self._notes = tuple(self._notes), []
        return notes

    def _tell(self, note: str, back_to: int | None = None) -> None:
        undone = "" if back_to is None else f" Training restarts from the model of round {back_to}."
        self._notes.append(note + undone)
