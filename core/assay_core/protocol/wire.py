"""Messages and transcripts as MessagePack, which carries bytes as they are."""

from __future__ import annotations

from typing import TypeVar

import msgpack
from pydantic import BaseModel, ValidationError

from assay_core.errors import ProtocolError, describe

Message = TypeVar("Message", bound=BaseModel)

MAX_MESSAGE = 2**30


def pack(message: BaseModel) -> bytes:
    return bytes(msgpack.packb(message.model_dump()))


def unpack(kind: type[Message], content: bytes | str) -> Message:
    try:
        return kind.model_validate(msgpack.unpackb(content))
    except ValidationError as error:
        cause = describe(error)
    except (ValueError, TypeError) as error:
        cause = str(error) or type(error).__name__
    raise ProtocolError("malformed_message", f"This is no {kind.__name__}: {cause}.")
