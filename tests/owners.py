"""The owners of a join, each with its real privacy filter, answering steps that a test makes up."""

import math

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from assay_core.privacy import joint
from assay_core.privacy.parcels import Parcel
from assay_core.protocol.details import public_hex
from assay_node.joins.letters import Letters
from assay_node.privacy.joined import JoinedRows


class Owners:
    def __init__(self, *tables, seed=0):
        keys = [X25519PrivateKey.from_private_bytes(bytes([1 + at]) * 32) for at in range(4)]
        publics = [public_hex(key) for key in keys[: len(tables)]]
        self.letters = [Letters(keys[at], at, publics, "job") for at in range(len(tables))]
        self.tables, self._secret = tables, bytes([seed]) * 32
        self.restart()

    def restart(self):
        self.rows = [
            JoinedRows(table, "lot", None, letters, self._secret)
            for table, letters in zip(self.tables, self.letters, strict=True)
        ]

    def answer(self, step):
        return {at: Parcel.from_bytes(own.answer(step)) for at, own in enumerate(self.rows)}

    def match(self, lengths, most=None, between=lambda: None):
        pages = []
        for page in range(math.ceil(max(lengths) / joint.PAGE)):
            blind = joint.Blind(name="blind", lengths=lengths, page=page)
            again = joint.BlindAgain(name="again", blinded=blind, inbox=self.answer(blind))
            between()
            pages.append((again, self.answer(again)))
        between()
        compared = self.answer(joint.Compare(name="compare", pages=pages))
        return joint.Shared(lengths=lengths, compared=compared, most=most)
