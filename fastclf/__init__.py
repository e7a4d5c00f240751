"""The classical classifiers, compiled for large data sets, with scikit-learn's interface.

The public names are those in `__all__`, `fastclf.distributed` and `fastclf.plot`. Every other
module path may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._version import __version__ as __version__

if TYPE_CHECKING:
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


_HOMES = {
    "bayes": [
        "BayesNetClassifier",
        "BernoulliNB",
        "GaussianNB",
        "LinearDiscriminantAnalysis",
        "MultinomialNB",
        "QuadraticDiscriminantAnalysis",
    ],
    "hopfield": ["HopfieldClassifier", "HopfieldNetwork", "RecallTrace"],
    "io": ["load", "save"],
    "linear": ["LinearSVC", "Perceptron"],
    "neighbors": ["KNeighborsClassifier", "NearestCentroid"],
    "neural": ["Autoencoder", "EvolvedMLPClassifier", "MLPClassifier", "RecurrentClassifier"],
    "svm": ["LSSVC", "SVC", "QuadraticFeatures", "RBFFeatures", "gram"],
    "tree": ["DecisionTreeClassifier", "export_text"],
}


def __getattr__(name: str) -> Any:
    """Import a family on its first use, so that a program pays only for the models that it has."""
    if name in ("distributed", "plot"):
        return importlib.import_module(f"fastclf.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"fastclf.{home}"), name)
    raise AttributeError(f"module 'fastclf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
