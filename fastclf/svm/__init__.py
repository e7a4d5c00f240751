"""Kernel machines, which see the data only through a kernel function of two rows, and feature maps.

_exact          `SVC`, `NuSVC` and `OneClassSVM`: LIBSVM's dual problem, solved by SMO
_least_squares  `LSSVC` and the ridge classifiers: a squared loss, which makes one linear system
_features       `RBFFeatures` and `QuadraticFeatures`: explicit maps, for linear models
_gram           the Gram matrices under all three, and the public function `gram`

In the names of folders, "kernel" means a compiled function.
"""

from ._exact.nu_svc import NuSVC
from ._exact.one_class import OneClassSVM
from ._exact.svc import SVC
from ._features.quadratic import QuadraticFeatures
from ._features.rbf import RBFFeatures
from ._gram.function import gram
from ._least_squares.lssvc import LSSVC
from ._least_squares.ridge import RidgeClassifier
from ._least_squares.ridge_cv import RidgeClassifierCV

__all__ = [
    "LSSVC",
    "SVC",
    "NuSVC",
    "OneClassSVM",
    "QuadraticFeatures",
    "RBFFeatures",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "gram",
]
