"""What a row has beside its values: `labels`, `weights`, and its scores' `softmax`."""
