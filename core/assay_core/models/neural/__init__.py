"""Small neural networks, trained by DP-SGD with local steps."""

from assay_core.models.family import Family

FAMILIES = MLP, CNN = (
    Family("mlp", __name__, head="mlp", uses_encoder=True, samples_rows=True),
    Family("cnn", __name__, head="cnn", needs="array", uses_encoder=True, samples_rows=True),
)
