"""Carrying a job's transcript on: call the providers, and record what they release."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TypeVar

from assay_core.chain.records import COMMITTEE, Block, quorum
from assay_core.errors import AssayError, ProtocolError, UnavailableError
from assay_core.protocol.calls import Call
from assay_core.protocol.messages import Advance, Answer, Behind, Contribution, Refusal
from assay_core.protocol.replay import Replay
from assay_core.protocol.requests import Stage
from assay_core.protocol.transcript import Entry, Release
from assay_supernode.links import RETURN_SECONDS, expect
from assay_supernode.services import Services
from assay_supernode.ticket import Ticket

LOST_SECONDS = 120.0
"""How long a job waits for a provider that it cannot do without."""
STRAGGLER_SECONDS = 30.0
"""Once a step has its quorum, the rest get this long, or four times what the quorum took."""
_LATE_AGAIN_SECONDS = 1.0

Reply = TypeVar("Reply")


class Rounds:
    def __init__(self, services: Services, ticket: Ticket, replay: Replay) -> None:
        self.replay, self.job = replay, replay.job
        self._services, self._ticket = services, ticket
        self._shown = dict.fromkeys(range(len(self.job.participants)), 0)
        """How many entries each seat is known to have."""
        self._late: set[int] = set()
        """Seats that missed their last step. They are still called, but hardly waited for."""
        self._doubtful: set[int] = set()
        """Seats that missed any step. If they had released it, they will not vote."""

    async def train(self) -> None:
        while call := self.replay.call:
            stage, message = _describe(call)
            for line in (*call.notes, message):
                self._ticket.report(stage, line, call.round, call.rounds, call.suspects)
            entry = await self._collect(call)
            await asyncio.to_thread(self._record, entry)

    async def show(self, seat: int, patience: float, block: Block | None = None) -> Answer:
        """Bring a seat up to date, and return what it answers."""
        provider, entries = self.job.participants[seat].seat.provider, tuple(self.replay.entries)
        began = time.monotonic()
        while True:
            start = self._shown[seat]
            message = Advance(
                id=self.job.id,
                start=start,
                entries=entries[start:],
                job=None if start else self.job,
                validation=b"" if start else self.replay.validation,
                block=block,
            )
            answer = await self._services.links.call(provider, message, patience)
            if isinstance(answer, Behind) and answer.entries < start:
                self._shown[seat] = answer.entries
            elif not isinstance(answer, Refusal):
                self._shown[seat] = len(entries)
                return answer
            elif answer.passing and time.monotonic() - began < patience:
                await asyncio.sleep(0.2)
            else:
                return answer

    async def gather(
        self,
        what: str,
        calls: Mapping[int, Awaitable[Reply]],
        needed: int,
        enough: Callable[[Collection[int]], bool] = lambda _: True,
    ) -> dict[int, Reply]:
        """Wait for all; or for `needed` that are `enough`, and then for the rest a while."""
        tasks = {asyncio.ensure_future(call): seat for seat, call in calls.items()}
        replies: dict[int, Reply] = {}
        faults: dict[int, AssayError] = {}
        began, sufficed = time.monotonic(), None
        try:
            while tasks and len(replies) + len(tasks) >= needed:
                done, _ = await asyncio.wait(tasks, timeout=0.25)
                for task in done:
                    seat = tasks.pop(task)
                    try:
                        replies[seat] = task.result()
                    except AssayError as error:
                        faults[seat] = error
                now = time.monotonic()
                if len(replies) >= needed and (enough(replies) or now - began > LOST_SECONDS):
                    sufficed = sufficed or now
                    limit = max(STRAGGLER_SECONDS, 4 * (sufficed - began))
                    if all(self._given_up(s, now - sufficed, limit) for s in tasks.values()):
                        break
                self._ticket.waiting_for(map(self._state, sorted(tasks.values())))
        finally:
            for task in tasks:
                task.cancel()
        self._ticket.waiting_for(())
        if len(replies) < needed:
            causes = " ".join(
                f"{self.job.participants[seat].name} ({error.code}): {error}"
                for seat, error in sorted(faults.items())[:8]
            )
            passing = time.monotonic() - began < LOST_SECONDS and any(
                error.code == "offline" for error in faults.values()
            )
            raise (UnavailableError if passing else ProtocolError)(
                "no_quorum", f"{needed} of {len(calls)} must answer for {what}. {causes}"
            )
        return replies

    async def _collect(self, call: Call) -> Entry:
        voters = min(len(self.job.participants), COMMITTEE)

        def keeps_the_vote(seats: Collection[int]) -> bool:
            doubtful = self._doubtful | set(call.seats) - set(seats)
            return sum(seat not in doubtful for seat in range(voters)) >= quorum(voters)

        calls = {seat: self._release(seat) for seat in call.seats}
        releases = await self.gather(f"the {call.step.name}", calls, call.quorum, keeps_the_vote)
        self._late = set(call.seats) - set(releases)
        self._doubtful |= self._late
        return Entry(releases=tuple(releases[seat] for seat in sorted(releases)))

    async def _release(self, seat: int) -> Release:
        release = expect(Contribution, await self.show(seat, LOST_SECONDS)).release
        if release.seat != seat:
            raise ProtocolError("uncalled_release", "It answered for another seat.")
        self.replay.check(release)
        return release

    def _record(self, entry: Entry) -> None:
        """On disk before anyone is shown it, so that a restart cannot fork the transcript."""
        self._services.store.add_entry(self.job.id, len(self.replay.entries), entry)
        self.replay.append(entry)

    def _given_up(self, seat: int, waited: float, limit: float) -> bool:
        away = self._services.links.away_for(self.job.participants[seat].seat.provider)
        return away > RETURN_SECONDS or waited > (
            _LATE_AGAIN_SECONDS if seat in self._late else limit
        )

    def _state(self, seat: int) -> str:
        participant = self.job.participants[seat]
        online = self._services.links.online(participant.seat.provider)
        return f"{participant.name} ({'working' if online else 'offline'})"


def _describe(call: Call) -> tuple[Stage, str]:
    if call.step.name.startswith("election"):
        return "election", "The committee scores each member's model"
    if call.round and call.step.part == "training":
        return "training", f"Round {call.round} of {call.rounds}"
    if call.round:
        return "training", "Measuring the model on held-out rows"
    return "training", "Releasing noisy statistics to choose the features"
