"""Brute force on cheaper forms of the rows, whose distances bound the true ones from below.

How many rows such a bound leaves to measure depends on the data. So a screen gives up once
measuring has cost more than its products save.
"""

import abc
import math

import numpy as np

from .._base._kernels.grid import HIGHEST_LEVEL
from .._base.grid import as_levels, column_ranges
from .._base.scores import linear_scores
from .._base.slicing import slices
from .._core.jit import Array, read_only
from .._core.parallel import ThreadPool
from .._core.tile import register_width
from .._core.words import MOST_COLUMNS
from ._kernels.brute import TileQueries
from ._kernels.distances import QueryBatch, neighbor_work
from ._searches import BruteForceSearch, Heaps

_CYCLE_WORK = 2  # of measuring, in the time of one CPU cycle
_TRIAL_CYCLES = 7e5
_STEPS = 1e-100, 1e100  # between levels, whose squares then stay in range
_LEAST_MARGIN = 1e-6  # in levels, for the rounding of the errors themselves
_COLUMNS_PER_DIRECTION, _FEWEST_DIRECTIONS, _MOST_DIRECTIONS = 6, 16, 256
_SAMPLE_ROWS, _SAMPLE_VALUES, _LEAST_SAMPLE_STEP, _N_ITERATIONS = 3000, 2**22, 8, 2
_WIDEST_PROJECTED = 4096  # columns, beyond which that sample has too few rows
_LEAST_VARIANCE = 0.8  # the directions' share, with less of which they rule out too few rows
_SMALLEST, _LARGEST = 1e-30, 1e30  # values, whose projections then stay in range
_PROJECTED_VALUES = 2**22  # at once


class Screen(abc.ABC):
    """What the screens share. Each is built from the training rows."""

    _search: BruteForceSearch

    @abc.abstractmethod
    def __init__(self, pool: ThreadPool, X: Array) -> None: ...

    @staticmethod
    @abc.abstractmethod
    def saved_cycles(n_rows: int, n_columns: int) -> float:
        """Estimate the CPU cycles that one query's products save, over the next best search."""

    @staticmethod
    def build_cycles(n_rows: int, n_columns: int) -> float:
        """Estimate the CPU cycles that building and trying the screen take."""
        return BruteForceSearch.build_cycles(n_rows, n_columns) + _TRIAL_CYCLES

    @abc.abstractmethod
    def _converted(self, pool: ThreadPool, queries: Array) -> TileQueries | None:
        """Bring the queries into the screen's form, if it suits them."""

    def run(self, pool: ThreadPool, batch: QueryBatch) -> bool:
        """Fill the heaps of `batch`. If that is too slow, leave them empty and return False."""
        if (queries := self._converted(pool, batch.queries)) is None:
            return False
        (n_rows, n_columns), k = batch.data.shape, batch.rows.shape[1]
        # Any search measures about so many rows, as its heap improves.
        usual = k * (1 + math.log(n_rows / k)) * pool.size * neighbor_work(batch, n_columns)
        most_work = usual + _CYCLE_WORK * self.saved_cycles(n_rows, n_columns)
        if not (is_done := self._search.run(pool, batch, queries, most_work)):
            Heaps(batch.distances, batch.rows).clear(pool)
        return is_done


class ByteScreen(Screen):
    """Rounds floats to bytes, whose products are the fastest.

    All columns share one step, so outliers or a wide column may leave too many rows to measure.
    """

    def __init__(self, pool: ThreadPool, X: Array) -> None:
        self._lowest, highest = column_ranges(pool, X)
        with np.errstate(over="ignore"):
            self._step = float(np.clip((highest - self._lowest).max() / HIGHEST_LEVEL, *_STEPS))
        levels, errors = as_levels(pool, X, self._lowest, self._step)
        self._margin = errors.max() + _LEAST_MARGIN
        self._search = BruteForceSearch(pool, levels, 1 / self._step)

    @staticmethod
    def saved_cycles(n_rows: int, n_columns: int) -> float:
        floats, bytes_ = (
            BruteForceSearch.cycles(n_rows, n_columns, own) for own in ("f4", np.uint8)
        )
        return floats - bytes_ if n_columns <= MOST_COLUMNS else 0.0

    def _converted(self, pool: ThreadPool, queries: Array) -> TileQueries:
        levels, errors = as_levels(pool, queries, self._lowest, self._step)
        return TileQueries(read_only(levels), errors + self._margin)


class ProjectionScreen(Screen):
    """Projects the rows on their principal directions.

    Any orthonormal directions shorten every distance, so a rough guess at the best ones will do.
    """

    def __init__(self, pool: ThreadPool, X: Array) -> None:
        self._directions = _principal_directions(pool, X)
        if projected := self._projected(pool, X):
            self._search, self._error = BruteForceSearch(pool, projected[0]), projected[1].max()
        else:
            self._directions = None

    @staticmethod
    def saved_cycles(n_rows: int, n_columns: int) -> float:
        count = _n_directions(n_columns)
        if count < _FEWEST_DIRECTIONS or n_columns > _WIDEST_PROJECTED:
            return 0.0
        cycles = BruteForceSearch.cycles
        return cycles(n_rows, n_columns, np.uint8) - cycles(n_rows, count, np.float32)

    @staticmethod
    def build_cycles(n_rows: int, n_columns: int) -> float:
        products = (n_rows + 4 * _SAMPLE_ROWS) * n_columns * _n_directions(n_columns)
        return products / (2 * register_width(np.float64))

    def _converted(self, pool: ThreadPool, queries: Array) -> TileQueries | None:
        if not (projected := self._projected(pool, queries)):
            return None
        projections, errors = projected
        return TileQueries(read_only(projections), (errors + self._error) * self._search.scale)

    def _projected(self, pool: ThreadPool, X: Array) -> tuple[Array, Array] | None:
        """Return the projections, and how far rounding may have moved each."""
        if self._directions is None or (largest := _largest_values(X)).max() >= _LARGEST:
            return None
        count, n_columns = self._directions.shape
        out = np.empty((len(X), count), np.result_type(X.dtype, np.float32))
        for span in slices(len(X), most=_PROJECTED_VALUES / n_columns):
            out[span] = _products(pool, X[span].astype(out.dtype, copy=False), self._directions)
        rounding = float(np.finfo(out.dtype).eps) + n_columns * count**0.5 * 2.0**-52
        return out, rounding * n_columns**0.5 * np.maximum(largest, _SMALLEST)


def _n_directions(n_columns: int) -> int:
    count = min(n_columns // _COLUMNS_PER_DIRECTION, _MOST_DIRECTIONS)
    return count - count % 8  # which fill the lanes


def _largest_values(X: Array) -> Array:
    return np.maximum(X.max(axis=1), -X.min(axis=1).astype(np.float64))


def _products(pool: ThreadPool, left: Array, right: Array) -> Array:
    """Return `left @ right.T` in float64."""
    return linear_scores(left, right, np.zeros(len(right)), pool)


def _principal_directions(pool: ThreadPool, X: Array) -> Array | None:
    """Find them by subspace iteration on half a sample, if they hold enough of its other half."""
    step = max(_LEAST_SAMPLE_STEP, len(X) // _SAMPLE_ROWS, X.size // _SAMPLE_VALUES)
    sample, count = X[::step].astype(np.float64), _n_directions(X.shape[1])
    if len(sample) < 2 * count or not _SMALLEST < _largest_values(sample).max() < _LARGEST:
        return None
    sample -= sample.mean(axis=0)
    np.random.default_rng(0).shuffle(sample)
    rows, held_out = np.array_split(sample, 2)
    columns, directions = np.ascontiguousarray(rows.T), rows[:count]
    for _ in range(_N_ITERATIONS):
        stretched = _products(pool, columns, _products(pool, rows, directions).T)
        directions = np.linalg.qr(stretched)[0].T
    kept = np.square(_products(pool, held_out, directions)).sum()
    return directions if kept > _LEAST_VARIANCE * np.square(held_out).sum() else None
