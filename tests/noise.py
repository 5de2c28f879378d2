"""Noise that repeats. Only a patch can give it: no setting seeds a filter."""

import random
import secrets
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch


@contextmanager
def seeded(seed):
    source = random.Random(seed)
    stand_in = SimpleNamespace(
        randbits=source.getrandbits, token_bytes=source.randbytes, token_hex=secrets.token_hex
    )
    with (
        patch("assay_node.privacy.filter.secrets", stand_in),
        patch("assay_node.privacy.ledger.secrets", stand_in),
    ):
        yield
