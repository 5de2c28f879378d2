"""How much one requester may still spend on a data set: the budget, its quota and its token."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from assay_core.base.errors import RefusedError
from assay_core.privacy.accounting import (
    FREE,
    Cost,
    cost_of,
    epsilon_of,
    jobs_left,
    largest_epsilon,
)
from assay_core.protocol.grants import Grant
from assay_core.protocol.requests import Allowance, LimitName
from assay_node.consent.policy import Policy
from assay_node.datasets.catalogue import Dataset
from assay_node.privacy.ledger import Ledger

_REFUSALS = {
    "budget": ("budget_exhausted", "The budget of {name} has no room for this job."),
    "quota": ("quota_exhausted", "{requester} would pass its quota of ε = {quota:g} on {name}."),
    "token": ("token_limit", "The token would pass its limit of ε = {token:g}."),
}


@dataclass(frozen=True)
class Limits:
    """The limits on one requester's jobs on one data set."""

    ledger: Ledger
    dataset: Dataset
    chain_spent: Sequence[Cost]
    """For each batch that the chain knows of."""
    policy: Policy
    requester: str
    grant: Grant

    def check(self, batches: range, cost: Cost) -> None:
        """Refuse a job that does not fit, and say what would."""
        name, quota = self.dataset.manifest.name, self.policy.requester_quota
        passed = [limit for limit, left in self._left(batches).items() if not cost.within(left)]
        if passed:
            code, cause = _REFUSALS[passed[0]]
            most, token = self._largest(batches, cost.delta)[0], epsilon_of(self.grant.limit)
            advice = f"The largest ε that fits is {most:g}." if most else "No further job fits."
            cause = cause.format(name=name, requester=self.requester, quota=quota, token=token)
            raise RefusedError(code, f"{cause} {advice}")

    def allowance(self, remainder: int) -> Allowance:
        """`remainder` is the δ that a job sets aside, which depends on its kind of model."""
        version = len(self.chain_spent)
        # A job that older batches cannot pay for uses the newer ones, so the newest decides.
        epsilon, limited_by = self._largest(range(version - 1, version), remainder)
        jobs = min(jobs_left(FREE, left) for left in self._left(range(version)).values())
        return Allowance(
            epsilon_available=epsilon,
            jobs_left=jobs if self.policy.max_epsilon >= 1 else 0,
            limited_by=limited_by,
        )

    def _largest(self, batches: range, remainder: int) -> tuple[float, LimitName]:
        largest = {
            name: largest_epsilon(left, remainder) for name, left in self._left(batches).items()
        }
        largest["policy"] = self.policy.max_epsilon
        tightest = min(largest, key=largest.__getitem__)
        return largest[tightest], tightest

    def _left(self, batches: range) -> dict[LimitName, Cost]:
        """Quotas and tokens limit μ² alone."""
        rooms = [self._budget_left(index) for index in batches]
        budget = Cost(mu2=min(r.mu2 for r in rooms), delta=min(r.delta for r in rooms))
        spent = self.ledger.spent_by(self.requester, self.dataset.accounts)
        quota = cost_of(self.policy.requester_quota) - spent
        token = self.grant.limit - self.ledger.spent_under(self.grant.id)
        return {
            "budget": budget,
            "quota": Cost(mu2=quota.mu2, delta=budget.delta),
            "token": Cost(mu2=token.mu2, delta=budget.delta),
        }

    def _budget_left(self, index: int) -> Cost:
        """The higher of the disk's figure and the chain's counts as spent."""
        batch, spent = self.dataset.batches[index], self.chain_spent[index]
        for account in batch.accounts:
            spent |= self.ledger.spent(account)
        return batch.limit - spent
