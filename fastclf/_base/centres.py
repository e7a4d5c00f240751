"""Each row's distance from each class's centre."""

import numpy as np
from scipy import sparse

from .._core.centres import (
    CentreMetric,
    add_stored_terms,
    measure_across_classes,
    measure_distances,
    measure_zeros,
)
from .._core.classwise import AT_ONCE, PADDING
from .._core.jit import Array, read_only
from .._core.rows import Matrix, slice_rows
from .._core.simd import aligned_zeros
from .._core.tile import register_width, round_up
from .inputs import as_rows, in_chunks
from .slicing import slices
from .table import Table
from .threads import NJobs, pool_for

_CHUNK_WORK = 2**17
_PANEL = 2 * register_width(np.float64)
_WORTH_PANELS, _LEAST_CLASSES = 128, 16  # the rows and classes that pay for packing the centres
_CHUNK_ROWS, _BUFFERED = 32, 2**15  # that share each panel, within so many values
# Sparse rows with over this share of their values stored are measured as dense. Many classes read
# a stored value's centres faster, and double the share.
_DENSE_ENOUGH, _MANY_CLASSES = 0.1, 32
_STORED_WORK = 50  # of fetching the centres' values in one column


def class_distances(X: Matrix, centres: Array, scales: Array, power: int, n_jobs: NJobs) -> Array:
    """Return Σ scale |x - centre|^power, as (rows, classes). NaN in `X` shows in the result.

    `scales` aren't negative, and are (columns,) or like `centres`. Sparse rows read those fastest
    in Fortran's order.
    """
    share = _DENSE_ENOUGH * (1 + (len(centres) >= _MANY_CLASSES))
    if sparse.issparse(X) and X.nnz < share * X.shape[0] * X.shape[1]:
        return _by_stored_values(X, centres, scales, power, n_jobs)
    return _by_all_values(X, centres, scales, power, n_jobs)


def _by_all_values(X: Matrix, centres: Array, scales: Array, power: int, n_jobs: NJobs) -> Array:
    rows, out = as_rows(X), np.empty((X.shape[0], len(centres)))
    work, padded = 2 * (centres.size + 16 * len(centres)), round_up(X.shape[1], PADDING)
    size = round_up(1 + _CHUNK_WORK // work, AT_ONCE)
    if len(out) >= _WORTH_PANELS and _suits_panels(*centres.shape):
        scales = scales if scales.ndim == 2 else np.broadcast_to(scales, (_PANEL, len(scales)))
        kernel, metric = (
            measure_across_classes,
            CentreMetric(_panels(centres), _panels(scales), power),
        )
        size = n_buffered = round_up(
            min(max(size, _CHUNK_ROWS), 1 + _BUFFERED // (padded or 1)), AT_ONCE
        )
    else:
        scales = scales if scales.ndim == 2 else np.full(centres.shape, scales)
        kernel, metric, n_buffered = measure_distances, _metric(centres, scales, power), AT_ONCE
    pool = pool_for(n_jobs, work * len(out))
    if isinstance(X, Table):  # whose chunks should be as long as they may
        size = in_chunks(X, pool, size if kernel is measure_across_classes else len(out))[1]
    n_workers = min(pool.size, max(1, -(-len(out) // size)))
    buffers = aligned_zeros((n_workers, n_buffered + 1, padded), float)
    for span in slices(len(out), work, multiple=size * n_workers):
        count, own = span.stop - span.start, in_chunks(slice_rows(rows, span), pool, size)[0]
        kernel(pool, count, size, own, metric, buffers, out[span])
    return out


def _suits_panels(n_classes: int, n_columns: int) -> bool:
    """Weigh a panel's empty lanes against those of a row, and the sum over them."""
    by_rows = n_classes * (round_up(n_columns, _PANEL) + 2 * _PANEL)
    return n_classes >= _LEAST_CLASSES and round_up(n_classes, _PANEL) * n_columns < 1.3 * by_rows


def _panels(values: Array) -> Array:
    n_whole, n_left = divmod(len(values), _PANEL)
    panels = aligned_zeros((n_whole + bool(n_left), values.shape[1], _PANEL), float)
    by_class = panels.swapaxes(1, 2)
    by_class[:n_whole] = values[: n_whole * _PANEL].reshape(by_class[:n_whole].shape)
    by_class[n_whole:, :n_left] = values[n_whole * _PANEL :]
    return read_only(panels)


def _by_stored_values(X: Matrix, centres: Array, scales: Array, power: int, n_jobs: NJobs) -> Array:
    (n_classes, n_columns), rows = centres.shape, as_rows(X)
    metric = _metric(centres.T, np.atleast_2d(scales).T, power)
    work = (_STORED_WORK + 5 * n_classes) * X.nnz
    pool, padded = pool_for(n_jobs, work + 5 * centres.size), round_up(n_classes, PADDING)
    size, is_far = max(64, _CHUNK_WORK // padded), np.empty(n_columns, bool)
    of_zeros = aligned_zeros((-(-n_columns // size), padded), float)
    measure_zeros(pool, n_columns, size, metric, is_far, of_zeros)
    out = np.tile(of_zeros.sum(axis=0)[:n_classes], (X.shape[0], 1))
    if is_far.any():
        out += _by_all_values(X[:, is_far], centres[:, is_far], scales[..., is_far], power, n_jobs)
    buffers, row_work = aligned_zeros((pool.size, padded), float), n_classes + work // len(out)
    for span in slices(len(out), row_work):
        own, part, size = slice_rows(rows, span), out[span], 1 + _CHUNK_WORK // row_work
        add_stored_terms(pool, len(part), size, own, metric, is_far, buffers, part)
    return out


def _metric(centres: Array, scales: Array, power: int) -> CentreMetric:
    centres, scales = (read_only(np.ascontiguousarray(own, float)) for own in (centres, scales))
    return CentreMetric(centres, scales, power)
