"""Rows in an order that keeps neighbours together, so that far blocks of Gram values are skipped.

That pays under a kernel of distance which is narrow beside the spread of the rows.
"""

import threading

import numpy as np
from scipy.spatial.distance import pdist

from ..._base.threads import run_tasks, thread_count
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.simd import aligned_zeros
from ._kernels.blocks import EXPONENTIAL, RBF, DensePanels, RightRows, ZeroSkippingPanels
from ._kernels.boxes import BOX_ROWS, MOST_DEPTH, WORD_BITS, fill_boxes, sort_by_locality
from .kernel_matrix import KernelMatrix

LEAST_BOXED_ROWS = 4096

_MOST_COLUMNS = 256
_NEGLIGIBLE_EXPONENT = 24  # about that of a usual update
_SAMPLED_ROWS, _SAMPLED_BOXES = 48, 32
# Rows that are skipped in part aren't cached, so the rest must cost less than reading them would.
_MOST_NEAR_SHARE, _MOST_NEAR_WORK = 0.5, 5


def order_by_locality(
    matrix: KernelMatrix, groups: list[Array], n_jobs: int | None
) -> list[Array] | None:
    """Return the groups of rows with each large one sorted, or None if few blocks would be far."""
    (kind, gamma, _, _), X, largest = matrix.params, matrix.points.X, max(groups, key=len)
    is_dense = matrix.form in (DensePanels, ZeroSkippingPanels) and isinstance(X, np.ndarray)
    is_large = len(largest) >= LEAST_BOXED_ROWS
    if not (is_large and is_dense and kind in (RBF, EXPONENTIAL) and X.shape[1] <= _MOST_COLUMNS):
        return None

    def pays(distances: Array) -> bool:
        is_near = gamma * distances ** (2 if kind == RBF else 1) < _NEGLIGIBLE_EXPONENT
        return bool(is_near.mean() < min(_MOST_NEAR_SHARE, _MOST_NEAR_WORK / matrix.work_per_value))

    def sort(rows: Array) -> None:
        ranges, stack = np.empty((2, X.shape[1]), X.dtype), np.zeros((MOST_DEPTH, 2), np.int64)
        sort_by_locality(X, rows, ranges, stack)

    sample = X[largest[:: len(largest) // _SAMPLED_ROWS]].astype(np.float64)
    if not pays(pdist(sample)):
        return None
    groups = [rows.copy() for rows in groups]
    large = [rows for rows in groups if len(rows) >= LEAST_BOXED_ROWS]
    run_tasks(sort, large, min(thread_count(n_jobs), len(large)), threading.Event())

    # With many columns, boxes may overlap though their rows are far apart.
    largest = max(groups, key=len)
    starts = np.linspace(0, len(largest) - BOX_ROWS, _SAMPLED_BOXES).astype(int)
    members = X[largest[starts[:, None] + np.arange(BOX_ROWS)]]
    nearest = np.clip(sample[:, None], members.min(axis=1), members.max(axis=1))
    return groups if pays(np.linalg.norm(nearest - sample[:, None], axis=2)) else None


def n_box_words(n_rows: int) -> int:
    """Return the words that have a bit for each box of so many rows."""
    return -(-n_rows // (BOX_ROWS * WORD_BITS))


def bounding_boxes(pool: ThreadPool, right: RightRows, n_rows: int) -> Array:
    """Return the boxes of packed dense rows."""
    n_panels, n_columns, width = right.values.shape
    boxes = aligned_zeros((n_columns + 1, 3, WORD_BITS * n_box_words(n_rows)), right.values.dtype)
    fill_boxes(pool, n_panels, BOX_ROWS // width, right.values, boxes)
    return boxes
