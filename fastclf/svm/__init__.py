"""Kernel machines, which see the data only through the similarity of two rows, and feature maps.

_similarity     the parameters that choose a kernel, and the kernels that users bring
_frame          the origin, and the form that suits the rows: dense, thin, bytes or sparse
_space          the data made ready for Gram values: its precision and its allocations
_basis          the Gram matrix of any rows against some centres

_svc            the estimator
_pairs          one-vs-one: which pairs run together, and how their solutions form a model
_solver         one pair's dual problem: descent, shrinking and the memory that they use
_probability    sigmoids on held-out decisions, and their coupling
_expansion      decisions of a fitted model

_lssvc          the estimator
_machine        its routes under a kernel: exact, Nyström, pruned
_least_squares  its linear systems
_deflation      a change of basis that lets Nyström's method multiply in float32

_gram, _rbf_features, _quadratic_features  the public function and the two transformers

_kernels        gram (values), postings (those of sparse rows), matrix (whole Gram matrices),
                moments (sums over rows), smo (a block), descent (block after block), residuals (the
                update and its row cache), decision (prediction), features (products of columns)
"""

from ._gram import gram
from ._lssvc import LSSVC
from ._quadratic_features import QuadraticFeatures
from ._rbf_features import RBFFeatures
from ._svc import SVC

__all__ = ["LSSVC", "SVC", "QuadraticFeatures", "RBFFeatures", "gram"]
