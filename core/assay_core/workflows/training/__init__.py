"""The workflow that trains a model."""
