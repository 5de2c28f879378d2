"""Hashed terms and context graphs. It restates `features.terms` and `features.graphs`."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from assay_core.features import terms
from assay_core.features.graphs import REACH
from assay_requester.export.characters import (
    GAP,
    LETTER,
    UNSPACED,
    Characters,
    alphabet,
    powers,
    runs,
    signed,
    spread,
)
from assay_requester.export.graph import Value, joined

_MIXING = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


@dataclass(frozen=True)
class Terms:
    """All rows' terms, in reading order."""

    text: Characters
    owners: Value
    hashes: Value

    @classmethod
    def of(cls, columns: Sequence[Value]) -> Terms:
        foldings, table = _alphabet()
        text = Characters.of(columns).respelt(foldings)
        kinds, places = text.kinds(table, GAP), text.codes.places()
        begins, ends = runs(kinds.equals(LETTER))
        unspaced = kinds.equals(UNSPACED)
        first, last = runs(unspaced)
        # A run without spaces gives each pair in it, and a lone character gives itself.
        starts = places[begins | (unspaced & (first | ~last))]
        lengths = (places[ends] - places[begins] + 1).summed_at(places[begins], places.size())
        lengths = (lengths + unspaced.cast(np.int64) * 2 - last.cast(np.int64))[starts]
        short = lengths <= terms.LONGEST
        starts, lengths = starts[short], lengths[short]

        spans, offsets = spread(lengths)
        parts = text.codes[starts[spans] + offsets] * offsets.like(powers(terms.LONGEST))[offsets]
        mixed = parts.summed_at(spans, starts.size())
        for bits, factor in _MIXING:
            mixed = mixed.op("BitwiseXor", _high(mixed, bits)) * signed(factor)
        return cls(text, text.owners[starts], mixed.op("BitwiseXor", _high(mixed, 31)))

    def buckets(self, count: int) -> tuple[Value, Value]:
        """Each term's row and bucket."""
        return self.owners, _high(_high(self.hashes, 32) * count, 32)

    def contexts(self, vertices: Sequence[str]) -> tuple[Value, Value]:
        """The row and the place of each vertex and edge. The place -1 stands for none."""
        named = terms.cut(vertices)
        whole = np.flatnonzero(np.diff(named.bounds) == 1)
        hashes = named.hashes[named.bounds[whole]].astype(np.int64)
        vertex = self.hashes.looked_up(dict(zip(hashes.tolist(), whole.tolist(), strict=True)))
        (low, high), table = np.triu_indices(len(vertices), 1), np.full((len(vertices),) * 2, -1)
        table[low, high] = table[high, low] = len(vertices) + np.arange(len(low))
        edges, places = vertex.like(table.ravel()), [vertex]
        for step in range(1, REACH + 1):
            other = (vertex + 1).shifted(step) - 1
            linked = (vertex >= 0) & (other >= 0) & self.owners.equals(self.owners.shifted(step))
            pair = (vertex * len(vertices) + other).unless(~linked, 0)
            places.append(edges[pair])
        return joined([self.owners] * len(places), axis=0), joined(places, axis=0)


def _high(words: Value, bits: int) -> Value:
    unsigned = words.cast(np.uint64)
    return unsigned.op("BitShift", unsigned.like(bits), direction="RIGHT").cast(np.int64)


@cache
def _alphabet() -> tuple[dict[int, str], dict[int, int]]:
    """What each character folds to, where it changes, and each character's kind."""
    folded = {ord(c): unicodedata.normalize("NFKC", c).casefold() for c in alphabet()}
    changes = {code: text for code, text in folded.items() if text != chr(code)}
    # Three of a kind in a row make no term, one word or two pairs.
    counts = np.diff(terms.cut([chr(code) * 3 for code in folded]).bounds)
    kinds = np.select([counts == 1, counts == 2], [LETTER, UNSPACED], GAP)
    return changes, dict(zip(folded, kinds.tolist(), strict=True))
