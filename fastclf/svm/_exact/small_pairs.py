"""Pairs of small classes, in compiled batches with no Python work for each pair.

Such a pair's whole Gram matrix is at hand, so it needs no working sets, shrinking or cache. The
classes are cut into groups. For any two groups, the tile computes one block of Gram values, and
the threads then solve all the pairs in it. A Gram value depends on its two rows alone, so neither
the groups nor the threads change a result.

A pair that SMO doesn't settle soon stays open.
"""

import math
from itertools import pairwise

import numpy as np

from ..._base.precision import SCORE_TOLERANCE
from ..._base.slicing import even_chunk_size, slices
from ..._base.threads import pool_for
from ..._core.jit import Array
from ..._core.simd import aligned_zeros
from ..._core.tile import TILE_ROWS, round_up
from ..._core.transposing import SIDE
from .._gram._kernels.bands import ALIGNMENT, GramBand, fill_band
from .._gram._kernels.blocks import LINEAR, LeftRows, PrecomputedColumns
from .._gram.kernel_matrix import KernelMatrix
from ._kernels.pairs import BatchOutput, Classes, pair_number
from ._kernels.small_pairs import (
    N_VECTORS,
    BatchOptions,
    BatchScratch,
    PairBlock,
    SmallClasses,
    solve_pairs,
)
from .dual_coef import PairSolutions
from .pair_options import OneVsOneOptions
from .rounding import unit_terms
from .training import RowCosts

_SMALL_CLASS, _CHEAP_VALUE = 330, 2.5  # the rows at which both routes are level, for such values
_MOST_ROWS = {4: 1024, 8: 768}  # by the bytes of a value, since even the least cache must hold them
_GROUP_ROWS = 2048  # unless the cache is too small for such a block
_OWN_CLASS_ROWS = 4 * TILE_ROWS  # in a chunk, all of which meet the columns of each other's classes
_ROW_WORK = 1000  # of solving a pair, for each of its rows
_CHUNKS_PER_THREAD = 32


def solve_small_pairs(
    matrix: KernelMatrix,
    cache_bytes: float,
    data: RowCosts,
    options: OneVsOneOptions,
    solutions: PairSolutions,
) -> None:
    """Solve the open pairs of small classes, as far as SMO soon can."""
    sizes = solutions.sizes
    most = _largest_small_class(matrix, int(np.count_nonzero(sizes)))
    codes = np.argsort(-sizes, kind="stable")[np.count_nonzero(sizes > most) :]
    lower, higher = np.minimum.outer(codes, codes), np.maximum.outer(codes, codes)
    numbers = pair_number(lower, higher, len(sizes))
    is_pending = solutions.is_open[numbers] & (lower < higher)
    if not (is_used := is_pending.any(axis=1)).any():
        return
    was_open = solutions.is_open.copy()
    is_pending = np.triu(is_pending[is_used].compress(is_used, axis=1))
    _Batches(matrix, cache_bytes, data, options, solutions, codes[is_used], is_pending).solve()

    if matrix.params.kind == LINEAR and matrix.form is not PrecomputedColumns:
        # Where even float64 may blur the decisions, a pair is better solved for its weights.
        largest = solutions.largest_by_pair(matrix.points.norms)
        with np.errstate(over="ignore", invalid="ignore"):
            size = np.sqrt(2 * most * solutions.pairs["squares"] * largest)
        solutions.is_open |= was_open & (np.finfo(float).eps * size >= SCORE_TOLERANCE)


def _largest_small_class(matrix: KernelMatrix, n_classes: int) -> float:
    """Return the rows of a class beyond which the solver is faster, on data of middling difficulty.

    It computes only the support vectors' Gram rows, but some of those again and again. A batch
    computes each value once. That gains more the dearer a value is, and the more pairs share it.
    """
    exponent = 0.5 - 0.35 / max(n_classes - 1, 1)  # as measured
    growth = max(matrix.work_per_value / _CHEAP_VALUE, 1) ** exponent
    return float(min(_SMALL_CLASS * growth, _MOST_ROWS[matrix.dtype.itemsize]))


class _Batches:
    """The pending pairs of the classes `codes`, which are sorted by falling size."""

    def __init__(
        self,
        matrix: KernelMatrix,
        cache_bytes: float,
        data: RowCosts,
        options: OneVsOneOptions,
        solutions: PairSolutions,
        codes: Array,
        is_pending: Array,
    ) -> None:
        self.matrix, self.advance, sizes = matrix, options.advance, solutions.sizes[codes]
        self.rows = rows = np.concatenate([data.by_class[code] for code in codes])
        starts, columns = np.concatenate([[0], sizes.cumsum()]), solutions.starts[codes]
        self.class_spans = starts[:-1].repeat(sizes), starts[1:].repeat(sizes)  # for each row
        members = Classes(codes, starts, columns, data.costs[rows], unit_terms(matrix, rows))
        self.classes = SmallClasses(members, data.weights[rows], is_pending)
        self.options = BatchOptions(
            options.nu or None,
            options.settings.tol,
            options.settings.max_steps,
            None if options.fold_seed is None else int(options.fold_seed),
            np.empty((0, 0)) if options.start is None else options.start,
        )
        self.output = BatchOutput(solutions.dual_coef, solutions.pairs, solutions.is_open)

        # Half of the cache is for the workers' pairs, and half for the block.
        n_values, n_pair = cache_bytes / 2 / matrix.dtype.itemsize, int(sizes[:2].sum())
        work = len(rows) * (len(rows) * matrix.work_per_value + len(codes) * _ROW_WORK)
        self.pool = pool_for(options.n_jobs, work)
        n_workers = int(max(1, min(self.pool.size, is_pending.sum(), n_values // n_pair**2)))
        self.scratch = _new_scratch(n_workers, n_pair, matrix.dtype)
        self.largest = int(sizes[0])
        self.group_rows = max(self.largest, min(int(math.sqrt(n_values / 3)), _GROUP_ROWS))
        self.group_rows = min(self.group_rows, len(rows))
        self.right = matrix.pack_right(self.pool, rows)
        self.packed = matrix.allocate_left(self.pool.size, min(matrix.left_rows_at_once, len(rows)))

    def solve(self) -> None:
        """Go through the blocks that have pending pairs."""
        groups, starts = self._groups(), self.classes.members.starts
        own_width = min(2 * self.largest + _OWN_CLASS_ROWS, len(self.rows))
        larger, smaller, across = map(self._new_band, (own_width, own_width, self.group_rows))
        for number, left in enumerate(groups):
            rows = slice(starts[left.start], starts[left.stop])
            larger = self._within_classes(larger, rows)
            for right in groups[number:]:
                if not self.classes.is_pending[left, right].any():
                    continue
                others = slice(starts[right.start], starts[right.stop])
                firsts = np.maximum(self.class_spans[1][rows], others.start)
                spans = firsts, np.full(len(firsts), others.stop)
                block = PairBlock(
                    larger,
                    larger if right == left else self._within_classes(smaller, others),
                    self._fill(across, rows, spans, self.packed.shape[1]),
                )
                self._solve_block(block, left, right)

    def _groups(self) -> list[slice]:
        """Cut the classes into groups of up to `group_rows` rows."""
        starts, bounds = self.classes.members.starts, [0]
        while bounds[-1] < len(starts) - 1:
            bounds.append(starts.searchsorted(starts[bounds[-1]] + self.group_rows, "right") - 1)
        return [slice(*ends) for ends in pairwise(bounds)]

    def _new_band(self, n_columns: int) -> GramBand:
        """Allocate a group's rows. Their width is an odd number of panels, as the cache's is."""
        width = (n_columns // ALIGNMENT + 3 | 1) * ALIGNMENT
        values = aligned_zeros((self.group_rows, width), self.matrix.dtype)
        return GramBand(0, np.empty(self.group_rows, np.int64), values)

    def _within_classes(self, band: GramBand, rows: slice) -> GramBand:
        spans = self.class_spans[0][rows], self.class_spans[1][rows]
        return self._fill(band, rows, spans, _OWN_CLASS_ROWS)

    def _fill(self, band: GramBand, rows: slice, spans: tuple[Array, Array], most: int) -> GramBand:
        """Compute those `rows` in the memory of `band`, in chunks of up to `most`."""
        matrix, pool, own = self.matrix, self.pool, self.rows[rows]
        row_work = band.values.shape[1] * matrix.work_per_value / pool.size
        for part in slices(len(own), row_work, least=TILE_ROWS * pool.size):
            count = part.stop - part.start
            size = min(even_chunk_size(pool, count, most / 2, TILE_ROWS), most)
            left = LeftRows(matrix.points, own[part], self.packed)
            out = GramBand(0, band.origins[part], band.values[part])
            parts = spans[0][part], spans[1][part]
            fill_band(pool, count, size, matrix.params, left, self.right, parts, out)
        return band._replace(first_row=int(rows.start))

    def _solve_block(self, block: PairBlock, left: slice, right: slice) -> None:
        classes, scratch, output = self.classes, self.scratch, self.output
        pool = self.pool._replace(size=len(scratch.work))
        while (is_pending := classes.is_pending[left, right]).any():
            pairs = np.stack(is_pending.nonzero(), axis=1) + np.array([left.start, right.start])
            n_open, size = np.count_nonzero(output.is_open), len(pairs)
            if pool.size > 1:
                size = math.ceil(size / (_CHUNKS_PER_THREAD * pool.size))
            scratch.work[:] = 0
            solve_pairs(
                pool, len(pairs), size, pairs, classes, block, self.options, scratch, output
            )
            a, b = classes.members.codes[pairs[0]]  # whose violation the bar shows
            shown = output.pairs[pair_number(min(a, b), max(a, b), len(output.dual_coef) + 1)]
            n_solved = int(n_open - np.count_nonzero(output.is_open))
            self.advance(n_solved, violation=float(shown["violation"]))


def _new_scratch(n_workers: int, n_rows: int, dtype: np.dtype[np.floating]) -> BatchScratch:
    # An odd number of cache lines, so that a column spreads over the sets of the CPU's cache.
    width = (round_up(n_rows, 16) // 16 + 1 | 1) * 16
    return BatchScratch(
        gram=aligned_zeros((n_workers, n_rows + SIDE, width), dtype),
        vectors=aligned_zeros((n_workers, N_VECTORS, width), np.float64),
        folds=np.zeros((n_workers, width), np.int64),
        work=np.zeros(n_workers),
    )
