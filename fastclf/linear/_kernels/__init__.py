"""The compiled parts of the linear classifiers. `fastclf.linear` maps the files."""
