"""scikit-learn's steps that learn a few numbers for each column, fitted from all chunks.

Each has a function that measures one chunk, and one that fits the step from the merged results.
That first lets the step's own `fit` see a few rows, to check its parameters and record the columns.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array
from sklearn.utils.sparsefuncs import min_max_axis

from .._core.jit import Array
from ._step_input import with_columns_of

_FLOATS = np.float64, np.float32, np.float16


class Moments(NamedTuple):
    """Each column's weight, mean and variance, without its missing values."""

    weights: Array
    means: Array
    variances: Array

    def merged(self, other: "Moments") -> "Moments":
        """Return those of both parts' rows."""
        weights, gaps = self.weights + other.weights, other.means - self.means
        share = np.divide(other.weights, weights, np.zeros(len(weights)), where=weights > 0)
        variances = (1 - share) * (self.variances + share * gaps**2) + share * other.variances
        return Moments(weights, self.means + share * gaps, variances)


class Range(NamedTuple):
    """Each column's least and greatest value, or NaN if it has none."""

    n_rows: int
    lows: Array
    highs: Array

    def merged(self, other: "Range") -> "Range":
        """Return that of both parts' rows."""
        lows, highs = np.fmin(self.lows, other.lows), np.fmax(self.highs, other.highs)
        return Range(self.n_rows + other.n_rows, lows, highs)


def measure_moments(step: Any, X: Any, weights: Array | None) -> Moments:
    """Measure a chunk for a `StandardScaler`."""
    X = _as_floats(X).astype(np.float64, copy=False)
    if weights is not None and not weights.any():
        return Moments(*np.zeros((3, X.shape[1])))
    with np.errstate(invalid="ignore", divide="ignore"):  # in a column without a value
        own = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
    seen = np.broadcast_to(own.n_samples_seen_, X.shape[1])
    return Moments(seen, np.where(seen, own.mean_, 0), np.where(seen, own.var_, 0))


def fit_standard_scaler(step: Any, rows: Any, moments: Moments) -> None:
    """Fit a `StandardScaler`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        step.fit(rows)
    seen = moments.weights
    means, variances = (np.where(seen, own, np.nan) for own in moments[1:])
    step.n_samples_seen_ = seen[0] if np.ptp(seen) == 0 else seen.copy()
    if step.with_mean or step.with_std:
        step.mean_ = means
    if step.with_std:
        # A variance within the rounding of its sums is that of a constant, which keeps its scale.
        rounding = seen * np.finfo(np.float64).eps
        is_constant = variances <= rounding * variances + (rounding * means) ** 2
        step.var_, step.scale_ = variances, np.where(is_constant, 1, np.sqrt(variances))


def measure_range(step: Any, X: Any, weights: Array | None) -> Range:
    """Measure a chunk for a `MinMaxScaler` or a `MaxAbsScaler`."""
    X = _as_floats(X)
    if sparse.issparse(X):
        return Range(X.shape[0], *min_max_axis(X, axis=0, ignore_nan=True))
    return Range(len(X), np.fmin.reduce(X), np.fmax.reduce(X))


def fit_range_scaler(step: Any, rows: Any, found: Range) -> None:
    """Fit either, to two rows that have the same range."""
    step.fit(_table_like(rows, np.array([found.lows, found.highs])))
    step.n_samples_seen_ = found.n_rows


def measure_means(step: Any, X: Any, weights: Array | None) -> list[Any]:
    """Return a chunk's rows, and each column's known values and their sum, for a mean imputer."""
    X = _as_floats(X).astype(np.float64, copy=False)
    missing = {"missing_values": _gap(step)}
    n_known = X.shape[0] - _column_sums(
        MissingIndicator(**missing, features="all").fit_transform(X)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        means = SimpleImputer(**missing, keep_empty_features=True).fit(X).statistics_
    return [X.shape[0], n_known, n_known * means]


def fit_mean_imputer(step: Any, rows: Any, sums: list[Any]) -> None:
    """Fit a `SimpleImputer`, first to two rows that have gaps in the same columns."""
    n_rows, n_known, totals = sums
    gap = _gap(step)
    stand_ins = np.where([n_known > 0, n_known == n_rows], float(gap != 1), gap)
    dtype = _as_floats(rows).dtype
    step.fit(_table_like(rows, stand_ins.astype(dtype)))
    np.divide(totals, n_known, step.statistics_, where=n_known > 0, casting="same_kind")


def measure_documents(step: Any, X: Any, weights: Array | None) -> list[Any]:
    """Return a chunk's rows, and those that have each column, for a `TfidfTransformer`."""
    X = sparse.csr_array(X)
    return [X.shape[0], np.bincount(X.indices, minlength=X.shape[1])]


def fit_tfidf(step: Any, rows: Any, sums: list[Any]) -> None:
    """Fit a `TfidfTransformer`."""
    n_documents, counts = sums
    with np.errstate(divide="ignore"):
        step.fit(rows)
    if step.use_idf:
        idf = 1 + np.log((n_documents + step.smooth_idf) / (counts + step.smooth_idf))
        step.idf_ = idf.astype(step.idf_.dtype)


def _as_floats(X: Any) -> Any:
    return check_array(X, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite="allow-nan")


def _gap(imputer: Any) -> Any:
    """Return what marks a missing value among floats, where None and pandas' NA have become NaN."""
    return imputer.missing_values if isinstance(imputer.missing_values, Real) else np.nan


def _column_sums(X: Any) -> Array:
    return np.asarray(X.sum(axis=0)).ravel()


def _table_like(rows: Any, values: Array) -> Any:
    """Return `values` in the form of `rows`: sparse, with its names, or as they are."""
    if sparse.issparse(rows):
        return sparse.csr_array(values)
    return with_columns_of(rows, list(values.T))
