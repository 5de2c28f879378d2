"""The requester: client, model verification and audit."""
