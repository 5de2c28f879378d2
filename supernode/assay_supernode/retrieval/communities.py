"""Communities of similar data sets, by k-means, and each entry's place among them."""

from __future__ import annotations

import zlib

import numpy as np
from numpy.typing import NDArray

from assay_core.features.sketches import BUCKETS
from assay_supernode.retrieval.centroid import Vectors
from assay_supernode.retrieval.descriptions import Description
from assay_supernode.retrieval.index import Index, Slots

MAX_COMMUNITIES = 128

_DECLARED = 512
"""The buckets for the terms of a manifest."""
_DECLARED_BESIDE_TEXT = 0.4
_ALIKE = 0.6
"""An entry with a lower cosine to every seed becomes a seed itself. So the data chooses k."""
_STRAY = 0.6
"""An entry is an outlier if the centroids span less than this share of its text's length."""
_SAMPLE = 3_000
_ITERATIONS = 5
_SEEDS_SUFFICE = 128
"""Up to this many entries join their nearest seeds, which saves importing scikit-learn."""


class Communities:
    """The community of each entry of an index, and its coordinates among the centroids."""

    def __init__(self, index: Index) -> None:
        self._index = index
        count = len(index.descriptions)
        sample = self._features(np.arange(count)[:: count // _SAMPLE + 1])
        self._centroids = _centroids(sample)
        self._axes = np.linalg.qr(self._centroids.T)[0]
        self.centres: Vectors = self._centroids @ self._axes
        """The communities' own places."""
        self.places = np.zeros((len(index.alive), len(self.centres)), np.float32)
        """Each entry's features within the span of the centroids, which drops most of the noise."""
        self.labels = np.zeros(len(index.alive), np.intp)
        self.strays = np.zeros(len(index.alive), bool)
        """The entries whose texts resemble no community, so that their places are unreliable."""
        for first in range(0, count, 512):
            self.add(np.arange(first, min(first + 512, count)))

    def add(self, slots: Slots) -> None:
        """Put entries into their nearest communities. The centroids stay where they are."""
        texts, declared = np.split(self._features(slots), [BUCKETS], axis=1)
        places = texts @ self._axes[:BUCKETS]
        self.strays[slots] = np.linalg.norm(places, axis=1) < _STRAY * self._index.sureness[slots]
        self.places[slots] = places = places + declared @ self._axes[BUCKETS:]
        self.labels[slots] = np.argmax(places @ self.centres.T, axis=1)

    def place_of(self, sketch: Vectors) -> Vectors:
        return normalised(self._index.centroid.centred(sketch) @ self._axes[:BUCKETS])

    def _features(self, slots: Slots) -> Vectors:
        declared = np.zeros((len(slots), _DECLARED), np.float32)
        for row, slot in zip(declared, slots.tolist(), strict=True):
            _hash_into(row, self._index.descriptions[slot])
        share = np.where(self._index.rows[slots, None], _DECLARED_BESIDE_TEXT, 1).astype(np.float32)
        return np.hstack([self._index.directions(slots), share * normalised(declared)])


def normalised(vectors: NDArray[np.floating]) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)


def _hash_into(row: Vectors, description: Description) -> None:
    for term, (weight, field) in description.declared.items():
        code = zlib.crc32(term.encode())
        # A name tells one data set from another of its kind, so it says little about the kind.
        row[code % _DECLARED] += weight * (0.2 if field == "name" else 1) * (1 - 2 * (code >> 31))


def _seeds(points: Vectors) -> Vectors:
    """Points that are unlike each other. Nothing is random, so equal entries give equal seeds."""
    seeds: list[int] = []
    nearest = np.full(len(points), -np.inf)
    while len(seeds) < MAX_COMMUNITIES and len(uncovered := np.flatnonzero(nearest < _ALIKE)):
        seeds.append(uncovered[0])
        nearest = np.maximum(nearest, points @ points[uncovered[0]])
        nearest[uncovered[0]] = np.inf
    return normalised(points[seeds])


def _centroids(points: Vectors) -> Vectors:
    """Unit vectors, by k-means from the seeds."""
    seeds = _seeds(points)
    if len(points) <= _SEEDS_SUFFICE:
        return seeds
    from sklearn.cluster import KMeans

    k_means = KMeans(len(seeds), init=seeds, n_init=1, max_iter=_ITERATIONS)
    return normalised(k_means.fit(normalised(points)).cluster_centers_)
