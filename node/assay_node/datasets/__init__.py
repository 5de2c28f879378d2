"""A provider's data sets, their batches and their registration."""
