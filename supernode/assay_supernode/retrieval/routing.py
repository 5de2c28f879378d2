"""Ids, bucket tables and the walk over them.

Each bit of an id halves the entries along the direction in which their places differ most, so
similar data shares a long prefix. As in Kademlia, bucket i of an entry's table holds entries whose
ids first differ from its own at bit i. It holds the nearest of them, by a distance that joins the
logical (places, and weighted Jaccard of serialised context graphs) with the physical (sites).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from assay_core.features.graphs import jaccard, merged, representatives, serialise, serialised_size
from assay_supernode.retrieval.centroid import Vectors
from assay_supernode.retrieval.communities import Communities, normalised
from assay_supernode.retrieval.index import Index, Scores, Slots

BUCKET = 8
"""Entries in each bucket of a table."""
VERTICES = 32
"""The k representative vertices of the network's merged graph."""
RADIUS = 0.82
"""The walk follows a link that promises at least this share of the last score that it must return.
A link promises its holder's score times the nearness of its two ends."""

_GRAPH_SHARE, _SITE_SHARE = 0.1, 0.05
_HALF_WAY_KM = 500
_EARTH_KM = 6371
_STRIDE = 96
"""Entries scored at once."""
_STARTS = 8
"""A walk also starts from the most typical entry of this many communities."""
_SAMPLE = 256


def kilometres(one: Vectors, other: Vectors) -> NDArray[np.floating]:
    """Along the globe, between points on the unit sphere. NaN where a site is unknown."""
    chord = np.linalg.norm(one - other, axis=-1)
    return np.asarray(2 * _EARTH_KM * np.arcsin(np.minimum(chord / 2, 1)))


def remoteness(one: Vectors, other: Vectors) -> NDArray[np.floating]:
    """From 0 for the same site, through 1/2 at 500 km, to 1. An unknown site counts as far."""
    distance = kilometres(one, other)
    return np.where(np.isnan(distance), 1, distance / (distance + _HALF_WAY_KM))


class Routing:
    """Finds a query's nearest data sets without scoring all of them."""

    def __init__(self, index: Index, communities: Communities) -> None:
        self._index, self._communities = index, communities
        count, room = len(index.descriptions), len(index.alive)
        sample = index.descriptions[:: count // _SAMPLE + 1]
        self._vertices = representatives(merged(d.graph() for d in sample), VERTICES)
        self._graphs = np.zeros((room, serialised_size(len(self._vertices))), np.float32)
        self._places = np.zeros_like(communities.places)
        for slot in range(count):
            self._describe(slot)
        self._heads = np.argmax(self._places[:count] @ communities.centres.T, axis=0)

        self.bits = (count // (2 * BUCKET)).bit_length()
        self.ids = np.full(room, -1)
        self._axes = np.zeros((1 << self.bits, self._places.shape[1]), np.float32)
        self._cuts = np.zeros(1 << self.bits)
        # The last bucket is for equal ids. A place that is empty has the nearness 0.
        self.links = np.zeros((room, self.bits + 1, BUCKET), np.intp)
        self.nearness = np.zeros(self.links.shape, np.float32)
        self._halve(np.arange(count), node=1)

    def add(self, slot: int) -> None:
        """Give a new entry an id and a table, and offer it to the tables of its neighbours."""
        self._describe(slot)
        self.ids[slot] = self.id_of(self._places[slot])
        buckets = self.bits - np.frexp(self.ids[:slot] ^ self.ids[slot])[1]
        for bucket in np.unique(buckets).tolist():
            self._link(np.array([slot]), np.flatnonzero(buckets == bucket), bucket)
            others, nearness = self.links[slot, bucket], self.nearness[slot, bucket]
            weakest = self.nearness[others, bucket].argmin(axis=1)
            better = nearness > self.nearness[others, bucket, weakest]
            at = others[better], bucket, weakest[better]
            self.links[at], self.nearness[at] = slot, nearness[better]

    def id_of(self, place: Vectors) -> int:
        node = 1
        for _ in range(self.bits):
            node = 2 * node + int(place @ self._axes[node] > self._cuts[node])
        return node - (1 << self.bits)

    def walk(
        self, sketch: Vectors, score: Callable[[Slots], Scores], limit: int, hints: Slots
    ) -> tuple[Slots, Scores]:
        """Visit entries outward from the sketch's own id, and return them with their scores.

        It takes the most promising links first, and ends when none is left within the radius.
        No link leads to a stray, so it visits them all.
        """
        place = self._communities.place_of(sketch)
        starts = (self.ids == self.id_of(place)) | self._communities.strays
        starts[self._heads[np.argsort(self._communities.centres @ place)[-_STARTS:]]] = True
        starts[hints] = True
        batch = np.flatnonzero(starts)
        unseen, promise = np.ones(len(self.ids), bool), np.zeros(len(self.ids), np.float32)
        slots, scores = batch[:0], np.zeros(0)
        while len(batch):
            found = score(batch)
            slots, scores = np.concatenate([slots, batch]), np.concatenate([scores, found])
            unseen[batch] = False
            offers = self.nearness[batch] * found[:, None, None].astype(np.float32)
            np.maximum.at(promise, self.links[batch].ravel(), offers.ravel())
            standing = scores[self._index.alive[slots]]
            last = np.partition(standing, -limit)[-limit] if len(standing) >= limit else 0.0
            batch = np.flatnonzero(unseen & (promise > RADIUS * last))
            if len(batch) > _STRIDE:
                batch = batch[np.argpartition(promise[batch], -_STRIDE)[-_STRIDE:]]
        return slots, scores

    def _describe(self, slot: int) -> None:
        self._places[slot] = normalised(self._communities.places[slot])
        graph = self._index.descriptions[slot].graph(among=self._vertices)
        self._graphs[slot] = serialise(graph, self._vertices)

    def _halve(self, slots: Slots, node: int) -> None:
        """Give `slots`, whose ids begin as `node` does after its first 1, the rest of their ids."""
        bit = node.bit_length() - 1
        if bit == self.bits:
            self.ids[slots] = node - (1 << bit)
            self._link(slots, slots, bit)
            return
        places = self._places[slots]
        self._axes[node] = np.linalg.eigh(np.atleast_2d(np.cov(places.T)))[1][:, -1]
        along = places @ self._axes[node]
        self._cuts[node] = np.median(along)
        low, high = np.array_split(slots[np.argsort(along, kind="stable")], 2)
        for half, other, child in ((low, high, 2 * node), (high, low, 2 * node + 1)):
            self._link(half, other, bit)
            self._halve(half, child)

    def _link(self, holders: Slots, others: Slots, bucket: int) -> None:
        """Fill one bucket of each holder. Places make a shortlist, and the whole distance picks."""
        places, shortlisted = self._places[others].T, min(2 * BUCKET, len(others))
        for first in range(0, len(holders), 128):
            slots = holders[first : first + 128]
            cosines = self._places[slots] @ places
            short = np.argpartition(cosines, -shortlisted, axis=1)[:, -shortlisted:]
            links, held = others[short], slots[:, None]
            nearness = np.take_along_axis(cosines, short, axis=1).clip(0, 1) * (links != held)
            nearness *= 1 - _GRAPH_SHARE * (1 - jaccard(self._graphs[held], self._graphs[links]))
            nearness *= 1 - _SITE_SHARE * remoteness(*(self._index.sites[s] for s in (held, links)))
            best = np.argsort(-nearness, axis=1)[:, :BUCKET]
            self.links[slots, bucket, : best.shape[1]] = np.take_along_axis(links, best, 1)
            self.nearness[slots, bucket, : best.shape[1]] = np.take_along_axis(nearness, best, 1)
