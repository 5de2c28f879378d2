"""A linear head on fixed features."""
