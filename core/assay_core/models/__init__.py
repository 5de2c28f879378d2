"""The model file, the registry, and a folder for each family of models."""
