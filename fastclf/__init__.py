"""The classical classifiers, compiled for large data sets, with scikit-learn's interface.

The public names are those in `__all__`, `fastclf.distributed` and `fastclf.plot`. Every other
module path may change.
"""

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

__version__ = "0.1.0"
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
