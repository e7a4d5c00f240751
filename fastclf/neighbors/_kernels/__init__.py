"""The compiled parts of the neighbour classifiers. `fastclf.neighbors` maps the files."""
