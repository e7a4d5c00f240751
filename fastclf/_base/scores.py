"""Linear scores, and probabilities that agree with the verdict."""

import numpy as np
from scipy import sparse

from .._core.affine import affine_scores
from .._core.jit import Array, read_only
from .._core.rows import facing, slice_rows, values_of
from .._core.scan import find_largest
from .._core.simd import aligned_zeros
from .inputs import Table, as_dense, as_rows, require_finite
from .threads import Jobs, spells, team_for

_CHUNK_ROWS = 256
_MANY_ROWS = 1024


def linear_scores(X: Table, coef: Table, intercept: Array, n_jobs: Jobs) -> Array:
    """Return `X @ coef.T + intercept`. It notices NaN in `X`, which needs no check of its own."""
    if coef.shape != (len(intercept), X.shape[1]):
        raise ValueError(
            f"coef_ has the shape {coef.shape}, but X and intercept_ call for "
            f"{len(intercept), X.shape[1]}."
        )
    if sparse.issparse(coef):
        require_finite(X, n_jobs)
        products = X @ coef.T
        scores = (as_dense(products)) + intercept
    else:
        rows, dtype = as_rows(X), np.result_type(X.dtype, coef.dtype)
        weights = np.ascontiguousarray(facing(rows, coef), dtype)
        if X.shape[0] > _MANY_ROWS and isinstance(X, np.ndarray):
            weights = np.add(weights, 0, out=aligned_zeros(weights.shape, dtype))
        weights = read_only(weights)
        biases = read_only(np.ascontiguousarray(intercept, dtype))
        scores = np.empty((X.shape[0], len(coef)), dtype)
        work = (len(values_of(rows)) + 32 * len(scores)) * len(coef)
        with team_for(n_jobs, work) as team:
            for spell in spells(len(scores), work / len(scores)):
                part = scores[spell]
                affine_scores(
                    team, len(part), _CHUNK_ROWS, slice_rows(rows, spell), weights, biases, part
                )
    require_finite_scores(scores, X, n_jobs)
    return scores


def require_finite_scores(scores: Array, X: Table, n_jobs: Jobs) -> None:
    if not np.isfinite(scores).all():
        require_finite(X, n_jobs)
        raise ValueError(
            f"X holds values so large that the model's scores overflow {scores.dtype}. "
            "Scale it as the training data was scaled."
        )


def class_scores(scores: Array, seen: Array) -> Array:
    """Shape one-vs-rest scores as `decision_function` does. Classes not `seen` come last."""
    if seen.all() or not seen.any():
        return scores[:, 0] if len(seen) == 2 else scores
    if len(seen) == 2:
        return (1 if seen[1] else -1) * (1 + np.abs(scores[:, 0]))
    lowest = scores[:, seen].min(axis=1, keepdims=True)
    return np.where(seen, scores, lowest - np.abs(lowest) - 1)


def verdicts_of(scores: Array, n_jobs: Jobs = 1) -> Array:
    if scores.ndim == 1:
        return (scores > 0).astype(np.intp)
    if len(scores) < _MANY_ROWS or not scores.flags.c_contiguous:
        return scores.argmax(axis=1)
    verdicts = np.empty(len(scores), np.intp)
    with team_for(n_jobs, 5 * scores.size) as team:
        find_largest(team, len(scores), _MANY_ROWS, scores, verdicts)
    return verdicts


def keep_verdict(probabilities: Array, verdicts: Array) -> Array:
    """Where rounding ties another class with the predicted one, lift that one by the last bit."""
    rows = np.flatnonzero(probabilities.argmax(axis=1) != verdicts)
    probabilities[rows, verdicts[rows]] = np.nextafter(probabilities[rows].max(axis=1), np.inf)
    return probabilities
