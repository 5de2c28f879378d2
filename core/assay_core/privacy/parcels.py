"""What an owner releases for a step of a join: values for everyone, and letters for partners."""

from __future__ import annotations

import msgpack
from pydantic import Field

from assay_core.base.errors import ProtocolError
from assay_core.base.frozen import Frozen


class Letter(Frozen):
    """Bytes that only their recipients can read."""

    keys: tuple[tuple[int, bytes], ...] = Field(max_length=16)
    """Each recipient's place in the job, and the letter's key, encrypted to it."""
    body: bytes


class Parcel(Frozen):
    """One owner's release."""

    values: bytes = b""
    """Noisy values on the grid, as in any other release."""
    letters: tuple[Letter, ...] = Field((), max_length=16)

    def to_bytes(self) -> bytes:
        return bytes(msgpack.packb(self.model_dump()))

    @classmethod
    def from_bytes(cls, payload: bytes) -> Parcel:
        try:
            return cls.model_validate(msgpack.unpackb(payload, max_array_len=16, max_map_len=2))
        except (ValueError, TypeError):
            raise ProtocolError(
                "malformed_release", "A release is malformed: it is no parcel."
            ) from None
