"""Predictions for many dense rows, without an array of scores."""

import numpy as np

from .._base.inputs import NotFiniteError, as_rows, in_chunks, require_finite
from .._base.precision import float32_error
from .._base.scores import (
    argmax_scores,
    as_panels,
    linear_scores,
    require_weights_for,
    suits_panels,
)
from .._base.slicing import slices
from .._base.table import Table
from .._base.threads import pool_for
from .._core.jit import Array, read_only
from .._core.rows import Matrix
from .._core.simd import aligned_empty
from ._kernels.predict import UNSURE, Rounding, predict_rows

_CHUNK_ROWS, _MANY_SCORES = 240, 2**13
# Rows that are scored at once: few stay in the first-level cache, and many pay for reading panels.
_FEW_ROWS, _PANEL_ROWS, _LONE_UNIT_ROWS = 16, 48, _CHUNK_ROWS
_FEW_UNITS = 5  # which wait for memory, so that a draft saves less than its bound costs
_SHORT_SUM = 256  # terms, beyond which rounding grows with the square root of their number
_UNDERFLOW = 1e-30  # above all that float32 loses to it
_NO_ROUNDING = Rounding(np.empty(0), 0.0, 0.0)


def suits_kernel(X: Matrix, coef: Matrix) -> bool:
    """Tell whether `predict_codes` takes these, and has enough scores to be worth preparing for."""
    if not (isinstance(X, np.ndarray | Table) and isinstance(coef, np.ndarray)):
        return False
    return len(X) >= max(_CHUNK_ROWS, _MANY_SCORES // len(coef))


def predict_codes(X: Array, coef: Array, intercept: Array, n_jobs: int | None) -> Array:
    """Return the class codes that the `linear_scores` give."""
    require_weights_for(X, coef, intercept)
    codes = _draft_codes(X, coef, intercept, n_jobs)
    if codes[codes.argmin()] != UNSURE:
        return codes
    unsure = np.flatnonzero(codes == UNSURE)
    for span in slices(len(unsure), 100 * (coef.size + 32 * len(coef))):
        try:
            scores = linear_scores(X[unsure[span]], coef, intercept, n_jobs)
        except NotFiniteError:
            require_finite(X, n_jobs)  # which names the row by its place in X
            raise
        codes[unsure[span]] = argmax_scores(scores if len(coef) > 1 else scores[:, 0])
    return codes


def _draft_codes(X: Array, coef: Array, intercept: Array, n_jobs: int | None) -> Array:
    """Predict in float32 where that is faster. Leave `UNSURE` what that can't decide."""
    dtype = X.dtype if len(coef) > _FEW_UNITS else np.dtype(np.float64)
    work = coef.size + 32 * len(coef)
    with np.errstate(over="ignore"):
        if suits_panels(len(X), coef.shape, dtype):
            weights, shape = as_panels(coef, intercept, dtype), (_PANEL_ROWS, len(coef))
        else:
            weights = aligned_empty(coef.shape, dtype)
            weights[:], shape = coef, (len(coef), _FEW_ROWS if len(coef) > 1 else _LONE_UNIT_ROWS)
        model = read_only(weights), read_only(intercept.astype(dtype))
        bound = _float32_rounding(coef, intercept) if dtype == np.float32 else _NO_ROUNDING
    pool, codes = pool_for(n_jobs, work * len(X)), np.empty(len(X), np.intp)
    scratch = aligned_empty((pool.size, *shape), dtype)
    for span in slices(len(X), work):
        own, (rows, size) = codes[span], in_chunks(as_rows(X[span]), pool, _CHUNK_ROWS)
        predict_rows(pool, len(own), size, rows, *model, bound, scratch, own)
    return codes


def _float32_rounding(coef: Array, intercept: Array) -> Rounding:
    sizes = (np.abs(coef).max(axis=0) + _UNDERFLOW).astype(np.float32)
    error = float32_error(max(1.0, coef.shape[1] / _SHORT_SUM) ** 0.5)
    return Rounding(sizes, float(np.abs(intercept).max()) + _UNDERFLOW, error)
