"""The entries as arrays, and what each scores for a phrase or for a file.

An entry keeps its slot for the life of an index. Scores run from 0, for unrelated, to 1.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from assay_core.sketches import BUCKETS, estimates, keywords
from assay_core.terms import cut
from assay_supernode.retrieval.descriptions import Description, column_key, strength, words_of

Scores = NDArray[np.float64]
Slots = NDArray[np.intp]
Vectors = NDArray[np.float32]

MAX_PHRASE = 4_000
MAX_PHRASE_TERMS = 64

_CENTRING = 0.85
"""How much of the direction that all texts share is taken out. Not all of it: where every plant
holds the same kind of text, that direction is all there is."""
_SIGNIFICANT = 3.5
"""Standard deviations."""
_BY_CHANCE = 0.0066 * BUCKETS
"""The sum of the squares of those standard normal draws, one a bucket, that seem significant."""
_HIDDEN = 0.7
_FAINTEST_TERM = 0.002
_FAINTEST_LIKENESS = 0.1
_SAMPLE = 512


@dataclass(frozen=True)
class Matches:
    """How strongly each entry holds each word of a phrase, as arrays of (slots, words)."""

    words: list[str]
    declared: Scores
    written: Scores

    def scores(self) -> Scores:
        """The share of the phrase that each entry answers. A rare word counts for more."""
        best = np.maximum(self.declared, self.written)
        rarity = np.log1p(len(best) / np.maximum(np.count_nonzero(best, axis=0), 1))
        return np.asarray((best * (rarity / rarity.sum())).sum(axis=1))


class Index:
    def __init__(self, descriptions: Sequence[Description], room: int = 0) -> None:
        """Index some entries, with `room` for more. They fix the centre of the network's texts."""
        slots = len(descriptions) + room
        self.descriptions: list[Description] = []
        self.alive = np.zeros(slots, bool)
        self.sites = np.full((slots, 3), np.nan, np.float32)
        self._widths = np.zeros(slots)
        self._declared: dict[str, dict[int, float]] = defaultdict(dict)
        self._named: dict[str, dict[int, float]] = defaultdict(dict)
        self._columns: dict[str, dict[int, float]] = defaultdict(dict)

        # Only entries with a profile have a row of sketches. Row 0 is empty, and serves the rest.
        self.rows = np.zeros(slots, np.intp)
        self._filled = 1
        self._sketches = np.zeros((slots + 1, BUCKETS), np.float32)
        self._spread, self._noise, self._along = np.zeros((3, slots + 1))
        self._length, self._centred_length = np.ones((2, slots + 1))

        texts = [sketch for d in _sample(descriptions) if (sketch := d.sketch()) is not None]
        self._centre = _direction_of(texts)
        self._centring = _CENTRING * len(texts) / (len(texts) + 4)
        self._removed = 1 - (1 - self._centring) ** 2
        for description in descriptions:
            self.add(description)

    def add(self, description: Description) -> int:
        slot = len(self.descriptions)
        self.descriptions.append(description)
        self.alive[slot], self._widths[slot] = True, description.width
        if site := description.listing.manifest.site:
            self.sites[slot] = on_globe(site)
        for term, (weight, _) in description.declared.items():
            self._declared[term][slot] = weight
        for term, weight in description.named.items():
            self._named[term][slot] = weight
        for key in description.columns:
            self._columns[key][slot] = 1.0
        if (sketch := description.sketch()) is not None:
            self.rows[slot] = row = self._filled
            self._filled += 1
            self._sketches[row] = sketch
            self._spread[row], self._noise[row] = description.spread, description.noise
            self._along[row] = sketch @ self._centre
            self._length[row] = _without_noise(sketch, description.noise)
            self._centred_length[row] = _without_noise(self.centred(sketch), description.noise)
        return slot

    def matches(self, phrase: str) -> Matches:
        """Look each word up, in the singular and the plural. That reads a few numbers an entry."""
        words = _words(phrase)
        declared, written = np.zeros((2, len(self.alive), len(words)))
        for place, word in enumerate(words):
            forms = inflections(word)
            declared[:, place] = self._best(self._declared, forms)
            written[:, place] = np.maximum(self._best(self._named, forms), self._sketched(word))
        alive = self.alive[:, None]
        return Matches(words, declared * alive, written * alive)

    def column_scores(self, names: Sequence[str]) -> Scores:
        """The share of the columns that each entry has. Words in common count for a part."""
        keys, words = set(map(column_key, names)), set(words_of(names))
        same, alike = np.zeros((2, len(self.alive)))
        for key in sorted(keys):
            same += self._best(self._columns, [key]) / len(keys)
        for word in sorted(words):
            alike += self._best(self._declared, [word]) / len(words)
        wider = np.maximum(self._widths / max(len(keys), 1), 1)
        return np.asarray(np.maximum(same / np.sqrt(wider), alike / 2) * self.alive)

    def likeness(self, sketch: Vectors, slots: Slots | None = None) -> Scores:
        """The cosine between a sketch and the given entries' (or all), about the network's centre.

        It is 0 unless the two also agree without centring, and by more than the noise explains.
        """
        sketch = _unit(sketch)
        if slots is None:
            rows = self.rows
            products = (self._sketches[: self._filled] @ sketch)[rows]
        else:
            rows = self.rows[slots]
            products = self._products(rows, sketch)
        along = float(sketch @ self._centre)
        centred = products - self._removed * along * self._along[rows]
        cosine = centred / self._centred_length[rows] / math.sqrt(1 - self._removed * along**2)
        floor = np.maximum(
            _FAINTEST_LIKENESS * self._length[rows], _SIGNIFICANT * self._noise[rows]
        )
        return np.where(products > floor, np.clip(cosine, 0, 1), 0.0)

    def centred(self, sketch: Vectors) -> Vectors:
        """Sketches, less most of what all texts share."""
        return sketch - self._centring * (sketch @ self._centre)[..., None] * self._centre

    def directions(self, slots: Slots) -> Vectors:
        """The centred sketches, scaled so that what is not noise has a length of about 1."""
        rows = self.rows[slots]
        lengths = self._centred_length[rows, None].astype(np.float32)
        return self.centred(self._sketches[rows]) / lengths

    def _products(self, rows: Slots, sketch: Vectors) -> Vectors:
        """A few rows at a time, so that the gathered copy stays in the processor's cache."""
        products = np.empty(len(rows), np.float32)
        for at in range(0, len(rows), 16):
            products[at : at + 16] = self._sketches[rows[at : at + 16]] @ sketch
        return products

    def _best(self, postings: dict[str, dict[int, float]], keys: Iterable[str]) -> Scores:
        best = np.zeros(len(self.alive))
        for held in filter(None, map(postings.get, keys)):
            slots = np.fromiter(held, np.intp, len(held))
            best[slots] = np.maximum(best[slots], np.fromiter(held.values(), float, len(held)))
        return best

    def _sketched(self, word: str) -> Scores:
        """A term counts where both of its buckets show it, and well above the other buckets."""
        readings = estimates(self._sketches[: self._filled], cut([word])).astype(np.float64)
        weights = np.minimum(readings.sum(axis=-1), 3 * readings.min(axis=-1)) / math.sqrt(2)
        weight = weights.max(axis=-1, initial=0)
        floor = np.maximum(_SIGNIFICANT * self._spread[: self._filled], _FAINTEST_TERM)
        sure = np.where(weight > floor, weight - floor / 2, 0)
        return np.asarray(strength(sure))[self.rows]


def inflections(word: str) -> list[str]:
    """A word with and without the English plural ending."""
    if len(word) < 3 or not word.isalpha():
        return [word]
    if word.endswith("ies"):
        return [word, word[:-1], word[:-3] + "y"]
    if word.endswith(("ches", "shes", "sses", "xes")):
        return [word, word[:-1], word[:-2]]
    if word.endswith(("ch", "sh", "ss", "x")):
        return [word, word + "es"]
    if word.endswith("s"):
        return [word, word[:-1]]
    return [word, word[:-1] + "ies" if word[-1] == "y" and word[-2] not in "aeou" else word + "s"]


def on_globe(site: tuple[float, float]) -> Vectors:
    """Latitude and longitude as a point on the unit sphere."""
    north, east = np.radians(site)
    point = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return np.array(point, np.float32)


def _words(phrase: str) -> list[str]:
    """Fillers count only where there is nothing else: `AT` may be a column."""
    part = cut([phrase[:MAX_PHRASE]])
    every, telling = part.spelt(), set(keywords(part)[0])
    words = [word for word in every if word in telling or word[0].isdigit()] or every
    return list(dict.fromkeys(words))[:MAX_PHRASE_TERMS]


def _sample(descriptions: Sequence[Description]) -> list[Description]:
    profiled = [d for d in descriptions if d.listing.profile is not None]
    return profiled[:: len(profiled) // _SAMPLE + 1]


def _direction_of(sketches: list[Vectors]) -> Vectors:
    """The mean of directions, in which each profile has one vote however large its weights."""
    return _unit(sum(map(_unit, sketches), np.zeros(BUCKETS, np.float32)))


def _unit(vector: Vectors) -> Vectors:
    return vector / np.float32(np.linalg.norm(vector) or 1)


def _without_noise(sketch: Vectors, noise: float) -> float:
    """The length of what is not noise.

    Most of a text's weight lies in a few terms, and the buckets that stand out measure it far more
    surely than the sum of all. What may hide below the noise is added, so doubt lowers a score.
    """
    squares, variance = np.square(sketch, dtype=float), noise**2
    doubt = math.sqrt(2 * BUCKETS) * variance
    standing_out = squares[squares > _SIGNIFICANT**2 * variance].sum() - _BY_CHANCE * variance
    at_least = squares.sum() - BUCKETS * variance - 3 * doubt
    return math.sqrt(max(standing_out, at_least, 0) + _HIDDEN * doubt) or 1.0
