"""The `assay` command, the testbed and the chain gate."""
