"""What a release is, and what it costs."""
