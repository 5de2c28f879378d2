"""Scoring rows as they arrive, and watching them for drift."""
