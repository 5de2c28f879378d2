"""Where a job stands, whatever its workflow: what it has spent, and who is still in it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from assay_core.aggregation import aggregates
from assay_core.aggregation.calls import Call, Calling, Phase, Result
from assay_core.aggregation.masked import Seal
from assay_core.aggregation.plain import Released
from assay_core.base.errors import ProtocolError
from assay_core.chain.records import COMMITTEE, quorum
from assay_core.data.manifest import Column
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.cuts import Cut
from assay_core.privacy.row_counts import RowCount, RowCountStep
from assay_core.privacy.steps import Audience, Encodes, Exchange, Mechanism, Part, Step, Sum

_ROUGH = 0.2
"""A count is rough if its noise is above this share of it."""
_RECOUNT_SHARE = 0.04
_UNSEEN = Call(Sum("committee's own step", lambda _: [], 0, 1.0, FREE), (), 0, withheld=True)
"""Outside the committee, it stands for each call that delegated work makes."""


class JobState:
    """Turns a workflow's steps into calls, and keeps them within the job's cost."""

    def __init__(
        self,
        cost: Cost,
        mechanism: Mechanism,
        names: Sequence[str],
        organisations: Sequence[str] = (),
        row_counts: Sequence[RowCount | None] = (),
        affiliations: Sequence[str] = (),
        outside: bool = False,
    ) -> None:
        """Each sequence has an entry a participant. Only a sealed job gives `organisations`.

        `outside` is for a provider that is not on the committee, and so gets only aggregates.
        """
        self.cost, self.mechanism = cost, mechanism
        self.names, self.organisations = tuple(names), tuple(organisations)
        self.affiliations = tuple(affiliations or organisations or names)
        """Each participant's organisation, in open mode too."""
        self.participants = self.active = tuple(range(len(names)))
        """The active ones are those that are not expelled."""
        self.suspects: tuple[int, ...] = ()
        self.held_out: float | None = None
        """The share of the sample that is held out. Until it is chosen, steps read all rows."""
        self.sampled = 1.0
        """The share of the rows that steps read from then on."""
        self.cut: Cut | None = None
        """For a series, how its rows become examples. Until it is chosen, steps read plain rows."""
        self._encodes: Encodes | None = None
        self.phase: Phase = "statistics"
        self.round = self.rounds = 0
        self.notes: list[str] = []
        """Sentences for whoever watches. They go out with the next call."""
        self.results: deque[bytes] = deque()
        """Of delegated work: a member of the committee adds them, and an outsider takes them."""
        self._outside, self._delegating, self._withheld_size = outside, False, 0
        self._remembered = dict(enumerate(row_counts))
        self._spent: dict[Part, Cost] = {"all": FREE, "training": FREE, "held_out": FREE}

    @property
    def committee(self) -> tuple[int, ...]:
        return tuple(participant for participant in self.active if participant < COMMITTEE)

    @property
    def left(self) -> Cost:
        return self.cost - self._spent["all"] - self._spent["training"]

    @property
    def held_out_room(self) -> Cost:
        """Held-out rows take no part in training, so they can spend as much again at no cost."""
        return (self._spent["training"] - self._spent["held_out"]).share(1.0)

    def call(
        self, step: Step, seal: Seal | None = None, withheld: bool = False
    ) -> Calling[Released]:
        """Call the step's audience. A sealed step calls its roster, and needs a quorum of all.

        Releases that are `withheld` stay within the committee, so only delegated work may read
        their values. Otherwise every provider is sent all of them.
        """
        self._encodes = step.encodes or self._encodes
        step = replace(step, cut=step.cut or self.cut, encodes=self._encodes)
        if self.held_out is None:
            step = replace(step, part="all")
        else:
            held_out, sampled = self.held_out * self.sampled, step.sampled * self.sampled
            step = replace(step, held_out=held_out, sampled=sampled)
        self._spent[step.part] += step.cost + (step.deposit if self.round == 1 else FREE)
        higher = self._spent["training"] | self._spent["held_out"]
        if not (self._spent["all"] + higher).within(self.cost):
            raise ProtocolError("over_cost", "Repeated steps have used up the job's ε.")
        called = seal.roster if seal else self._audience(step)
        needed = quorum(len(self.participants if seal else called))
        needed = len(called) if isinstance(step, Exchange) else needed
        notes, self.notes = tuple(self.notes), []
        suspects = tuple(self.names[participant] for participant in self.suspects)
        phase = "quality" if step.part == "held_out" else self.phase
        if withheld and not self._delegating:
            self._withheld_size = getattr(step, "size", 0)
        call = Call(step, called, needed, self.round, self.rounds, seal, notes, suspects, phase)
        return (yield replace(call, withheld=withheld or self._delegating))

    def delegated(self, kind: Any, work: Calling[Result]) -> Calling[Result]:
        """Have the committee run `work`, and give its result, of the type `kind`, to everyone.

        The others never start `work`, so whatever else it changes must not shape their steps. Its
        own steps call only the committee. Where all are on the committee, it simply runs.
        """
        if self._delegating or len(self.names) <= COMMITTEE:
            return (yield from work)
        with_spending = tuple[kind, dict[Part, Cost]]
        if self._outside:
            while not self.results:
                yield _UNSEEN
            content = self.results.popleft()
        else:
            self._delegating = True
            content = aggregates.encode(with_spending, ((yield from work), self._spent))
            self._delegating = False
            self.results.append(content)
        result: Result
        result, spent = aggregates.decode(with_spending, content, self._withheld_size)
        self._spent = {part: own | spent.get(part, FREE) for part, own in self._spent.items()}
        return result

    def computed(self, kind: Any, compute: Callable[[], Result]) -> Calling[Result]:
        """As `delegated`, for work that makes no call."""

        def work() -> Calling[Result]:
            yield from ()
            return compute()

        return self.delegated(kind, work())

    def side_by_side(self, programs: Sequence[Calling[Result]]) -> Calling[list[Result]]:
        """Run programs that each call another participant alone. The costliest of them counts."""
        start, highest, results = self._spent, self._spent, []
        for program in programs:
            self._spent = dict(start)
            results.append((yield from program))
            highest = {part: cost | self._spent[part] for part, cost in highest.items()}
        self._spent = highest
        return results

    def count_rows(self, target: Column | None) -> Calling[dict[int, RowCount]]:
        """Each participant's rows with a target. Remembered counts are used if they will do."""
        remembered = [self._remembered.get(participant) for participant in self.participants]
        counts = {participant: count for participant, count in enumerate(remembered) if count}
        step = RowCountStep.of(target, self.cost)
        if step.is_needed(remembered, self.mechanism):
            counts = yield from self._counted(step, counts)
        return dict(sorted(counts.items()))

    def count_again(
        self, target: Column | None, counts: dict[int, RowCount]
    ) -> Calling[dict[int, RowCount]]:
        """Better counts, if these are rough. Few units, such as machines, make them so."""
        if median(count.rows / count.noise for count in counts.values()) * _ROUGH >= 1:
            return counts
        step = replace(RowCountStep.of(target, self.cost), cost=self.cost.share(_RECOUNT_SHARE))
        return dict(sorted((yield from self._counted(step, counts)).items()))

    def _counted(
        self, step: RowCountStep, counts: dict[int, RowCount]
    ) -> Calling[dict[int, RowCount]]:
        released = yield from self.call(step)
        return counts | {
            at: step.count_of(int(value), self.mechanism).combined(counts.get(at))
            for at, (value,) in released.values.items()
        }

    def _audience(self, step: Step) -> tuple[int, ...]:
        if self._delegating:
            named = step.audience if isinstance(step.audience, tuple) else ()
            return tuple(at for at in named if at < COMMITTEE) or self.committee
        if isinstance(step.audience, tuple):
            return step.audience
        return self.committee if step.audience is Audience.COMMITTEE else self.active


def answered(
    asking: Generator[Any, Any, Result], answer: Callable[[Any], Calling[Any]]
) -> Calling[Result]:
    """Run code that yields steps. `answer(step)` makes the calls, and returns what it is sent."""
    try:
        step = next(asking)
        while True:
            step = asking.send((yield from answer(step)))
    except StopIteration as stop:
        result: Result = stop.value
        return result
