"""Put off the import of the BLS signatures that `eth-keyfile` takes from `py_ecc`.

That import computes tables, which takes a quarter of a short command's time. Only the keystores of
Ethereum's consensus layer need them. A program that writes those still can, as the library is then
imported on first use.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

_CURVE_PARAMETER = -0xD201000000010000
"""BLS12-381 is defined by this number, from which its order follows."""


def _public_key(secret: int) -> Any:
    return import_module("py_ecc.bls").G2ProofOfPossession.SkToPk(secret)


_NAMES: dict[str, Any] = {
    "py_ecc.bls": SimpleNamespace(G2ProofOfPossession=SimpleNamespace(SkToPk=_public_key)),
    "py_ecc.bls12_381": SimpleNamespace(curve_order=_CURVE_PARAMETER**4 - _CURVE_PARAMETER**2 + 1),
}


@contextmanager
def deferred() -> Iterator[None]:
    """Imports in this block get placeholders that hold the names that `eth-keyfile` takes."""
    placeholders = {name: held for name, held in _NAMES.items() if name not in sys.modules}
    sys.modules.update(placeholders)
    try:
        yield
    finally:
        for name in placeholders:
            del sys.modules[name]
