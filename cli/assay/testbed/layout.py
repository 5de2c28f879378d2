"""What a testbed's home holds. The home itself is its requester's."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from assay_core.base.disk import write_atomically
from assay_core.base.errors import InputError, NotFoundError, StorageError, describe
from assay_core.base.frozen import Frozen

Kind = Literal["chain", "supernode", "node"]
HOST = "127.0.0.1"


class Place(Frozen):
    """One process of the testbed."""

    role: Kind
    name: str
    port: int = 0
    attack: str | None = None
    """What a hostile provider does."""

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def folder(self, home: Path) -> Path:
        return home / "chain" if self.role == "chain" else home / f"{self.role}s" / self.name


class Layout(Frozen):
    """The members of a testbed and their places, as its layout file holds them."""

    format: Literal[1] = 1
    places: tuple[Place, ...]

    @classmethod
    def load(cls, home: Path) -> Layout:
        path = layout_file(home)
        if not path.exists():
            raise NotFoundError(
                "no_testbed", f"{home} holds no testbed. Start one with `assay up FILE...`."
            )
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise StorageError("unknown_format", f"{path}: {describe(error)}") from None

    def save(self, home: Path) -> None:
        write_atomically(layout_file(home), self.model_dump_json(indent=2).encode())

    def attacked(self, attacks: Mapping[str, str]) -> Layout:
        """With these providers hostile, by name, and all others honest."""
        names = [place.name for place in self.of("node")]
        if unknown := sorted(attacks.keys() - set(names)):
            raise InputError(
                "unknown_provider",
                f"--attack names {unknown[0]!r}, and the providers are {', '.join(names)}.",
            )
        places = (p.model_copy(update={"attack": attacks.get(p.name)}) for p in self.places)
        return Layout(places=tuple(places))

    def of(self, role: Kind) -> list[Place]:
        return [place for place in self.places if place.role == role]


def layout_file(home: Path) -> Path:
    return home / "testbed.json"
