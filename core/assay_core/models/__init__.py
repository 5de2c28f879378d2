"""The model file, and a folder for each family of models."""
