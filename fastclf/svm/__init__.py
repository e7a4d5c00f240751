"""Kernel machines: classifiers that see the data only through the similarity of two rows.

_svc          the estimator
_space        the data made ready for Gram values: origin, precision, dense or sparse form
_pairs        one-vs-one: which pairs run together, and how their solutions form a model
_solver       one pair's dual problem: descent, shrinking and the memory that they use
_probability  sigmoids on held-out decisions, and their coupling
_expansion    decisions of a fitted model
_kernels      gram (values), moments (centre and norms), smo (a block), descent (block after
              block), residuals (the update and its row cache), decision (prediction)
"""

from ._svc import SVC

__all__ = ["SVC"]
