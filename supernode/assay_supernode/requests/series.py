"""How the rows of a task with a horizon or a window are ordered. It reads public manifests only."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from assay_core.base.errors import InputError
from assay_core.data.manifest import Manifest
from assay_core.data.matching import Index
from assay_core.data.names import name_key
from assay_core.data.series import Series
from assay_core.workflows.question import Wanted
from assay_supernode.requests.merging import merged
from assay_supernode.requests.selection import Selection


def with_series(
    selection: Selection, manifests: Mapping[str, Manifest], wanted: Wanted
) -> tuple[Selection, Series]:
    """The data sets whose time is of the usual kind. A forecast's date becomes a feature."""
    times = {key: manifests[key].time_column for key in selection.fitting}
    kinds = Counter(time.type if time else "" for time in times.values())
    usual = max(kinds, key=lambda kind: (kinds[kind], kind))
    alike = {key: time for key, time in times.items() if time and time.type == usual}
    series, unfit = Series(time=merged(alike) if alike else None), {}
    for key in selection.fitting:
        try:
            series.time_in(manifests[key])
        except InputError as error:
            unfit[key] = error.message
    fitting = tuple(key for key in selection.fitting if key not in unfit)
    names = {name for key in fitting if (name := _series_name(manifests[key]))}
    series = Series(
        time=series.time,
        names=tuple(sorted(names))[:64],
        in_units=all(manifests[key].privacy_unit for key in fitting),
    )
    features, unused = selection.features, dict(selection.unused)
    if series.time and series.is_dated and wanted.forecasts and not wanted.features:
        spellings = (series.time.name, *series.time.aliases)
        excluded = set(map(name_key, wanted.exclude)) & set(map(name_key, spellings))
        indexes = (Index(manifests[key].columns) for key in fitting)
        own = (index.find(series.time.name, series.time.aliases) for index in indexes)
        found = all(column == times[key] for key, column in zip(fitting, own, strict=True))
        if found and not excluded and not Index(features).find(spellings[0], spellings[1:]):
            features += (series.time,)
            unused = {name: why for name, why in unused.items() if name not in spellings}
    unused |= dict.fromkeys(names & unused.keys(), "It tells the series apart.")
    unfit |= selection.unfit
    return Selection(selection.target, features, fitting, unfit, unused), series


def _series_name(manifest: Manifest) -> str | None:
    """A window never crosses units of privacy, so a unit stands in where no series is named."""
    unit = (c for c in manifest.columns if c.name == manifest.privacy_unit)
    named = (c.name for c in unit if c.role != "private" and c != manifest.time_column)
    return manifest.series or next(named, None)
