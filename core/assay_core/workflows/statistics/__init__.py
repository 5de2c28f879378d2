"""The workflow that describes one column across plants."""
