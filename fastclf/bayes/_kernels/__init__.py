"""The compiled parts of the Bayesian classifiers. `fastclf.bayes` maps the files."""
