"""Telling a ledger that crashed from one that was restored from a backup.

With each release the ledger makes a new empty file, records its name and change time, and removes
the one before. No program can set a change time. So a ledger that was put back, alone or with its
folder, names a file that is gone or was changed. A snapshot of a whole disk is not noticed here.
"""

from __future__ import annotations

import secrets
from contextlib import suppress
from pathlib import Path

from assay_core.base.errors import WriteError


class RestoreDetector:
    """The folder of those files. A stamp is a file's name and change time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def make(self) -> str:
        path = self._folder / secrets.token_hex(8)
        try:
            self._folder.mkdir(exist_ok=True, mode=0o700)
            path.touch(mode=0o600, exist_ok=False)
            return _describe(path)
        except OSError as error:
            raise WriteError("write_failed", f"Cannot write {path}: {error.strerror}.") from error

    def is_current(self, stamp: str) -> bool:
        with suppress(OSError):
            return _describe(self._path(stamp)) == stamp
        return False

    def remove(self, stamp: str) -> None:
        self._path(stamp).unlink(missing_ok=True)

    def sweep(self, stamp: str) -> None:
        """Remove all but `stamp`. A crash can leave the one before it behind."""
        for path in self._folder.iterdir():
            if path != self._path(stamp):
                path.unlink()

    def _path(self, stamp: str) -> Path:
        return self._folder / stamp.partition(" ")[0]


def _describe(path: Path) -> str:
    return f"{path.name} {path.stat().st_ctime_ns}"
