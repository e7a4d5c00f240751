"""The classical classifiers, compiled for large data sets, with scikit-learn's interface.

The public names are those in `__all__`. Every module path below this one may change.
"""

from .hopfield import HopfieldClassifier, HopfieldNetwork, RecallTrace
from .linear import LinearSVC, Perceptron
from .neural import Autoencoder, EvolvedMLPClassifier, MLPClassifier, RecurrentClassifier
from .svm import LSSVC, SVC, QuadraticFeatures, RBFFeatures, gram

__version__ = "0.1.0"
__all__ = [
    "LSSVC",
    "SVC",
    "Autoencoder",
    "EvolvedMLPClassifier",
    "HopfieldClassifier",
    "HopfieldNetwork",
    "LinearSVC",
    "MLPClassifier",
    "Perceptron",
    "QuadraticFeatures",
    "RBFFeatures",
    "RecallTrace",
    "RecurrentClassifier",
    "gram",
]
