"""Finding poisoned and mislabelled rows in an owner's file, from a small trusted sample."""
