"""Making a data set's profile, which is paid for like any other release."""

from __future__ import annotations

import logging
import math
from itertools import count

from assay_core.aggregation.plain import Released
from assay_core.base.disk import write_atomically
from assay_core.base.errors import RefusedError
from assay_core.features import profiles
from assay_core.features.profiles import Listing, Profile
from assay_core.privacy.accounting import cost_of
from assay_core.privacy.pooled import Asking, Result
from assay_core.privacy.steps import Examples
from assay_node.datasets.store import Dataset
from assay_node.privacy.filter import PrivacyFilter
from assay_node.privacy.ledger import Use
from assay_node.site import Site, limits

log = logging.getLogger(__name__)


def listing_of(site: Site, dataset: Dataset, version: int) -> Listing:
    parts = []
    if profiles.needs_release(dataset.manifest):
        parts = [part for batch in range(version) if (part := _profile(site, dataset, batch))]
    return Listing(
        dataset=dataset.id,
        version=version,
        manifest=dataset.manifest,
        profile=profiles.merge(parts) if parts else None,
    )


def _profile(site: Site, dataset: Dataset, batch: int) -> Profile | None:
    """One batch's profile, made once. It costs ε = 1, or a tenth of a small budget."""
    job = f"profile-{dataset.id}-{batch}"
    path = site.folder / "profiles" / f"{job}.json"
    if not path.exists():
        cost = cost_of(1.0)
        cost -= cost.share(1.0) - dataset.batches[batch].limit.share(0.1)
        accounts = limits(dataset, batch, batch + 1)
        use = Use(kind="profile", dataset=dataset.manifest.name)
        try:
            site.ledger.hold(job, use, cost, accounts, math.inf)
            columns = profiles.profile_columns(dataset.manifest)
            snapshot = site.datasets.snapshot(dataset.id, batch, batch + 1, columns)
            privacy = PrivacyFilter(site.ledger, job, Examples(snapshot.rows), snapshot.units)
            made = answer_alone(profiles.profile(dataset.manifest, cost), privacy)
        except RefusedError as error:  # No budget, or a restored ledger has forfeited it.
            log.warning("No profile is made: %s", error)
            write_atomically(path, b"")
            return None
        write_atomically(path, made.model_dump_json().encode())
        site.ledger.end(job)
    content = path.read_bytes()
    return Profile.model_validate_json(content) if content else None


def answer_alone(asking: Asking[Result], privacy: PrivacyFilter) -> Result:
    """Run steps on one provider alone, each through the privacy filter."""
    numbers = count()
    try:
        step = next(asking)
        while True:
            released = Released(step, "gaussian")
            released.add(0, privacy.release(step, next(numbers), step.name))
            step = asking.send(released.pool({0: 1.0}))
    except StopIteration as stop:
        result: Result = stop.value
        return result
