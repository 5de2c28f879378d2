"""What a supernode keeps on disk."""
