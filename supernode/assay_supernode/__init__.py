"""The supernode: REST API, retrieval, coordination, store and console."""
