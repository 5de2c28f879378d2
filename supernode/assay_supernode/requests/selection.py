"""Which columns a task uses, and which data sets fit it. It reads public manifests only."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from assay_core.base.errors import InputError, NotFoundError
from assay_core.data.manifest import Column, Manifest
from assay_core.data.matching import Index, near
from assay_core.data.names import name_key, role_by_name, stem_key
from assay_core.data.warnings import NOT_IN_QUERIES, lacking
from assay_supernode.requests.merging import as_input, merged, with_labels

NO_INPUT = {
    "private": "It is private.",
    "outcome": "It is an outcome, and could give the target away.",
    "id": "It is an id.",
    "time": "It is a time.",
}

Versions = dict[str, Column]
"""One column, as each data set that has it declares it."""


@dataclass(frozen=True)
class Selection:
    """A task's columns, and the data sets that can give them."""

    target: Column | None
    features: tuple[Column, ...]
    fitting: tuple[str, ...]
    """The data sets that hold all of these, the most relevant first."""
    unfit: dict[str, str]
    """Why each of the others does not fit."""
    unused: dict[str, str]
    """Why each other column of the fitting data sets or the queries is no feature."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return (self.target, *self.features) if self.target else self.features


class _Catalogue:
    def __init__(self, manifests: Mapping[str, Manifest]) -> None:
        self.manifests = manifests
        self.indexes = {key: Index(manifest.columns) for key, manifest in manifests.items()}

    def versions(self, name: str, keys: Iterable[str]) -> Versions:
        """By this name, and by the aliases that any of the data sets gives it."""
        keys = list(keys)
        direct = [own for key in keys if (own := self.indexes[key].find(name))]
        aliases = sorted({each for own in direct for each in (own.name, *own.aliases)} - {name})
        return {key: own for key in keys if (own := self.indexes[key].find(name, aliases))}

    def objection(self, key: str, wanted: Iterable[Column]) -> str | None:
        try:
            for column in wanted:
                self.indexes[key].counterpart(column)
        except InputError as error:
            return error.message
        return None

    def unknown(self, what: str, name: str, keys: Iterable[str]) -> NotFoundError:
        known = (c.name for k in keys for c in self.manifests[k].columns if c.role != "private")
        scope = "No data set with this target" if what == "feature" else "No data set"
        message = f"{scope} offers a column {name!r}. {near(name, known)}"
        return NotFoundError("unknown_target" if what == "target" else "unknown_feature", message)


def select(
    manifests: Mapping[str, Manifest],
    target: str | None,
    features: Sequence[str] = (),
    exclude: Sequence[str] = (),
    labels: Sequence[str] = (),
    query_columns: Sequence[str] = (),
    automatic: bool = True,
    forecasts: bool = False,
) -> Selection:
    """`manifests` is ordered by relevance, best first. The other arguments are a `Wanted`.

    Without a target, the features are the sensors: numbers that are measured.
    """
    catalogue = _Catalogue(manifests)
    targets = _shared(catalogue.versions(target, manifests)) if target else {}
    if target and not targets:
        raise catalogue.unknown("target", target, manifests)
    if not (holders := list(targets or manifests)):
        raise NotFoundError("no_fitting_data", "No data set is on offer.")
    queries = Index(Column(name=name[:200] or "?", type="number") for name in query_columns)
    for name in (*features, *exclude):
        if not catalogue.versions(name, holders) and (name in features or not queries.find(name)):
            raise catalogue.unknown("feature" if target else "sensor", name, holders)
    holders = _family(catalogue, {k: targets.get(k) for k in holders}, features or query_columns)
    goal = None
    if target:
        goal = with_labels(merged({key: targets[key] for key in holders}, bool(labels)), labels)
    goals = [goal] if goal else []
    family = [key for key in holders if not catalogue.objection(key, goals)]
    chosen: tuple[Column, ...] = ()
    unused: dict[str, str] = {}
    if automatic or features:
        chosen, unused = _features(
            catalogue, family, goal, features, exclude, query_columns, automatic
        )
        if not (chosen or forecasts):
            reasons = " ".join(f"{name}: {why}" for name, why in sorted(unused.items())[:8])
            aim = f"to predict {goal.name!r} from" if goal else "to watch for anomalies"
            raise InputError("no_features", f"No column is left {aim}. {reasons}".strip())
    objections = {key: catalogue.objection(key, [*goals, *chosen]) for key in manifests}
    fitting = tuple(key for key, objection in objections.items() if objection is None)
    if not fitting:
        reasons = " ".join(f"{manifests[key].name}: {objections[key]}" for key in holders[:5])
        raise InputError("no_fitting_data", f"No data set has all of these columns. {reasons}")
    unfit = {key: objection for key, objection in objections.items() if objection}
    return Selection(
        goal, chosen, fitting, unfit, dict(sorted(unused.items())) if automatic else {}
    )


def _shared(versions: Versions) -> Versions:
    return {key: column for key, column in versions.items() if column.role != "private"}


def _family(
    catalogue: _Catalogue, targets: Mapping[str, Column | None], named: Sequence[str]
) -> list[str]:
    """The best match, and the data sets like it. Others share only the target's name."""
    if named:
        held = Counter(key for name in named for key in catalogue.versions(name, targets))
        return [
            key for key in targets if 2 * held[key] >= max(held.values(), default=0) + bool(held)
        ]
    inputs = {
        key: [c for c in catalogue.manifests[key].columns if c.role == "feature" and c != target]
        for key, target in targets.items()
    }
    best = next((key for key in targets if inputs[key]), next(iter(targets)))
    held = Counter(key for own in inputs[best] for key in catalogue.versions(own.name, targets))
    return [
        key
        for key in targets
        if key == best or 2 * held[key] >= max(1, min(len(inputs[key]), len(inputs[best])))
    ]


def _features(
    catalogue: _Catalogue,
    family: list[str],
    target: Column | None,
    features: Sequence[str],
    exclude: Sequence[str],
    query_columns: Sequence[str],
    automatic: bool,
) -> tuple[tuple[Column, ...], dict[str, str]]:
    groups = _groups(catalogue, family)
    owner = {(k, own.name): at for at, group in enumerate(groups) for k, own in group.items()}

    def numbers(names: Iterable[str]) -> set[int]:
        found = (catalogue.versions(name, family) for name in names)
        return {owner[key, own.name] for versions in found for key, own in versions.items()}

    named, excluded, asked = numbers(features), numbers(exclude), numbers(query_columns)
    goal = numbers([target.name] if target else [])
    unmatched = [n for n in features or query_columns if not catalogue.versions(n, family)]
    if features and unmatched:
        raise catalogue.unknown("feature", unmatched[0], family)
    unused = dict.fromkeys(unmatched, "No data set has it.")
    twins = _twins(groups, owner, goal)
    chosen = []
    for at, group in enumerate(groups):
        column, roles = merged(_shared(group) or group), {own.role for own in group.values()}
        if at in named and (at in goal or not _shared(group)):
            cause = "the target" if at in goal else "private"
            raise InputError("bad_feature", f"{column.name!r} is {cause}, so it is no feature.")
        if at in goal:
            continue
        if automatic:
            column = as_input(column, _shared(group) or group, at in named)
        # Where one owner keeps a column private, the others may still be asked for it.
        barred = roles - {"feature"} - (set() if asked or not _shared(group) else {"private"})
        if at in excluded:
            unused[column.name] = "The request excludes it."
        elif features and at not in named:
            unused[column.name] = "The request names other features."
        elif not features and barred:
            unused[column.name] = next(why for role, why in NO_INPUT.items() if role in barred)
        elif not features and not target and (why := _no_sensor(catalogue, group, column)):
            unused[column.name] = why
        elif not features and target and stem_key(column.name) == stem_key(target.name):
            unused[column.name] = "It is the target in another unit."
        elif not features and at in twins:
            unused[column.name] = "It maps one to one to the target, and would give it away."
        elif not features and query_columns and at not in asked:
            unused[column.name] = NOT_IN_QUERIES
        else:
            chosen.append(column)
    _check_spelling(unmatched, exclude, unused)
    if not features and not query_columns:
        chosen = _best_covered(catalogue, family, chosen, unused)
    return tuple(chosen), unused


def _no_sensor(catalogue: _Catalogue, group: Versions, column: Column) -> str | None:
    """Why a column is no measurement, if it is none."""
    for key, own in group.items():
        manifest = catalogue.manifests[key]
        if own.name in (manifest.privacy_unit, manifest.series):
            return "It names a machine or a run."
        if own == manifest.time_column:
            return "It orders the rows."
    return None if column.type == "number" else "It is not a number."


def _twins(
    groups: list[Versions], owner: Mapping[tuple[str, str], int], goal: set[int]
) -> set[int]:
    """The columns that say the same as the target, by any owner's manifest."""
    pairs = [
        {at, owner.get((key, own.restates), at)}
        for at, group in enumerate(groups)
        for key, own in group.items()
        if own.restates
    ]
    direct = goal.union(*(pair for pair in pairs if pair & goal))
    return direct.union(*(pair for pair in pairs if pair & direct))


def _check_spelling(
    unmatched: Sequence[str], exclude: Sequence[str], unused: Mapping[str, str]
) -> None:
    """An extra column of the queries is ignored, unless it looks like a feature that they lack."""
    absent = {stem_key(name): name for name in lacking(unused)}
    excluded = set(map(name_key, exclude))
    for name in unmatched:
        if name_key(name) in excluded or role_by_name(name) != "feature":
            continue
        if close := get_close_matches(stem_key(name), absent, 1, cutoff=0.8):
            raise NotFoundError(
                "unknown_feature",
                f"No data set has the queries' column {name!r}. Did you mean "
                f"{absent[close[0]]!r}, which they lack? Rename the column, or else exclude it.",
            )


def _groups(catalogue: _Catalogue, family: list[str]) -> list[Versions]:
    """Every column once, in the order that the data sets have on average."""
    places = {
        (key, column.name): at
        for key in family
        for at, column in enumerate(catalogue.manifests[key].columns)
    }
    groups, free = [], set(places)
    for name in sorted({name for _, name in places}):
        if not any((key, name) in free for key in family):
            continue
        found = catalogue.versions(name, family)
        if group := {key: own for key, own in found.items() if (key, own.name) in free}:
            free -= {(key, own.name) for key, own in group.items()}
            groups.append(group)
    return sorted(groups, key=lambda g: sum(places[k, c.name] for k, c in g.items()) / len(g))


def _best_covered(
    catalogue: _Catalogue, family: list[str], columns: list[Column], unused: dict[str, str]
) -> list[Column]:
    """Where plants lack columns, leave out columns or plants so that the most cells remain."""
    holds = {
        key: frozenset(at for at, c in enumerate(columns) if not catalogue.objection(key, [c]))
        for key in family
    }
    best = most_cells(list(holds.values()))
    for at, column in enumerate(columns):
        if at not in best:
            without = [key for key in family if at not in holds[key]]
            key = min(without or family, key=lambda each: catalogue.manifests[each].name)
            unused[column.name] = (
                f"{len(without)} of {len(family)} data sets cannot give it. "
                f"{catalogue.manifests[key].name}: {catalogue.objection(key, [column])}"
            )
    return [column for at, column in enumerate(columns) if at in best]


def most_cells(holds: Sequence[frozenset[int]]) -> frozenset[int]:
    """Given the columns that each plant can give, those that keep the most plants times columns."""
    holders = Counter(at for held in holds for at in held)
    offers = set(holds) | {
        frozenset(at for at in holders if holders[at] >= least) for least in set(holders.values())
    }

    def worth(offer: frozenset[int]) -> tuple[int, int, list[int]]:
        plants = sum(offer <= held for held in holds)
        return plants * len(offer), plants, sorted(offer)

    return max(offers, key=worth, default=frozenset())
