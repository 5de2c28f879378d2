"""A listing, read once into the form that searches use.

A listing comes from another member, so nothing in it is taken at its word. Weights are cut to the
length that an honest profile can have, and the more terms a field holds, the less each one counts.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from assay_core.data.manifest import Column
from assay_core.data.names import name_key, split_unit
from assay_core.features.graphs import contexts, graph_of
from assay_core.features.profiles import Listing, Profile
from assay_core.features.sketches import keywords, unpack
from assay_core.features.terms import cut, terms

if TYPE_CHECKING:
    from networkx import Graph

_MOST_NAMES = 8_000
"""Of column names with their aliases, and of categories. The rest are not searched."""
_MOST_LINKED = 200
"""Of declared terms that are given edges."""
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SHARES = np.array([0.25, 0.5, 0.9, 0.99])
_NORMAL = np.array([0.3186, 0.6745, 1.6449, 2.5758])
"""These shares of standard normal draws are smaller in magnitude."""


def column_key(name: str) -> str:
    """What all spellings of a column's name have in common."""
    return name_key(split_unit(name)[0])


def column_keys(name: str) -> set[str]:
    """The keys by which `assay_core.data.matching` finds a name: with and without its unit."""
    return {name_key(name), column_key(name)}


def words_of(names: Iterable[str]) -> list[str]:
    """The terms of some names. `AirTemp` gives `airtemp`, and also `air` and `temp`."""
    joined = " ".join(names)
    parted = _HUMP.sub(" ", joined)
    return terms(joined if parted == joined else f"{joined} {parted}")


def strength(weight: NDArray[np.floating]) -> NDArray[np.floating]:
    """How well a term answers a search for it, from its weight in a profile."""
    return 0.9 * weight / (weight + 0.02)


class Description:
    """One data set's listing, in the form that the search reads."""

    def __init__(self, listing: Listing, provider: str) -> None:
        self.listing, self.provider = listing, provider
        manifest, profile = listing.manifest, listing.profile
        self.order = manifest.name.casefold(), provider, listing.dataset
        self.every_column = {
            key for c in manifest.columns for name in spellings(c) for key in column_keys(name)
        }
        shared = [column for column in manifest.columns if column.role != "private"]
        names = list(islice((name for c in shared for name in spellings(c)), _MOST_NAMES))
        categories = islice((name for c in shared for name in c.categories), _MOST_NAMES)

        self.columns = set(map(column_key, names))
        self.width = max(len(shared), len(self.columns) / 3)
        """The number of columns, where many aliases count as further columns."""
        self.declared: dict[str, tuple[float, str]] = {}
        """Each term of the manifest: its strength from 0 to 1, and the field that holds it."""
        self._declare("name", words_of([manifest.name]), 1.0, usual=8)
        self._declare("title", terms(manifest.title), 1.0, usual=12)
        self._declare("columns", words_of(names), 0.8, usual=60)
        self._declare("description", keywords(cut([manifest.description]))[0], 0.7, usual=60)
        self._declare("categories", words_of(categories), 0.6, usual=60)

        self.named: dict[str, float] = {}
        """The strength of each term that the profile names."""
        self.spread = self.noise = 0.0
        """What a bucket of `sketch()` holds by chance, and the part of that which is noise."""
        self._shrink = 1.0
        if profile is not None:
            self._read(profile)

    def sketch(self) -> NDArray[np.float32] | None:
        profile = self.listing.profile
        return None if profile is None else unpack(profile.weights) * np.float32(self._shrink)

    def graph(self, among: Collection[str] | None = None) -> Graph:
        """The context graph of the manifest and the texts together, with weights from 0 to 1."""
        vertices = {term: weight for term, (weight, _) in self.declared.items()}
        vertices |= {term: max(w, vertices.get(term, 0.0)) for term, w in self.named.items()}
        if among is not None:
            vertices = {term: vertices[term] for term in among if term in vertices}
        edges = {
            (one, other): min(vertices[one], vertices[other]) / 2
            for one, other in contexts(list(islice(self.declared, _MOST_LINKED)))
            if one in vertices and other in vertices
        }
        if self.listing.profile is not None:
            for one, other, weight in self.listing.profile.edges:
                if one != other:
                    edges[min(one, other), max(one, other)] = float(strength(np.array(weight)))
        return graph_of(vertices, edges)

    def _declare(self, field: str, words: list[str], full: float, usual: int) -> None:
        distinct = dict.fromkeys(words)
        weight = full * math.sqrt(usual / max(len(distinct), usual))
        for word in distinct:
            if weight > self.declared.get(word, (0.0, ""))[0]:
                self.declared[word] = weight, field

    def _read(self, profile: Profile) -> None:
        weights = unpack(profile.weights)
        deviations = np.sort(np.abs(weights))[(_SHARES * len(weights)).astype(int)] / _NORMAL
        # Noise is taken out of a sketch's length, so a profile is believed only as far as it shows.
        spread, noise = float(deviations[1]), min(profile.noise, 1.1 * float(deviations.min()))
        # A mean of rows of length 1 is no longer than 1, but for its noise.
        longest = math.sqrt(1 + len(weights) * noise**2)
        self._shrink = longest / max(math.sqrt(np.square(weights, dtype=float).sum()), longest)
        self.spread, self.noise = spread * self._shrink, noise * self._shrink
        named = np.fromiter(profile.terms.values(), float)
        named /= max(math.hypot(*named.tolist()), 1.0)
        self.named = dict(zip(profile.terms, strength(named).tolist(), strict=True))


def spellings(column: Column) -> tuple[str, ...]:
    return column.name, *column.aliases
