"""From columns to numbers: scaling, Fourier features, whitening, texts and images."""
