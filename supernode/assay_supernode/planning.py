"""A request's plan: whose owners agree, whether the cache holds the answer, and the job."""

from __future__ import annotations

import asyncio
import secrets
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from assay_core.chain.history import History, JobRecord
from assay_core.data.selection import lacking
from assay_core.data.warnings import listed
from assay_core.errors import InputError, NotFoundError, RefusedError
from assay_core.frozen import NO_HASH, canonical, sha256
from assay_core.privacy.accounting import FREE
from assay_core.protocol.grants import Grant
from assay_core.protocol.job import (
    MAX_PROVIDERS,
    PROGRAM,
    Job,
    Participant,
    can_seal,
    fingerprint,
    readers,
    too_few,
)
from assay_core.protocol.messages import Enquiry, Offer, Refusal
from assay_core.protocol.requests import Ask, Candidate, Preview, Problem
from assay_core.protocol.task import Task
from assay_supernode.candidates import Shaped, shape
from assay_supernode.retrieval.catalogue import Entry
from assay_supernode.services import Services

ANSWER_SECONDS = 30.0
_CONSENT_SECONDS = 300


@dataclass
class Plan:
    ask: Ask
    grant: Grant
    history: History
    task: Task
    validation: bytes
    unused: dict[str, str]
    willing: list[tuple[Entry, Offer]] = field(default_factory=list)
    """Best first, one for each provider. Some may lack the budget for a new job."""
    refused: list[tuple[Entry, Refusal]] = field(default_factory=list)

    @property
    def joining(self) -> list[tuple[Entry, Offer]]:
        """Who would train a new job."""
        able = [pair for pair in self.willing if pair[1].shortfall is None]
        most = min(self.ask.max_providers or MAX_PROVIDERS, MAX_PROVIDERS)
        while any(offer.fewest > len(able[:most]) for _, offer in able):
            able = [pair for pair in able if pair[1].fewest <= len(able[:most])]
        return able[:most]

    @property
    def sealed(self) -> bool:
        return source.terms.sealed if (source := self.source) else self._would_seal

    @property
    def _would_seal(self) -> bool:
        """Sealed mode is picked whenever all the owners allow it."""
        members = [self.history.members[entry.provider] for entry, _ in self.joining]
        return all(offer.sealed for _, offer in self.joining) and can_seal(self.task, members)

    @property
    def salts(self) -> tuple[str, ...]:
        """They cover every willing data set, so a model stays cached when budgets run out."""
        salts = [offer.salt for _, offer in self.willing]
        if (cap := self.ask.max_providers) and cap < len(salts):
            salts.append(sha256(canonical([cap, self.ask.pick])))
        return tuple(sorted(salts))

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.task, self.sealed, self.salts)

    @property
    def source(self) -> JobRecord | None:
        """The cached job that answers this request, unless more providers would train now."""
        joining = self.joining
        # Owners whose budget has run out since may have made the mode another one.
        for sealed in (self._would_seal,) if len(joining) == len(self.willing) else (True, False):
            cached = self.history.cached.get(fingerprint(self.task, sealed, self.salts), NO_HASH)
            seats = job.terms.seats if (job := self.history.jobs.get(cached)) else ()
            content = {
                offer.seat.dataset
                for _, offer in self.willing
                if offer.fewest <= len(seats) and (offer.sealed or not sealed)
            }
            if len(seats) >= max(len(joining), 1) and {seat.dataset for seat in seats} <= content:
                return job
        return None

    @property
    def seated(self) -> list[tuple[Entry, Offer]]:
        """Whose consent the answer needs."""
        if (source := self.source) is None:
            return self.joining
        offers = {offer.seat.dataset: (entry, offer) for entry, offer in self.willing}
        return [offers[seat.dataset] for seat in source.terms.seats]

    @property
    def passed_over(self) -> tuple[Candidate, ...]:
        joining = self.joining
        seated = {offer.seat.dataset for _, offer in self.seated}
        reasons = list(self.refused)
        for entry, offer in self.willing:
            if offer.seat.dataset not in seated:
                reason = Refusal(code="not_picked", message="The job has all of its providers.")
                if offer.fewest > len(joining):
                    reason = Refusal.of(too_few(offer.fewest, len(joining)))
                reasons.append((entry, offer.shortfall or reason))
        return tuple(_candidate(entry, reason) for entry, reason in reasons)

    def refuse(self, refusals: Mapping[str, Refusal]) -> None:
        """Go on without the data sets whose owners made an offer and then did not consent."""
        self.refused += [
            (e, refusals[o.seat.dataset]) for e, o in self.willing if o.seat.dataset in refusals
        ]
        self.willing = [pair for pair in self.willing if pair[1].seat.dataset not in refusals]

    def preview(self) -> Preview:
        return Preview(
            joining=tuple(_candidate(entry) for entry, _ in self.seated),
            passed_over=self.passed_over,
            target=self.task.target.name,
            features=tuple(column.name for column in self.task.features),
            columns=(self.task.target, *self.task.features),
            unused=self.unused,
            mode="sealed" if self.sealed else "open",
            cached=self.source is not None,
            epsilon=0.0 if self.source else self.task.epsilon,
        )

    def job(self, deadline: int) -> Job:
        """A new job, or a cache hit. Raises with the owners' causes if nobody takes part."""
        source, seated = self.source, self.seated
        if not seated:
            raise self._nobody()
        seats = source.terms.seats if source else [offer.seat for _, offer in seated]
        participants = [
            Participant.of(seat, self.history.members[entry.provider])
            for seat, (entry, _) in zip(seats, seated, strict=True)
        ]
        parties = {self.grant.requester, *(p.seat.provider for p in participants)}
        return Job(
            program=PROGRAM,
            nonce=secrets.token_hex(32),
            task=self.task,
            grant=self.grant,
            purpose=self.ask.purpose,
            participants=tuple(participants),
            salts=self.salts,
            readers=readers(self.history.members.values(), parties),
            sealed=self.sealed,
            cost=FREE if source else self.task.cost,
            source=source.terms.job if source else NO_HASH,
            expiry=min(int(time.time()) + _CONSENT_SECONDS, deadline),
            deadline=deadline,
        )

    def _nobody(self) -> RefusedError:
        causes = [(c.provider, c.why_not) for c in self.passed_over if c.why_not]
        codes = {cause.code for _, cause in causes} - {"unfit"}
        return RefusedError(
            codes.pop() if len(codes) == 1 else "no_providers",
            "No provider takes part. "
            + " ".join(f"{provider}: {cause.detail}" for provider, cause in causes[:8]),
        )


async def shape_task(services: Services, ask: Ask) -> Shaped:
    """The task, from public facts. It costs nothing, so a request's faults are found for free."""
    history = await services.history()
    return await asyncio.to_thread(shape, services.catalogue, history, ask)


async def make_plan(services: Services, ask: Ask, grant: Grant, preview: bool = False) -> Plan:
    plan = await _plan(services, ask, grant, preview)
    if plan.source is None and lacking(plan.unused):
        await _check_cache_with_lacking_columns(services, plan)
    return plan


async def _check_cache_with_lacking_columns(services: Services, plan: Plan) -> None:
    """Refuse to spend where the cache would answer if only the queries had more columns."""
    for columns in await asyncio.to_thread(_wider_cached_features, services, plan):
        whole = plan.ask.model_copy(update={"queries": None, "query_columns": columns})
        try:
            other = await _plan(services, whole, plan.grant, preview=True)
        except (InputError, NotFoundError):  # The validation rows may lack these columns too.
            continue
        names = [c.name for c in other.task.features if c.name in lacking(plan.unused)]
        if other.source and names:
            raise InputError(
                "missing_column",
                f"The queries have no column {listed(names)}. With it, the cache answers at no "
                f"cost. Add it, or spend ε = {plan.task.epsilon:g} on a new model without it: "
                f"{' '.join(f'--exclude {shlex.quote(name)}' for name in names)} "
                "(`exclude` in REST and Python). Nothing was spent.",
            )


def _wider_cached_features(services: Services, plan: Plan) -> list[tuple[str, ...]]:
    """The features of cached models that use the plan's own and some that the queries lack."""
    own, found = {column.name for column in plan.task.features}, set()
    widest = own | set(lacking(plan.unused))
    for job in plan.history.cached.values():
        same_cost = plan.history.jobs[job].terms.cost.matches(plan.task.cost)
        if same_cost and (stored := services.store.job(job)):
            task = stored.job.task
            names = tuple(column.name for column in task.features)
            if task.target == plan.task.target and own < set(names) <= widest:
                found.add(names)
    return sorted(found, key=lambda names: (len(names), names))


async def _plan(services: Services, ask: Ask, grant: Grant, preview: bool) -> Plan:
    history, entries, selection, task, validation = await shape_task(services, ask)
    fitting = [entries[dataset] for dataset in selection.fitting]
    owners = [history.members[entry.provider].address for entry in fitting]
    links = await asyncio.gather(*map(services.links.await_return, owners))
    encoders = {link.encoder for link in links if link}
    if (
        len(encoders) == 1
        and ask.model in ("auto", "mlp", "cnn")
        and any(c.type == "text" for c in task.features)
    ):
        task = task.model_copy(update={"encoder": encoders.pop()})
    plan = Plan(ask, grant, history, task, validation, dict(selection.unused))
    enquiries = (
        Enquiry(dataset=dataset, task=task, grant=grant, purpose=ask.purpose, preview=preview)
        for dataset in selection.fitting
    )
    answers = await asyncio.gather(
        *(
            services.links.ask(owner, enquiry, ANSWER_SECONDS)
            for owner, enquiry in zip(owners, enquiries, strict=True)
        )
    )
    for entry, owner, answer in zip(fitting, owners, answers, strict=True):
        if not isinstance(answer, Offer | Refusal) or (
            isinstance(answer, Offer)
            and (answer.seat.provider, answer.seat.dataset) != (owner, entry.listing.dataset)
        ):
            answer = Refusal(code="malformed_message", message="Its answer is no offer for this.")
        if isinstance(answer, Refusal):
            plan.refused.append((entry, answer))
        else:
            _seat(plan, entry, answer)
    for dataset, reason in selection.unfit.items():
        plan.refused.append((entries[dataset], Refusal(code="unfit", message=reason[:2_000])))
    return plan


def _seat(plan: Plan, entry: Entry, offer: Offer) -> None:
    """A provider has one seat, for its best match that can still pay."""
    for place, (other, held) in enumerate(plan.willing):
        if other.provider == entry.provider:
            if held.shortfall and not offer.shortfall:
                plan.willing[place], entry = (entry, offer), other
            one = Refusal(code="not_picked", message="Its provider joins with another data set.")
            plan.refused.append((entry, one))
            return
    plan.willing.append((entry, offer))


def _candidate(entry: Entry, refusal: Refusal | None = None) -> Candidate:
    why_not = refusal and Problem(code=refusal.code, detail=refusal.message)
    return Candidate(name=entry.listing.manifest.name, provider=entry.provider, why_not=why_not)
