"""A toy family of models: a number is predicted as a step function of the first feature."""

from assay_core.models.family import Family

FAMILIES = (Family("staircase", __name__, head="staircase", needs="number"),)
