"""Small neural networks, trained by DP-SGD with local steps."""

from assay_core.learning.neural.planning import check, prepare

__all__ = ["check", "prepare"]
