"""The classical classifiers, compiled for large data sets, with scikit-learn's interface.

The public names are those in `__all__`, `fastclf.distributed` and `fastclf.plot`. Every other
module path may change.
"""

import importlib
from typing import Any

from ._version import __version__ as __version__
from .bayes import (
    BayesNetClassifier,
    BernoulliNB,
    GaussianNB,
    LinearDiscriminantAnalysis,
    MultinomialNB,
    QuadraticDiscriminantAnalysis,
)
from .hopfield import HopfieldClassifier, HopfieldNetwork, RecallTrace
from .io import load, save
from .linear import LinearSVC, Perceptron
from .neighbors import KNeighborsClassifier, NearestCentroid
from .neural import Autoencoder, EvolvedMLPClassifier, MLPClassifier, RecurrentClassifier
from .svm import LSSVC, SVC, QuadraticFeatures, RBFFeatures, gram
from .tree import DecisionTreeClassifier, export_text

__all__ = [
    "LSSVC",
    "SVC",
    "Autoencoder",
    "BayesNetClassifier",
    "BernoulliNB",
    "DecisionTreeClassifier",
    "EvolvedMLPClassifier",
    "GaussianNB",
    "HopfieldClassifier",
    "HopfieldNetwork",
    "KNeighborsClassifier",
    "LinearDiscriminantAnalysis",
    "LinearSVC",
    "MLPClassifier",
    "MultinomialNB",
    "NearestCentroid",
    "Perceptron",
    "QuadraticDiscriminantAnalysis",
    "QuadraticFeatures",
    "RBFFeatures",
    "RecallTrace",
    "RecurrentClassifier",
    "export_text",
    "gram",
    "load",
    "save",
]


def __getattr__(name: str) -> Any:
    """These two need extras, so they are imported on first use."""
    if name not in ("distributed", "plot"):
        raise AttributeError(f"module 'fastclf' has no attribute {name!r}")
    return importlib.import_module(f"fastclf.{name}")
