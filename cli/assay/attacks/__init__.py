"""Hostile providers, for trying the defence on a testbed or in a simulation."""
