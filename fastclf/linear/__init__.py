"""Linear classifiers: one hyperplane for each class against the rest.

_perceptron  the estimator
_units       its weights while they train: their layout over threads and shards, and one epoch
_schedule    when each unit slows down and stops
_kernels     online (the update on each row)
"""

from ._perceptron import Perceptron

__all__ = ["Perceptron"]
