"""Giving a chain back the blocks that it lost, before any member of a testbed starts."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from assay_core.base.errors import AssayError
from assay_core.config.home import Home


def restore_from(homes: Sequence[Home], height: int) -> None:
    """Each home that has seen a later block connects, until none of them can add one.

    What is still missing then is named by the first command that needs the chain.
    """
    ahead, restored = [home for home in homes if _head(home) > height], True
    while ahead and restored:
        restored = False
        for home in ahead:
            chain = home.network.chain()
            with suppress(AssayError):
                chain.height()
            chain.disconnect()
            restored |= bool(chain.backup and chain.backup.restored)


def _head(home: Home) -> int:
    with suppress(AssayError):
        return backup.head() if (backup := home.network.backup()) else 0
    return 0
