"""The kernel machines, in LIBSVM's layout."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._base.inputs import as_dense
from ..._base.precision import SCORE_TOLERANCE
from ..._base.sparse_interface import in_sparse_interface
from ..._core.jit import Array
from ...svm._gram.user_kernels import pick_samples
from . import private
from .conversion import Conversion, refusal

_CERTAIN = 50.0  # log-odds
_COUPLING_ERROR = 0.02  # LIBSVM stops at a residual of 0.005 over the number of classes


def machine(conversion: Conversion) -> None:
    """Convert SVC, NuSVC or OneClassSVM."""
    ours, theirs = conversion.ours, conversion.theirs
    if not len(ours.support_):
        raise refusal(ours, "it has no support vectors, since only one class had rows.")
    theirs.support_ = theirs.support_.astype(np.int32)
    theirs.dual_coef_ = np.array(as_dense(theirs.dual_coef_), float, order="C")
    if sparse.issparse(vectors := theirs.support_vectors_):
        theirs.support_vectors_ = _csr(vectors.data, vectors.indices, vectors.indptr, vectors.shape)
        theirs.dual_coef_ = _all_stored(theirs.dual_coef_)
    else:
        theirs.support_vectors_ = np.ascontiguousarray(vectors, float)
    gamma = ours._kernel_params.gamma if ours._kernel_params else 0.0
    private.set_libsvm(theirs, gamma, ours.n_support_, _sigmoids(conversion))

    conversion.tolerance = SCORE_TOLERANCE
    if callable(ours.kernel):
        # scikit-learn calls the kernel with all training samples, but reads only the support.
        places = np.zeros(ours.shape_fit_[0], np.intp)
        places[ours.support_] = np.arange(len(ours.support_))
        private.set_kernel_samples(theirs, pick_samples(ours._support_samples, places))
        conversion.rows = pick_samples(ours._support_samples, conversion.draws(len(ours.support_)))
    elif ours.kernel == "precomputed":
        conversion.rows = conversion.noise()
    else:
        conversion.rows = conversion.between(theirs.support_vectors_)


def _sigmoids(conversion: Conversion) -> Array | None:
    """Return LIBSVM's A and B, for which P(a pair's first class) = 1 / (1 + exp(A f + B))."""
    ours = conversion.ours
    if getattr(ours, "_sigmoids", None) is None:
        return None
    conversion.differs(
        "Its predict_proba couples our sigmoids by a few of LIBSVM's iterations, and not exactly. "
        "So probabilities differ, by up to about 0.005."
    )
    conversion.errors["predict_proba"] = _COUPLING_ERROR
    first, second = (ours._present[own] for own in np.triu_indices(len(ours.classes_), 1))
    settled = np.column_stack([np.zeros(len(first)), _CERTAIN * (1.0 * second - first)])
    return np.where((first & second)[:, None], -ours._sigmoids, settled)


def _all_stored(table: Array) -> Any:
    """LIBSVM reads a sparse model's coefficients as if they were dense, with their zeros."""
    n_rows, n_columns = table.shape
    columns, starts = np.tile(np.arange(n_columns), n_rows), np.arange(n_rows + 1) * n_columns
    return _csr(table.ravel(), columns, starts, table.shape)


def _csr(values: Array, columns: Array, starts: Array, shape: tuple[int, ...]) -> Any:
    parts = values.astype(float), columns.astype(np.int32), starts.astype(np.int32)
    return in_sparse_interface(sparse.csr_array(parts, shape))
