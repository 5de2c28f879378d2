"""The quality report: how the delivered model does on rows that it was not trained on.

Every figure has a 95% interval that covers the privacy noise and the number of rows, or is null
where it could not be measured. The report stands in the model file, so it uses exact arithmetic.
"""
