"""A model as one ONNX graph of standard operators, from the raw columns to the predictions.

Each module restates a part of `assay_core.learning`, and the tests hold the two against each other.
"""
