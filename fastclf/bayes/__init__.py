"""Bayesian classifiers: a model of each class, from statistics that add up over batches.

_gaussian    GaussianNB
_counts      MultinomialNB and BernoulliNB

_linear      LinearDiscriminantAnalysis
_quadratic   QuadraticDiscriminantAnalysis
_scatters    their statistics
_covariance  shrinking and whitening a covariance matrix

_network     BayesNetClassifier
_columns     from the user's columns to codes: categories and bins
_structure   its graph: the user's, or the best tree
_inference   summing out missing values

_kernels     counts (for each class), ellipses (whitened distances), families (the network's tables)
"""

from ._counts import BernoulliNB, MultinomialNB
from ._gaussian import GaussianNB
from ._linear import LinearDiscriminantAnalysis
from ._network import BayesNetClassifier
from ._quadratic import QuadraticDiscriminantAnalysis

__all__ = [
    "BayesNetClassifier",
    "BernoulliNB",
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "MultinomialNB",
    "QuadraticDiscriminantAnalysis",
]
