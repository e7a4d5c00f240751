"""What a row has beside its values: `labels`, `weights`, its place `by_class`, and a `softmax`.

And the levels of those values on a `grid`.
"""
