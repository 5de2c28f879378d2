"""Vertical learning: owners who hold different columns for the same ids train one model."""
