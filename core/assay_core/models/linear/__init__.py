"""A linear head on fixed features."""

from assay_core.models.family import Family

FAMILIES = _, LINEAR, GRAPH = (
    Family("auto", __name__, head="linear", uses_encoder=True),
    Family("linear", __name__, head="linear"),
    Family("graph", __name__, head="linear", needs="text"),
)
