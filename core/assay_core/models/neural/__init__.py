"""Small neural networks, trained by DP-SGD with local steps."""
