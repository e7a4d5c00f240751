"""The classical classifiers, compiled for large data sets, with scikit-learn's interface.

The public names are those in `__all__`. Every module path below this one may change.
"""

from .hopfield import HopfieldClassifier, HopfieldNetwork, RecallTrace
from .linear import Perceptron
from .neural import Autoencoder, EvolvedMLPClassifier, MLPClassifier, RecurrentClassifier
from .svm import SVC

__version__ = "0.1.0"
__all__ = [
    "SVC",
    "Autoencoder",
    "EvolvedMLPClassifier",
    "HopfieldClassifier",
    "HopfieldNetwork",
    "MLPClassifier",
    "Perceptron",
    "RecallTrace",
    "RecurrentClassifier",
]
