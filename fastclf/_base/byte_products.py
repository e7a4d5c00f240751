"""Exact sums of outer products, for bytes whose rows all have one weight."""

from collections.abc import Callable

import numpy as np

from .._core.byte_scatter import WordPanels, add_byte_products, add_centred
from .._core.jit import Array
from .._core.parallel import SERIAL, ThreadPool
from .._core.scatter import PANEL, Centring
from .._core.words import GROUP, SHIFT
from .slicing import slices
from .sums import add_up, shared_zeros
from .table import Table

_WORDS = 256  # that are summed in registers
_LEAST_COLUMNS, _LEAST_ROWS = 32, 512  # which pay for packing, and for centring the sums
_SHARED_PANELS = 6  # from which the threads share the blocks of one matrix, and not the rows
_MOST_COLUMNS = 4096  # for Ctrl-C
_WIDENED_VALUES = 2**20


def suits_bytes(n_columns: int, scales: Array, n_groups: int = 1) -> bool:
    """Tell whether rows with those `scales`, in that many groups, are summed faster as bytes."""
    suits_width = _LEAST_COLUMNS <= n_columns <= _MOST_COLUMNS
    return suits_width and len(scales) >= _LEAST_ROWS * n_groups and scales.min() == scales.max()


def table_suits_bytes(X: Table, scales: Array, n_groups: int) -> bool:
    """Tell whether a table's type is one of bytes, and it `suits_bytes`."""
    return X.common_type in (np.uint8, np.bool_) and suits_bytes(X.shape[1], scales, n_groups)


def add_exact_products(
    pool: ThreadPool,
    out: Array,
    read: Callable[[Array], Array],
    rows: Array,
    centring: Centring,
    factor: float,
) -> None:
    """Add `factor` times zzᵀ to the upper triangle of `out`, for the centred `rows` z.

    `read` returns the bytes of some of them, as float32.
    """
    size, depth = len(centring.centre) + 1, _WORDS * GROUP
    n_panels = -(-size // PANEL)
    outer, inner = (SERIAL, pool) if n_panels >= _SHARED_PANELS else (pool, SERIAL)
    shape = outer.size, n_panels, _WORDS, PANEL
    panels = WordPanels(*(shared_zeros(pool, shape, np.int32) for _ in WordPanels._fields))
    sums = shared_zeros(pool, (outer.size, size, size))
    for span in slices(len(rows), most=_WIDENED_VALUES / size, multiple=depth * outer.size):
        block = read(rows[span])
        add_byte_products(outer, len(block), depth, inner, block, panels, sums)
    sums = add_up(pool, sums)
    factors = np.append(np.ones(size - 1), centring.constant) * [[factor], [1]]
    centre, totals = np.append(centring.centre, 0.0), sums[:, -1] + SHIFT * len(rows)
    add_centred(pool, len(out), 8, sums, totals, centre, factors, out)
