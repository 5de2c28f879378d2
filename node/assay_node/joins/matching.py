"""One owner's side of finding the ids that all owners share.

The leader intersects its list with each partner's, and then tells each partner the places in that
partner's own list that hold the common ids, in one random order. Nothing here reads a value.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from assay_core.privacy.joint import LEADER, PAGE, Blind, BlindAgain, Compare, Shared
from assay_core.privacy.parcels import Parcel
from assay_core.protocol.details import derive
from assay_node.joins.intersection import POINT, TAG, IdList, Places, places_in
from assay_node.joins.letters import Letters

_SEED = 32
_END = 2**32 - 1
"""It fills a list of places up to the length of the recipient's list."""


class Matching:
    """Answers the steps of the intersection. After a restart it works its results out again."""

    def __init__(self, ids: Sequence[str], letters: Letters, secret: bytes) -> None:
        self._ids, self._letters, self._job, self._secret = ids, letters, letters.job, secret
        self._place = letters.place
        self._senders = range(1, letters.owners) if self._place == LEADER else (LEADER,)
        self._own: IdList | None = None
        self._tags: dict[tuple[int, int], bytes] = {}

    def blind(self, step: Blind) -> Parcel:
        page = self._list(step.lengths).blinded(step.page * PAGE, (step.page + 1) * PAGE)
        return Parcel(letters=(self._letters.write(self._senders, page),))

    def blind_again(self, step: BlindAgain) -> Parcel:
        """The leader sends nothing, but does its own half of the work at the same time."""
        tags = [self._tags_of(sender, step) for sender in self._senders]
        if self._place == LEADER:
            return Parcel()
        return Parcel(letters=(self._letters.write([LEADER], tags[0]),))

    def compare(self, step: Compare) -> Parcel:
        if self._place != LEADER:
            return Parcel()
        lengths = step.pages[0][0].blinded.lengths
        found = [np.arange(lengths[LEADER])]
        for partner in self._senders:
            own = b"".join(self._letters.read(partner, inbox[partner]) for _, inbox in step.pages)
            if len(own) != TAG * lengths[LEADER]:
                raise ValueError(f"participant {partner} returned a list of another length")
            theirs = b"".join(self._tags_of(partner, page) for page, _ in step.pages)
            found.append(places_in(own, theirs))
        common = np.array(found)[:, np.min(found, axis=0) >= 0]
        seed, letters = derive(self._secret, b"coins"), []
        for owner, (places, length) in enumerate(zip(common, lengths, strict=True)):
            padded = np.pad(places, (0, length - len(places)), constant_values=_END)
            letters.append(self._letters.write([owner], seed + padded.astype("<u4").tobytes()))
        return Parcel(letters=tuple(letters))

    def shared(self, shared: Shared) -> tuple[Places, bytes]:
        """The index of each shared id, in the common order, and the seed of the common coins."""
        letter = self._letters.read(LEADER, shared.compared[LEADER])
        places = np.frombuffer(letter[_SEED:], "<u4")
        ids = self._list(shared.lengths).order[places[places != _END]]
        if len(np.unique(ids)) < len(ids) or ids.max(initial=-1) >= len(self._ids):
            raise ValueError("the leader named an id twice, or a dummy")
        return ids, letter[:_SEED]

    def _list(self, lengths: Sequence[int]) -> IdList:
        self._own = self._own or IdList(self._ids, lengths[self._place], self._job, self._secret)
        return self._own

    def _tags_of(self, sender: int, step: BlindAgain) -> bytes:
        lengths, page = step.blinded.lengths, step.blinded.page
        if (sender, page) not in self._tags:
            points = self._letters.read(sender, step.inbox[sender])
            if len(points) != POINT * min(max(lengths[sender] - page * PAGE, 0), PAGE):
                raise ValueError(f"participant {sender} sent more or fewer ids than it counted")
            self._tags[sender, page] = self._list(lengths).blinded_again(points)
        return self._tags[sender, page]
