"""The check of texts, which works with any encoder.

The model is asked about each word by itself, after a neutral phrase. That shows how hard the word
pushes towards each label. A majority of the organisations may have confirmed that a word goes with
a label. The risk is the summed push of a row's other words towards its answer, and the correction
takes that push away again.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.frozen import canonical, sha256
from assay_core.features import terms
from assay_core.features.arrays import Float32Array, Shapes, Tensors, in_graph
from assay_core.models.checks import Check
from assay_core.models.header import Header
from assay_core.models.majority.query import Opinion, Query, centred

PHRASE = "report describes general situation example "
SLOTS = 1 << 14
"""A pair of a word and a label is hashed into one of these."""
_CHANCE = 0.7
"""In logits. Noise gives any word a push of about this size, which does not count."""
_CREDIT = 0.5
"""A confirmed word lowers the risk by this share of its push: the answer also rests on it."""
_RARE = 0.02
"""A push towards a rarer label counts up to twice, since few honest answers are at stake."""
_LOGITS = 6.0
"""One spread of a numeric target counts like so many logits."""
_MOST_REMEMBERED = 1 << 22
_AT_ONCE = 2_048


@dataclass(frozen=True, eq=False)
class Words:
    """The distinct words of each row, as pairs of a row and a word."""

    owners: Any
    hashes: Any
    words: Any
    """Each pair's row in `pushes`."""
    pushes: Any
    """(words, labels)"""

    @classmethod
    def of(cls, query: Query) -> Words:
        if in_graph(query.scores):
            encoding: Any = query.encoding
            owners, hashes, words, probes = encoding.probes(query.rows, PHRASE)
            return cls(owners, hashes, words, _pushes(query, probes))
        parts, first = [], 0
        for cut in terms.cuts(query.encoding.texts(query.rows)):
            parts.append((cut, first))
            first += cut.texts
        owners = np.concatenate([cut.owners + first for cut, first in parts])
        hashes, words = np.unique(
            np.concatenate([cut.hashes for cut, _ in parts]), return_inverse=True
        )
        pairs = np.sort(owners * len(hashes) + words)
        owners, kept = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], max(len(hashes), 1))
        pushes = _remembered(query, hashes, [cut for cut, _ in parts], words)
        return cls(owners, hashes[kept], kept, pushes)


def slots(hashes: Any, labels: Any, salt: int) -> Any:
    return (
        terms.bucket(terms.mixed(hashes ^ salt), SLOTS).astype(np.int64) + labels * 7919
    ) % SLOTS


@lru_cache(maxsize=8)
def slots_of_names(labels: tuple[str, ...], salt: int) -> NDArray[np.int64]:
    """The words of a label's name go with that label, and need no votes."""
    found = [np.zeros(0, np.int64)]
    for at, label in enumerate(labels):
        forms = [f"{word} {word}s {word.removesuffix('s')}" for word in terms.terms(label)]
        found.append(slots(terms.cut(forms).hashes, at, salt))
    return np.concatenate(found)


def as_labels(query: Query, scores: Any) -> Any:
    """Scores of labels. Those of a number become the labels "high" and "low"."""
    scores = scores.astype(np.float32)
    return scores * np.array([_LOGITS, -_LOGITS], np.float32) if query.is_numeric else scores


def fingerprint(header: Header, tensors: Tensors) -> str:
    """The same for two models that give the same scores."""
    structure = header.model_dump_json(include={"encoding", "head", "recipe", "layers", "settings"})
    hashes = {name: sha256(tensor.tobytes()) for name, tensor in tensors.items()}
    return sha256(canonical([structure, hashes]))


def shapes(check: Check, header: Header, tensors: Tensors) -> Shapes:
    if not header.encoding.of("text") or header.encoding.of("array"):
        raise ValueError("its check of words does not fit its features")
    return {"confirmed": (np.size(tensors.get("confirmed", ())),)}


def opinion(check: Check, tensors: Tensors, query: Query) -> Opinion:
    found, scores = Words.of(query), as_labels(query, query.scores)
    answers, labels, graph = np.argmax(scores, axis=1), scores.shape[1], in_graph(scores)
    towards = answers[found.owners]
    pushes = np.maximum(found.pushes.reshape(-1)[found.words * labels + towards] - _CHANCE, 0)

    def are_among(chosen: Any, salt: int) -> Any:
        table: Any = np.isin(np.arange(SLOTS), chosen).astype(np.float32)
        return (scores.like(table) if graph else table)[slots(found.hashes, towards, salt)]

    # The labels' names fill many slots, so a word counts as one of them only under two hashes.
    names, salts = query.header.target.column.categories, (check.salt, check.salt + 1)
    first, second = (are_among(slots_of_names(names, salt), salt) for salt in salts)
    confirmed = np.maximum(are_among(tensors["confirmed"], check.salt), first * second)
    pushes = pushes * (1 - (1 + _CREDIT) * confirmed)
    if graph:
        risk = pushes.summed_at(found.owners, scores.size())
    else:
        risk = np.bincount(found.owners, pushes, len(scores)).astype(np.float32)
    shares = np.array(query.header.target.shares or (0.5, 0.5))
    rarity: Any = np.sqrt(_RARE / np.maximum(shares, _RARE / 4)).clip(1).astype(np.float32)
    risk = np.maximum(risk, 0) * (scores.like(rarity) if graph else rarity)[answers]
    if query.is_numeric:  # The number moves towards the centre, and no further.
        most = (risk / _LOGITS)[:, None].astype(query.scores.dtype)
        return Opinion(risk, query.scores - np.maximum(np.minimum(query.scores, most), 0 - most))
    taken = (answers[:, None] == np.arange(labels)).astype(np.float32) * risk[:, None]
    return Opinion(risk, query.scores - taken.astype(query.scores.dtype))


def _pushes(query: Query, probes: dict[str, Any]) -> Any:
    """The first of the probes is the phrase alone."""
    scores = centred(as_labels(query, query.scores_for(probes)))
    return scores[1:, :] - scores[:1, :]


@lru_cache(maxsize=2)
def _memory(model: str) -> dict[int, Float32Array]:
    """The pushes of the words that one model has been asked about."""
    return {}


def _remembered(
    query: Query, hashes: NDArray[np.uint64], cuts: list[terms.Cut], words: NDArray[np.intp]
) -> Float32Array:
    """The pushes of `hashes`. `words` is the place among those of each term in `cuts`."""
    memory, keys = _memory(fingerprint(query.header, query.tensors)), hashes.tolist()
    labels, known = max(query.scores.shape[1], 2), [*map(memory.get, keys)]
    places = np.zeros(len(keys), np.intp)
    places[words] = np.arange(len(words))
    places = np.sort(places[[pushes is None for pushes in known]])
    firsts = np.cumsum([0, *(len(cut.starts) for cut in cuts)])
    spelt = [
        word
        for cut, own in zip(
            cuts, np.split(places, np.searchsorted(places, firsts[1:-1])), strict=True
        )
        for word in cut.spelt(own - firsts[np.searchsorted(firsts, own, "right") - 1])
    ]
    if (len(memory) + len(spelt)) * max(labels, 32) > _MOST_REMEMBERED:
        memory.clear()
    for start in range(0, len(spelt), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        pushes = _pushes(query, _probes(query, spelt[part]))
        for word, own in zip(words[places[part]].tolist(), pushes, strict=True):
            known[word] = memory[keys[word]] = own
    return np.array(known, np.float32).reshape(-1, labels)


def _probes(query: Query, words: list[str]) -> dict[str, Any]:
    """Rows with nothing but the phrase and a word."""
    rows = {
        column.name: np.full(
            1 + len(words), None if column.type in ("text", "category") else np.nan
        )
        for column in query.encoding.features
    }
    texts = np.array([PHRASE + word for word in ("", *words)], object)
    return rows | {query.encoding.of("text")[0].name: texts}
