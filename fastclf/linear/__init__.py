"""Linear classifiers: one hyperplane for each class against the rest.

_hyperplanes  what both estimators do once they are fitted

_perceptron   the estimator
_units        its weights while they train: their layout over threads and shards, and one epoch
_schedule     when each unit slows down and stops

_linear_svc   the estimator
_problem      what its solvers are given, and what they return
_routes       which solver runs, and what a stream keeps
_newton       the primal solver, and in _hessians its directions
_passes       the same for rows that come part by part
_ascent       the dual solver
_origin       when to warn that the columns need centring

_kernels      online (the perceptron's update), margins (the squared hinge and its line search),
              lasso (Newton's step under the L1 penalty), dual (coordinate ascent)
"""

from ._linear_svc import LinearSVC
from ._perceptron import Perceptron

__all__ = ["LinearSVC", "Perceptron"]
