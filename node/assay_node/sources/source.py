"""A data set's source: where its rows come from, and on which schedule."""

from __future__ import annotations

import math
import shutil
import time
from pathlib import Path
from typing import Literal

from pydantic import Field

from assay_core.base.disk import write_atomically
from assay_core.base.frozen import Frozen
from assay_core.data.mqtt import Subscription
from assay_core.data.servers import Server
from assay_node.datasets.batches import damaged
from assay_node.sources.opc_ua import History
from assay_node.sources.sql import Query

_LEAD_SECONDS = 60.0


class Topic(Frozen):
    """An MQTT topic whose messages are JSON."""

    kind: Literal["mqtt"] = "mqtt"
    server: Server
    topic: str
    session: str
    """The client id, under which the broker keeps messages while the provider is away."""

    def subscription(self) -> Subscription:
        return Subscription(self.server, self.topic, self.session)


class Source(Frozen):
    """What `assay node connect` stores. It holds no secret, and none of it is public."""

    format: Literal[1] = 1
    origin: Query | Topic | History = Field(discriminator="kind")
    key: tuple[str, ...]
    """The columns that tell one row from another."""
    every: float = Field(ge=1)
    late: float = Field(ge=0)
    """Each reading goes back this many seconds before the last, for rows that were written late."""
    connected: float = Field(default_factory=time.time)

    def next_due(self, now: float) -> float:
        """The first multiple of `every` whose reading has not yet begun."""
        return (math.floor((now + self.lead) / self.every) + 1) * self.every

    @property
    def lead(self) -> float:
        """A reading begins this long before it is due, so that its duration does not show."""
        return min(self.every / 2, _LEAD_SECONDS)

    def save(self, folder: Path) -> None:
        write_atomically(folder / "source.json", self.model_dump_json(indent=2).encode())

    @classmethod
    def load(cls, folder: Path) -> Source | None:
        try:
            return cls.model_validate_json((folder / "source.json").read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            raise damaged(folder / "source.json") from None

    @staticmethod
    def remove(folder: Path) -> None:
        (folder / "source.json").unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
