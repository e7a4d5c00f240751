"""Linear scores, and probabilities that agree with the prediction."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from .._core.affine import affine_scores, panel_scores
from .._core.jit import Array, read_only
from .._core.rows import Csr, Matrix, oriented, slice_rows
from .._core.scan import argmax_rows
from .._core.simd import aligned_zeros
from .._core.tile import register_width, round_up, tile_width
from ._kernels.softmax import softmax_rows
from .inputs import are_finite, as_dense, as_rows, in_chunks, require_finite
from .slicing import slices
from .table import Table
from .threads import NJobs, pool_for

_CHUNK_ROWS, _CHUNK_VALUES = 256, 4096
_MANY_ROWS, _CONVERTED_VALUES = 1024, 2**20
# Sparse weights that store this share of their values are made dense, so many values at a time.
_WORTH_FILLING, _FILLED_VALUES = 0.05, 2**22
_MANY_UNITS = 64  # over which NumPy's vectorised arg-max is the faster


def linear_scores(X: Matrix, coef: Matrix, intercept: Array, n_jobs: NJobs) -> Array:
    """Return `X @ coef.T + intercept`. It notices NaN in `X`, which needs no check of its own.

    The scores are those of float64 arithmetic, whatever the dtypes.
    """
    require_weights_for(X, coef, intercept)
    if sparse.issparse(coef):
        require_finite(X, n_jobs)
        scores = _sparse_affine(X, coef, intercept, n_jobs)
    else:
        scores = _affine(as_rows(X), coef, intercept, n_jobs)
    require_finite_scores(scores, X, n_jobs)
    return scores


def require_weights_for(X: Matrix, coef: Matrix, intercept: Array) -> None:
    """Refuse weights of another shape than a kernel would index them by."""
    if coef.shape != (len(intercept), X.shape[1]):
        raise ValueError(
            f"coef_ has the shape {coef.shape}, but X and intercept_ call for "
            f"{len(intercept), X.shape[1]}."
        )


def _sparse_affine(X: Matrix, coef: Matrix, intercept: Array, n_jobs: NJobs) -> Array:
    """Do `linear_scores` for sparse weights."""
    n_units, n_columns = coef.shape
    is_full = coef.size >= _WORTH_FILLING * n_units * n_columns
    if sparse.issparse(X) and is_full and X.size >= n_columns:
        rows, by_unit = as_rows(X), coef.tocsr()
        blocks = [
            _affine(rows, by_unit[span].toarray(order="F"), intercept[span], n_jobs)
            for span in slices(n_units, most=_FILLED_VALUES / n_columns)
        ]
        return np.hstack(blocks)
    weights = coef.T.astype(np.float64, copy=False)
    if isinstance(X, Table):
        spans = slices(len(X), most=_CONVERTED_VALUES / X.shape[1])
        return np.vstack([np.asarray(X[span]) @ weights for span in spans]) + intercept
    return as_dense(X @ weights) + intercept


def _affine(rows: Matrix, coef: Array, intercept: Array, n_jobs: NJobs) -> Array:
    """Do `linear_scores` for dense weights."""
    work = (rows.size + 32 * rows.shape[0]) * len(coef)
    pool = pool_for(n_jobs, work)
    scores = np.empty((rows.shape[0], len(coef)))
    if not isinstance(rows, Csr) and suits_panels(len(rows), coef.shape, np.float64):
        kernel, model = panel_scores, [as_panels(coef, intercept, np.float64)]
    else:
        is_ready = coef.dtype == np.float64 and coef.flags.f_contiguous
        if isinstance(rows, Csr) and rows.size < rows.shape[1] and not is_ready:
            rows, coef = _only_used_weights(rows, coef)
        weights: Array = np.ascontiguousarray(oriented(rows, coef), np.float64)
        if len(scores) > _MANY_ROWS and not isinstance(rows, Csr):
            weights = np.add(weights, 0, out=aligned_zeros(weights.shape, np.float64))
        biases = np.ascontiguousarray(intercept, np.float64)
        kernel, model = affine_scores, [read_only(weights), read_only(biases)]
    for span in slices(len(scores), work / len(scores)):
        part, (own, size) = scores[span], in_chunks(slice_rows(rows, span), pool, _CHUNK_ROWS)
        kernel(pool, len(part), size, own, *model, part)
    return scores


def suits_panels(n_rows: int, shape: tuple[int, ...], dtype: Any) -> bool:
    """Tell whether dense rows are scored faster by `panel_scores`, for weights of that shape.

    The tile may have empty lanes, and its weights must be packed. Without it, each score ends in a
    sum across the lanes. The times are in cycles.
    """
    n_units, n_columns = shape
    if n_rows < _CHUNK_ROWS:
        return False
    product = n_columns / register_width(dtype) / 2
    packing = 5 * n_columns / n_rows
    return round_up(n_units, tile_width(dtype)) * (product + packing + 0.5) < n_units * (
        product + 5
    )


def as_panels(coef: Array, intercept: Array, dtype: Any) -> Array:
    """Pack weights for `panel_scores`."""
    width = tile_width(dtype)
    panels = aligned_zeros((-(-len(coef) // width), coef.shape[1] + 1, width), dtype)
    for panel, span in zip(panels, slices(len(coef), most=width), strict=True):
        count = span.stop - span.start
        panel[:-1, :count], panel[-1, :count] = coef[span].T, intercept[span]
    return read_only(panels)


def _only_used_weights(rows: Csr, coef: Array) -> tuple[Csr, Array]:
    """Give each stored value a column of its own, so that a few rows don't convert all weights."""
    columns = read_only(np.arange(rows.size, dtype=np.uint32))
    return Csr(rows.data, columns, rows.indptr, (rows.shape[0], rows.size)), coef.T[rows.indices].T


def require_finite_scores(scores: Array, X: Matrix, n_jobs: NJobs) -> None:
    """Refuse scores that aren't finite, naming the cause: a bad value in `X`, or overflow."""
    if not are_finite(scores):
        require_finite(X, n_jobs)
        raise ValueError(
            f"X holds values so large that the model's scores overflow {scores.dtype}. "
            "Scale it as the training data was scaled."
        )


def class_scores(scores: Array, seen: Array) -> Array:
    """Shape scores (rows, units) as `decision_function` does. Classes not `seen` come last."""
    is_binary = scores.shape[1] == 1
    if np.count_nonzero(seen) in (0, len(seen)):
        return scores[:, 0] if is_binary else scores
    if is_binary:
        return (1 if seen[1] else -1) * (1 + np.abs(scores[:, 0]))
    lowest = scores[:, seen].min(axis=1, keepdims=True)
    return np.where(seen, scores, lowest - np.abs(lowest) - 1)


def argmax_scores(scores: Array, n_jobs: NJobs = 1) -> Array:
    """Return each row's class code: the first largest score's, or for 1-D scores their sign's."""
    if scores.ndim == 1:
        return (scores > 0).astype(np.intp)
    if len(scores) < _MANY_ROWS or scores.shape[1] > _MANY_UNITS or not scores.flags.c_contiguous:
        return scores.argmax(axis=1)
    predictions = np.empty(len(scores), np.intp)
    pool = pool_for(n_jobs, 5 * scores.size)
    argmax_rows(pool, len(scores), _MANY_ROWS, scores, predictions)
    return predictions


def class_probabilities(
    scores: Array, n_jobs: NJobs, seen: Array | None = None, *, one_vs_rest: bool = False
) -> Array:
    """Turn scores, as `class_scores` shapes them, into float64 probabilities (rows, classes).

    They are the softmax or, under `one_vs_rest`, each logistic output over the outputs' sum. A
    class that is not `seen` gets 0.
    """
    logs = np.asarray(scores, np.float64)
    if logs.ndim == 1:
        logs = np.column_stack([np.zeros(len(logs)), logs])
    elif one_vs_rest:
        logs = log_expit(logs)
    if seen is not None and seen.any() and not seen.all():
        logs = np.where(seen, logs, -np.inf)
    shares, n_classes = np.empty(logs.shape), logs.shape[1]
    inputs = read_only(np.ascontiguousarray(logs)), argmax_scores(scores, n_jobs)
    pool = pool_for(n_jobs, len(logs) * (100 + 10 * n_classes))
    softmax_rows(pool, len(logs), 1 + _CHUNK_VALUES // n_classes, *inputs, shares)
    return shares
