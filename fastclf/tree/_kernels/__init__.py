"""The compiled parts of the decision tree. `fastclf.tree` maps the files."""
