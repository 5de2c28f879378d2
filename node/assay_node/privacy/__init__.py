"""The privacy filter and the ledger."""
