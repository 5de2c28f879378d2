"""A shared model, combined with one plant's own rows. `assay adapt` makes it, and no job does."""

from assay_core.models.family import Family

ADAPTED = Family("adapted", __name__, head="adapted")

NOTICE = (
    "This model holds its owner's data without noise. Keep the file as private as the rows that "
    "it was adapted to."
)
