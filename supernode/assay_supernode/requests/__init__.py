"""A request, from its arrival to its result."""
