"""The cryptography of a join: letters to partners, the intersection and encrypted products."""
