"""The commands, one module for each role."""
