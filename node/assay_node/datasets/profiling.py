"""Making a data set's profile, which is paid for like any other release.

A batch's profile is made once, as a draft. It is listed only after the owner has confirmed it.
"""

from __future__ import annotations

import logging
import math
from itertools import count
from pathlib import Path

from filelock import FileLock

from assay_core.aggregation.plain import Released
from assay_core.base.disk import write_atomically
from assay_core.base.errors import RefusedError
from assay_core.features import profiles
from assay_core.features.profiles import Listing, Profile
from assay_core.privacy.accounting import cost_of
from assay_core.privacy.pooled import Asking, Result
from assay_core.privacy.steps import Examples
from assay_node.datasets.batches import damaged
from assay_node.datasets.catalogue import Dataset
from assay_node.privacy.filter import PrivacyFilter
from assay_node.privacy.ledger import Use
from assay_node.site import Site, limits

log = logging.getLogger(__name__)


def listing_of(site: Site, dataset: Dataset, version: int) -> Listing:
    """What is public of a data set. It reads no rows."""
    parts = [p for batch in range(version) if (p := _read(_file(site, dataset, batch, "json")))]
    profile = profiles.merge(parts) if parts else None
    return Listing(dataset=dataset.id, version=version, manifest=dataset.manifest, profile=profile)


def draft_profile(site: Site, dataset: Dataset) -> list[Profile]:
    """Profile the batches that have no profile yet. Returns those that wait to be confirmed."""
    if not (dataset.manifest.profile and profiles.needs_release(dataset.manifest)):
        return []
    drafts = []
    with FileLock(site.folder / "datasets" / "profiles.lock", mode=0o600):
        for batch in range(dataset.version):
            path = _file(site, dataset, batch, "draft")
            if not (path.exists() or _file(site, dataset, batch, "json").exists()):
                _make(site, dataset, batch, path)
            drafts.append(_read(path))
    return [draft for draft in drafts if draft]


def publish_profile(site: Site, dataset: Dataset) -> None:
    """The owner has confirmed the drafts. A running provider lists them."""
    _move(site, dataset, "draft", "json")


def unpublish_profile(site: Site, dataset: Dataset) -> None:
    """Take the profile out of the listing. Publishing it again costs nothing."""
    _move(site, dataset, "json", "draft")


def _move(site: Site, dataset: Dataset, old: str, new: str) -> None:
    for batch in range(dataset.version):
        if (path := _file(site, dataset, batch, old)).exists():
            write_atomically(_file(site, dataset, batch, new), path.read_bytes())
            path.unlink()


def _make(site: Site, dataset: Dataset, batch: int, path: Path) -> None:
    """One batch's profile. It costs ε = 1, or a tenth of a small budget."""
    job, cost = path.stem, cost_of(1.0)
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
        return
    write_atomically(path, made.model_dump_json().encode())
    site.ledger.end(job)


def _file(site: Site, dataset: Dataset, batch: int, ending: str) -> Path:
    return site.folder / "profiles" / f"profile-{dataset.id}-{batch}.{ending}"


def _read(path: Path) -> Profile | None:
    try:
        content = path.read_bytes()
        return Profile.model_validate_json(content) if content else None
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        raise damaged(path) from None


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
