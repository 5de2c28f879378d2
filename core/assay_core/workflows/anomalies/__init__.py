"""`assay ask --anomalies`: a model of normal behaviour, learned without labels."""
