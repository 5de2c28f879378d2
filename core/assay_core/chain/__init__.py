"""The contract's records, their signatures, and a client for any EVM chain."""
