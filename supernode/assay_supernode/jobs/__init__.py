"""A job, from the owners' consents to its block."""
