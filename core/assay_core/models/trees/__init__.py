"""Ensembles of decision trees."""

from assay_core.models.family import Family

FAMILIES = (TREES,) = (Family("trees", __name__, head="trees", tables_only=True),)
