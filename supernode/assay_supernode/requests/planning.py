"""Making a request's plan: shape the task, and ask each owner for an offer. It is free."""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import Mapping

from assay_core.base.errors import InputError, NotFoundError
from assay_core.data.warnings import lacking, listed
from assay_core.protocol.grants import Grant
from assay_core.protocol.messages import Offer, Refusal
from assay_core.protocol.requests import (
    Ask,
    Preview,
)
from assay_supernode.requests import absence
from assay_supernode.requests.candidates import Shaped, shape
from assay_supernode.requests.plan import Plan
from assay_supernode.retrieval.catalogue import Entry
from assay_supernode.services import Services

ANSWER_SECONDS = 30.0


async def shape_task(services: Services, ask: Ask) -> Shaped:
    """The task, from public facts. It costs nothing, so a request's faults are found for free."""
    history = await services.history()
    return await asyncio.to_thread(shape, services.catalogue, history, ask)


async def make_preview(services: Services, ask: Ask, grant: Grant) -> Preview:
    plan = await make_plan(services, ask, grant, {})
    fitting = [entry for entry, _ in plan.willing]
    fitting += [entry for entry, why in plan.refused if why.code not in ("unfit", "not_picked")]
    allowances = await services.allowances.read(
        plan.history, grant, [entry.listing.dataset for entry in fitting], plan.task.cost.delta
    )
    return plan.preview(absence.expected(services, plan), allowances)


async def make_plan(
    services: Services, ask: Ask, grant: Grant, barred: Mapping[str, Refusal]
) -> Plan:
    """With the providers that are linked now. The `barred` data sets are left out."""
    plan = await _plan(services, ask, grant, barred)
    if plan.source is None and lacking(plan.unused):
        await _check_cache_with_lacking_columns(services, plan)
    return plan


async def _check_cache_with_lacking_columns(services: Services, plan: Plan) -> None:
    """Refuse to spend where the cache would answer if only the queries had more columns."""
    for columns in await asyncio.to_thread(_wider_cached_features, services, plan):
        whole = plan.ask.model_copy(update={"queries": None, "query_columns": columns})
        try:
            other = await _plan(services, whole, plan.grant, {})
        except (InputError, NotFoundError):  # The validation rows may lack these columns too.
            continue
        names = [c.name for c in other.task.features if c.name in lacking(plan.unused)]
        if (other.source or other.cached_with_absent) and names:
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


async def _plan(services: Services, ask: Ask, grant: Grant, barred: Mapping[str, Refusal]) -> Plan:
    history, entries, selection, task, validation = await shape_task(services, ask)
    fitting = [entries[dataset] for dataset in selection.fitting]
    owners = [history.members[entry.provider].address for entry in fitting]
    links = await asyncio.gather(*(services.links.await_return(owner, 0) for owner in owners))
    encoders = {link.encoder for link in links if link}
    if (
        len(encoders) == 1
        and ask.model in ("auto", "mlp", "cnn")
        and any(c.type == "text" for c in task.features)
    ):
        task = task.model_copy(update={"encoder": encoders.pop()})
    plan = Plan(ask, grant, history, task, validation, dict(selection.unused))
    answers = await asyncio.gather(
        *(
            services.links.ask(owner, plan.enquiry(dataset), ANSWER_SECONDS, patience=0)
            for owner, dataset in zip(owners, selection.fitting, strict=True)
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
    plan.refuse(barred)
    if plan.absent and not plan.source:
        plan.cached_with_absent = await asyncio.to_thread(
            absence.cached_with_absent, services, plan
        )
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
