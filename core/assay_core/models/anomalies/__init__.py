"""A model of normal behaviour. It gives each row an anomaly score, and needs no labels."""

from assay_core.models.family import Family

ANOMALIES = Family("anomalies", __name__, head="anomalies")
