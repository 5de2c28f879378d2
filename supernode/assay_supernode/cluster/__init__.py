"""Working with the other supernodes."""
