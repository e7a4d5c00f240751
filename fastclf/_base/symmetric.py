"""Symmetric matrices, held in their upper triangle: summing them from rows, and solving them.

Factors, solutions and inverses are our own and not LAPACK's, so that they keep to `n_jobs`, answer
Ctrl-C, and wake no second pool of threads to compete with the kernels'.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from .._core import triangular
from .._core.cholesky import factorise_band, factorise_whole, scale_rows
from .._core.jit import Array, read_only
from .._core.parallel import SERIAL, ThreadPool
from .._core.rows import Matrix
from .._core.scatter import (
    MIRRORED_AT_ONCE,
    PANEL,
    Blocks,
    Centring,
    ScaledRows,
    Workspace,
    add_outer_products,
    add_products,
    mirror_rows,
)
from .._core.simd import aligned_empty, aligned_zeros
from .._core.tile import register_width, round_up
from .byte_products import add_exact_products, table_suits_bytes
from .normal import limit_partial_sums
from .slicing import slices
from .sums import add_up, shared_zeros
from .table import WIDENED_VALUES, Table
from .threads import CPU_SLOWNESS, TILE_WORK

_BAND = 256
_BLOCK = 64  # the side of a block that is worth a chunk, on any CPU
_LEAST_CHUNK, _ROWS_PER_COLUMN = 256, 4  # for the rows of a chunk to pay for a matrix of its own
_MOST_PACKED = 2**20  # values in the panels that the threads share, beyond one depth of rows
_LEAST_PANELS = 32  # in one call, to be worth packing the rows for
_CHUNK_VALUES = 2**13
_FEW_SOLVED = 4  # right-hand sides
_LARGE = 2048  # a larger matrix is factorised in steps, for Ctrl-C
# Of one value times a row of a panel. With 16-byte registers, that takes several times as long.
_PANEL_WORK = TILE_WORK * PANEL * CPU_SLOWNESS
_NO_CODES = read_only(np.zeros(0, np.intp))
_JITTERS = 10.0 ** np.arange(-15, -5)
INDEFINITE = (
    "The equations are not positive definite, or not to within rounding. Scale the columns, lower "
    "C, and check that a kernel is positive definite ('poly' needs coef0 ≥ 0)."
)


class OuterProductSum:
    """Sums the outer products zzᵀ of rows that have `size` values, multiplying in `dtype`.

    Threads share the rows, each chunk with a matrix of its own, or else the blocks of one matrix:
    whichever are more.
    """

    def __init__(self, pool: ThreadPool, size: int, dtype: Any) -> None:
        self._pool, self._size, self._dtype = pool, size, dtype
        self._depth = min(max(size, 64), 2048 // np.dtype(dtype).itemsize)
        self._workspaces: dict[tuple[int, int], Workspace] = {}

    def add(
        self,
        out: Array,
        X: Matrix,
        centring: Centring,
        rows: Array,
        scales: Array,
        sign: float = 1.0,
        codes: Array = _NO_CODES,
    ) -> None:
        """Add `sign * scales[i]**2 * zzᵀ` to `out`, for the centred row z of each `rows[i]`.

        `out` may lack the constant's row and column. With the `codes` of X's rows, each class has
        its own centre.
        """
        if isinstance(X, Table):
            self._add_table(out, X, centring, rows, scales, sign, codes)
            return
        centres, codes = read_only(np.atleast_2d(centring.centre)), read_only(codes)
        work = TILE_WORK * self._size**2 / 2
        if self.shares_blocks(len(rows)):  # whose sums don't depend on the slices
            work /= self._pool.size
        for span in slices(len(rows), work, multiple=self._depth):
            terms = ScaledRows(X, centres, codes, centring.constant, rows[span], scales[span], sign)
            if n_chunks := self._n_row_chunks(len(terms.rows), len(out)):
                self._add_by_rows(out, terms, n_chunks)
            else:
                self._add_by_blocks(out, terms)

    def shares_blocks(self, n_rows: int) -> bool:
        """Tell whether that many rows are summed into one matrix, whatever the slices."""
        return not self._n_row_chunks(n_rows, self._size - 1)

    def _n_row_chunks(self, n_rows: int, n_columns: int) -> int:
        """Return how many chunks share the rows, or 0 if the blocks are more."""
        least, side = max(_LEAST_CHUNK, _ROWS_PER_COLUMN * n_columns), -(-self._size // _BLOCK)
        n_chunks = limit_partial_sums(n_rows // least)
        return n_chunks if n_chunks > side * (side + 1) // 2 else 0

    def workspace(self, n_workers: int, n_depths: int = 1) -> Workspace:
        """Return scratch with that many sets of panels, each for that many depths of rows."""
        if (key := (n_workers, n_depths)) not in self._workspaces:
            padded = round_up(self._size, PANEL)
            shape = n_workers, padded // PANEL, n_depths * self._depth, PANEL
            buffers = aligned_zeros((self._pool.size, padded), np.float64)
            panels = shared_zeros(self._pool, shape, self._dtype)
            self._workspaces[key] = Workspace(buffers, panels, self._depth)
        return self._workspaces[key]

    def _add_table(
        self,
        out: Array,
        X: Table,
        centring: Centring,
        rows: Array,
        scales: Array,
        sign: float,
        codes: Array,
    ) -> None:
        centres = np.atleast_2d(centring.centre)
        # Where the class changes, which in a table's own order is at most rows.
        cuts = 1 + np.flatnonzero(np.diff(codes[rows])) if len(centres) > 1 else rows[:0]
        if table_suits_bytes(X, scales, 1 + len(cuts)):
            read = X.with_dtype(np.float32).take
            for own in np.split(rows, cuts):
                centre = centres[codes[own[0]] if len(centres) > 1 else 0]
                factor = sign * scales[0] ** 2
                add_exact_products(
                    self._pool, out, read, own, centring._replace(centre=centre), factor
                )
            return
        for span in slices(len(rows), most=WIDENED_VALUES / X.shape[1], multiple=self._depth):
            own = rows[span]
            terms = np.arange(len(own)), scales[span], sign, codes[own] if len(codes) else codes
            self.add(out, read_only(X[own]), centring, *terms)

    def _add_by_rows(self, out: Array, terms: ScaledRows, n_chunks: int) -> None:
        pool, count, blocks = self._pool, len(terms.rows), Blocks(0, 0, -(-len(out) // PANEL))
        size, workspace = -(-count // n_chunks), self.workspace(min(pool.size, n_chunks))
        sums = np.empty((-(-count // size), *out.shape), out.dtype)
        add_outer_products(pool, count, size, SERIAL, terms, blocks, workspace, sums)
        out += add_up(pool, sums)

    def _add_by_blocks(self, out: Array, terms: ScaledRows) -> None:
        # Many threads take more rows at once, so that they wait for each other less often.
        pool, count = self._pool, len(terms.rows)
        n_depths = min(pool.size // 4, _MOST_PACKED // (self._size * self._depth))
        workspace = self.workspace(1, max(n_depths, 1))
        # With thousands of columns, even one depth of rows would keep Ctrl-C waiting.
        work = _PANEL_WORK * min(count, self._depth) * self._size / 2
        for span in slices(-(-len(out) // PANEL), work, least=_LEAST_PANELS):
            blocks = Blocks(0, span.start, span.stop)
            add_outer_products(SERIAL, count, count, pool, terms, blocks, workspace, out[None])


def mirror(pool: ThreadPool, matrix: Array) -> Array:
    """Fill in the lower triangle, in place."""
    for span in slices(len(matrix), 10 * len(matrix)):
        mirror_rows(pool, span.stop - span.start, MIRRORED_AT_ONCE, span.start, matrix)
    return matrix


def scale(pool: ThreadPool, matrices: Array, scales: Array, diagonals: Array, out: Array) -> Array:
    """Copy a stack of matrices to `out`, with rows and columns times `scales`, and new `diagonals`.

    Both of those are (matrices, columns).
    """
    matrices, scales, diagonals = (
        read_only(np.ascontiguousarray(own, float)) for own in (matrices, scales, diagonals)
    )
    size = 1 + _CHUNK_VALUES // out.shape[1]
    scale_rows(pool, scales.size, size, matrices, scales, diagonals, out)
    return out


def factorise(pool: ThreadPool, matrix: Array, advance: Callable[[float], Any] = float) -> bool:
    """Overwrite `matrix` with its Cholesky factor. Return whether it was positive definite.

    `advance` is told the share of the work that each step has done.
    """
    panels = _band_panels(1, matrix)[0]
    for band in range(0, len(matrix), _BAND):
        factorise_band(pool, matrix, band, _tiny(matrix), panels)
        if not (matrix.diagonal()[band : band + _BAND] > 0).all():
            return False
        first, work = (band + _BAND) // PANEL, _PANEL_WORK * _BAND * (len(matrix) - band)
        for span in slices(len(panels) - first, work):
            blocks = Blocks(first, first + span.start, first + span.stop)
            add_products(pool, panels, _BAND, _BAND, -1.0, blocks, matrix)
        before, after = (max(0, 1 - rows / len(matrix)) ** 3 for rows in (band, band + _BAND))
        advance(before - after)
    return True


def factorise_each(pool: ThreadPool, matrices: Array) -> Array:
    """Do `factorise` to a stack of matrices, side by side."""
    if matrices.shape[1] > _LARGE:
        return np.array([factorise(pool, matrix) for matrix in matrices])
    for span in slices(len(matrices), _PANEL_WORK / PANEL * (matrices.shape[1] + 32) ** 3 / 6):
        own = matrices[span]
        panels = _band_panels(min(pool.size, len(own)), own)
        shared = pool if len(own) < pool.size else SERIAL
        factorise_whole(pool, len(own), 1, shared, own, _tiny(own), panels)
    return np.asarray((matrices.diagonal(axis1=1, axis2=2) > 0).all(axis=1))


def _band_panels(n_workers: int, like: Array) -> Array:
    padded = round_up(like.shape[-1], PANEL)
    return aligned_empty((n_workers, padded // PANEL, min(_BAND, padded), PANEL), like.dtype)


def _tiny(like: Array) -> float:
    return float(np.finfo(like.dtype).tiny) ** 0.5


def factorise_with_jitter(pool: ThreadPool, matrix: Array, out: Array) -> None:
    """Write the factor of a semidefinite `matrix`, its diagonal raised just enough to have one."""
    diagonal, ones = matrix.diagonal(), np.ones((1, len(matrix)))
    sizes = np.where(diagonal > 0, diagonal, np.abs(diagonal).max() or 1.0)
    for jitter in _JITTERS * len(matrix):
        scale(pool, matrix[None], ones, diagonal + jitter * sizes[None], out[None])
        if factorise(pool, out):
            return
    raise ValueError(INDEFINITE)


def solve(factor: Array, rhs: Array, pool: ThreadPool = SERIAL) -> Array:
    """Solve UᵀU x = rhs, for one right-hand side or for each row of `rhs`."""
    rows, size = np.atleast_2d(rhs), len(factor)
    if len(rows) == 1 or (len(rows) <= _FEW_SOLVED and size <= _BAND):
        # These would leave the tile's lanes empty, and BLAS solves one vector without threads.
        trsv, lower = get_blas_funcs("trsv", [factor]), factor.T
        halfway = (trsv(lower, row, lower=True) for row in rows)
        solved = [trsv(lower, row, lower=True, trans=1) for row in halfway]
        return np.array(solved, np.float64).reshape(rhs.shape)
    width = min(round_up(len(rows), register_width(factor.dtype)), PANEL)
    strips = aligned_zeros((-(-len(rows) // width), size, width), factor.dtype)
    groups = [(strip, slice(at * width, (at + 1) * width)) for at, strip in enumerate(strips)]
    for strip, span in groups:
        strip[:, : len(rows[span])] = rows[span].T
    products = aligned_empty((pool.size, triangular.CHUNK_ROWS, width), factor.dtype)
    work, factor = size * (5 + _PANEL_WORK / PANEL * len(rows)), read_only(factor)
    for is_backward in False, True:
        for span in slices(size, work, multiple=triangular.BAND):
            bounds = span.start, span.stop
            triangular.substitute(pool, factor, is_backward, bounds, products, strips)
    solution = np.empty(rows.shape)
    for strip, span in groups:
        solution[span] = strip[:, : len(rows[span])].T
    return solution.reshape(rhs.shape)


def invert_factors(pool: ThreadPool, factors: Array, scales: Array) -> Array:
    """Overwrite each of a stack of factors U with the lower triangular U⁻ᵀ diag(scales).

    Return the diagonals of the inverses of UᵀU. Like `scales`, they are (factors, columns).
    """
    size, squares = factors.shape[1], np.zeros(factors.shape[:2])
    scales, n_strips = read_only(np.ascontiguousarray(scales)), len(factors) * -(-size // PANEL)
    shapes = [(min(pool.size, n_strips), 1, rows, PANEL) for rows in (triangular.CHUNK_ROWS, size)]
    scratch = triangular.InverseScratch(*(aligned_empty(own, factors.dtype) for own in shapes))
    for span in slices(n_strips, _PANEL_WORK * size**2 / 4, least=pool.size):
        count = span.stop - span.start
        triangular.invert_strips(pool, count, 1, span.start, factors, scales, scratch, squares)
    triangular.finish_inverses(pool, squares.size, 1 + _CHUNK_VALUES // size, scales, factors)
    return squares
