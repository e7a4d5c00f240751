"""From the parameters to a metric, and to the coordinates in which the kernels measure it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._base import constraints
from .._base.memory import require_memory
from .._base.slicing import slices
from .._core.jit import Array, read_only
from .._core.rows import Matrix
from ._kernels.copy import write_unit_rows
from ._kernels.distances import CHEBYSHEV, EUCLIDEAN, HAMMING, MANHATTAN, MINKOWSKI, MetricParams

POWER = constraints.number(lambda value: value > 0, "a number above 0")
_P_BY_NAME: dict[str, float] = {
    **dict.fromkeys(("euclidean", "l2"), 2),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
_NAME_BY_P: dict[float, str] = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
METRICS = "minkowski", "p", *_P_BY_NAME, "cosine", "hamming", "precomputed"
_UNIT_CURE = "Normalise them yourself, and search by the Euclidean metric, which ranks them alike."


def effective_metric(
    metric: Any, p: Any, parameters: Any, owner: str
) -> tuple[Any, dict[str, Any]]:
    """Return the metric's name and parameters, as scikit-learn reports them."""
    parameters = dict(parameters or {})
    is_minkowski = metric in ("minkowski", "p")
    allowed = ("p", "w") if is_minkowski else ()
    if not callable(metric) and (unknown := parameters.keys() - allowed):
        raise ValueError(f"metric_params has {sorted(unknown)}, which {metric!r} doesn't take.")
    if not is_minkowski:
        return metric, parameters
    p, w = parameters.get("p", p), parameters.get("w")
    constraints.require(p, POWER, "p", owner)
    return (_NAME_BY_P[p], {}) if w is None and p in _NAME_BY_P else ("minkowski", {"p": p, "w": w})


class DistanceMetric(NamedTuple):
    """A built-in metric: one that the kernels know, after a change of coordinates."""

    params: MetricParams
    column_scales: Array | None = None  # from Minkowski's weights
    is_cosine: bool = False

    @classmethod
    def named(cls, name: str, parameters: dict[str, Any], n_columns: int) -> "DistanceMetric":
        """Make the metric that `effective_metric` has named."""
        if name == "cosine":  # which is half the squared distance between unit vectors
            return cls(MetricParams(EUCLIDEAN, 1.0, 2.0, EUCLIDEAN), is_cosine=True)
        if name == "hamming":
            return cls(MetricParams(HAMMING, 1.0, float(n_columns), HAMMING))
        p, weights = float(_P_BY_NAME.get(name) or parameters["p"]), parameters.get("w")
        kind = {1: MANHATTAN, 2: EUCLIDEAN, math.inf: CHEBYSHEV}.get(p, MINKOWSKI)
        bound_kind = MANHATTAN if p <= 1 else EUCLIDEAN if p <= 2 else CHEBYSHEV
        params = MetricParams(kind, 1.0 if kind == CHEBYSHEV else p, 1.0, bound_kind)
        if weights is None:
            return cls(params)
        weights = np.array(weights, np.float64)
        if weights.shape != (n_columns,) or not 0 <= weights.min() <= weights.max() < math.inf:
            raise ValueError(f"w must hold a weight of at least 0 for all {n_columns} columns.")
        with np.errstate(over="ignore"):
            scales = weights ** (1 / p) * (weights > 0)
        if scales.max() == math.inf or np.count_nonzero(scales) < np.count_nonzero(weights):
            raise ValueError("w ** (1 / p) is beyond float64. Bring w nearer to 1, or raise p.")
        return cls(params, scales)

    def transform(self, X: Matrix, *, is_query: bool) -> Matrix:
        """Return the rows in the coordinates in which the kernels measure them."""
        if self.column_scales is not None:
            return _times(X, self.column_scales[None])
        if not self.is_cosine:
            return X
        # A row of zeros is at right angles to all others: it gets an axis of its own.
        if sparse.issparse(X):
            return _sparse_unit_rows(X.astype(np.float64), is_query)
        require_memory(8 * len(X) * (X.shape[1] + 2), "The rows at unit length", _UNIT_CURE)
        out = np.zeros((len(X), X.shape[1] + 2))
        for span in slices(len(X), 20 * X.shape[1]):
            rows = read_only(np.ascontiguousarray(X[span]))
            write_unit_rows(rows, X.shape[1] + is_query, out[span])
        return out


def _sparse_unit_rows(X: Matrix, is_query: bool) -> Matrix:
    maxima = abs(X).max(axis=1).toarray().reshape(-1, 1)
    X = _times(X, 1 / np.where(maxima > 1e-300, maxima, 1))  # so that no square overflows
    norms = np.sqrt((X * X).sum(axis=1))[:, None]
    extra_axes = sparse.csr_array((norms == 0) * np.eye(2)[int(is_query)])
    return sparse.hstack([_times(X, 1 / np.where(norms, norms, 1)), extra_axes], "csr")


def pairwise_distances(metric: Callable[[Any, Any], float], queries: Matrix, X: Matrix) -> Array:
    """Call `metric` on each query and each row, as dense float64. Return (queries, rows)."""
    queries, X = (table.astype(np.float64, copy=False) for table in (queries, X))
    distances = np.array(
        [[metric(query, row) for row in _dense_rows(X)] for query in _dense_rows(queries)], float
    )
    if distances.ndim != 2 or not (distances >= 0).all():
        raise ValueError("The metric must return one number of at least 0, and never NaN.")
    return distances


def _dense_rows(X: Matrix) -> Iterator[Array]:
    return (row.toarray().ravel() if sparse.issparse(row) else row for row in X)


def _times(X: Matrix, factors: Array) -> Matrix:
    return X.multiply(factors).tocsr() if sparse.issparse(X) else X * factors
