"""The products of each two columns."""

import itertools
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from ..._base import constraints
from ..._base.blocks import open_source
from ..._base.inputs import as_rows, check_table, require_finite
from ..._base.memory import require_memory
from ..._base.slicing import slices
from ..._base.sparse_interface import in_sparse_interface
from ..._base.state import fitting, on_snapshot, require_fitted
from ..._base.threads import pool_for
from ..._core.jit import Array
from ..._core.rows import Csr, Matrix, slice_rows, values_of
from ._kernels.products import ROOT_TWO, QuadraticTerms, multiply_dense, multiply_sparse

_MOST_COLUMNS = 2**31
_CHUNK_VALUES = 2**19  # a huge page or more, so that threads don't wait on each other's faults
_BYTES_PER_NAME = 80


class QuadraticFeatures(TransformerMixin, BaseEstimator):
    """Map a row of D values to those values and their D² products. Sparse data stays sparse.

    Parameters
    ----------
    compact : bool, default=False
        Whether each product appears once: the squares, then √2 xᵢxⱼ for i < j. Dot products
        are the same as in the full form.
    include_linear : bool, default=True
        Whether the row's own values come first. Without them, a dot product is (x·z)².
    n_jobs : int or None, default=None
        The number of threads. None means all cores.

    Attributes
    ----------
    n_output_features_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    RBFFeatures : A radial feature for each of some centres.
    SVC : With `kernel="poly"`, a classifier on such features that never builds them.

    References
    ----------
    - Schölkopf and Smola, "Learning with Kernels", 2002.

    Examples
    --------
    >>> from fastclf import QuadraticFeatures
    >>> QuadraticFeatures().fit_transform([[2, 3]]).tolist()
    [[2.0, 3.0, 4.0, 6.0, 6.0, 9.0]]
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "compact": constraints.BOOLEAN,
        "include_linear": constraints.BOOLEAN,
    }

    def __init__(
        self, *, compact: bool = False, include_linear: bool = True, n_jobs: int | None = None
    ) -> None:
        self.compact = compact
        self.include_linear = include_linear
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the number and the names of the columns.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            Any rows with those columns.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        n_columns = int(open_source(self, X, reset=True).shape[1])
        if n_columns > _MOST_COLUMNS:
            raise ValueError(f"X has {n_columns:,} columns; the limit is 2**31. Drop empty ones.")
        self._terms = QuadraticTerms(bool(self.compact), bool(self.include_linear))
        self.n_output_features_ = self._count_terms(n_columns)
        return self

    @on_snapshot  # and not in blocks: the result dwarfs any copy of X, and may be sparse
    def transform(self, X: Any) -> Any:
        """Return each row's values and their products.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The rows to map.

        Returns
        -------
        ndarray or CSR matrix of shape (n_samples, n_output_features)
            The features, in the precision of `X`, and sparse if that is. A sparse result has the
            class that scikit-learn's `sparse_interface` setting names.
        """
        require_fitted(self, "n_output_features_")
        X = check_table(self, X, reset=False, finite=False)
        values = values_of(as_rows(X))
        largest = np.maximum(values.max(initial=0), -values.min(initial=0))
        if not largest < (float(np.finfo(X.dtype).max) / ROOT_TWO) ** 0.5:
            require_finite(X, self.n_jobs)
            raise ValueError(f"X holds values whose squares overflow {X.dtype}. Scale it.")
        shape = X.shape[0], self._count_terms(X.shape[1])
        if sparse.issparse(X):
            return in_sparse_interface(sparse.csr_array(self._transform_sparse(X, shape), shape))
        return self._transform_dense(X, shape)

    @on_snapshot
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the features.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None
            The columns' names. None means those seen in `fit`, or else "x0", "x1" and so on.

        Returns
        -------
        ndarray of shape (n_output_features,)
            Names such as "a", "a^2" and "a b". The compact form's √2 isn't in them.
        """
        require_fitted(self, "n_output_features_")
        require_memory(_BYTES_PER_NAME * self.n_output_features_, "The names", "Do without them.")
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features).tolist()
        columns = range(len(names))
        pairs: Any = itertools.product(columns, columns)
        if self._terms.is_compact:
            pairs = [*zip(columns, columns, strict=True), *itertools.combinations(columns, 2)]
        products = [f"{names[i]}^2" if i == j else f"{names[i]} {names[j]}" for i, j in pairs]
        return np.array(names * self._terms.has_linear + products, object)

    def _count_terms(self, n_values: Any) -> Any:
        """Return how many terms a row of `n_values` has, or each of an array of such rows."""
        n_products = n_values * (n_values + 1) // 2 if self._terms.is_compact else n_values**2
        return n_products + n_values * self._terms.has_linear

    def _require_room(self, n_values: float, value_bytes: int) -> None:
        cure = "Transform fewer rows at a time, or use kernel='poly' in SVC or LSSVC."
        require_memory(n_values * value_bytes, "The quadratic features", cure)

    def _transform_dense(self, X: Array, shape: tuple[int, int]) -> Array:
        self._require_room(shape[0] * shape[1], X.itemsize)
        out, rows, size = np.empty(shape, X.dtype), as_rows(X), -(-_CHUNK_VALUES // shape[1])
        pool = pool_for(self.n_jobs, 2 * out.size)
        for span in slices(len(X), 10 * shape[1]):
            multiply_dense(pool, len(out[span]), size, self._terms, rows[span], out[span])
        return out

    def _transform_sparse(self, X: Matrix, shape: tuple[int, int]) -> tuple[Array, Array, Array]:
        """Return the data, indices and indptr of the features."""
        rows = as_rows(X)
        counts = self._count_terms(np.diff(rows.indptr))
        n_values = counts.sum(dtype=float)
        index = np.dtype(np.int32 if max(n_values, shape[1]) < 2**31 else np.int64)
        self._require_room(n_values, X.dtype.itemsize + index.itemsize)
        indptr = np.concatenate([[0], counts.cumsum()])
        indices, data = np.empty(indptr[-1], index), np.empty(indptr[-1], X.dtype)
        out, size = Csr(data, indices, indptr, shape), 1 + int(_CHUNK_VALUES / (1 + counts.mean()))
        pool = pool_for(self.n_jobs, 4 * n_values)
        for values in slices(len(data), 20):  # since some rows may hold most of them
            span = slice(*indptr[:-1].searchsorted([values.start, values.stop]).tolist())
            own, products = slice_rows(rows, span), slice_rows(out, span)
            multiply_sparse(pool, len(counts[span]), size, self._terms, own, products)
        return data, indices, indptr.astype(index)
