"""What a row has beside its values: `labels`, `weights`, its place `by_class`, and a `softmax`."""
