"""A chain for one host: Anvil, behind a gate that journals every transaction."""

from assay.chain.anvil import find_anvil
from assay.chain.server import serve

__all__ = ["find_anvil", "serve"]
