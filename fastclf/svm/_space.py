"""The data made ready for Gram values: its origin, its precision, its dense or sparse form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._base.inputs import Table, as_rows
from .._core.jit import Array
from .._core.parallel import Team
from .._core.scan import square_norms
from .._core.simd import aligned_zeros
from .._core.tile import TILE_ROWS, round_up, tile_width
from ._kernels import gram
from ._kernels.gram import Lookup, Panels, Points, Postings, Similarity, Targets
from ._kernels.moments import centred_norms, column_sums

KINDS = {
    "linear": gram.LINEAR,
    "poly": gram.POLY,
    "rbf": gram.RBF,
    "sigmoid": gram.SIGMOID,
    "exponential": gram.EXPONENTIAL,
}
# Moving the origin changes these kernels' solutions at most in the intercept.
_CENTRED_KINDS = gram.LINEAR, gram.RBF, gram.EXPONENTIAL

# Above this share of stored values, the tile is faster than posting lists.
_DENSE_ENOUGH = 0.05
# A sparse model may take this much more memory as dense, to predict faster.
SPARE_BYTES = 2**26
_CHUNK_ROWS = 256
_MOST_PARTIAL_SUMS = 16


class Frame:
    """The coordinates in which some reference rows, and later any others, meet the kernels.

    Far from the origin, a distance taken from norms and products drowns in rounding. So the
    origin moves to the reference's mean; in sparse form, only in columns that have no zeros.
    """

    def __init__(self, team: Team, X: Table, weights: Array, kind: int, spare_bytes: float) -> None:
        self.is_dense = not sparse.issparse(X) or (
            X.nnz > _DENSE_ENOUGH * X.shape[0] * X.shape[1]
            and X.shape[0] * X.shape[1] * X.dtype.itemsize <= max(spare_bytes, 2 * X.data.nbytes)
        )
        self.n_columns = X.shape[1]
        is_wide = not self.is_dense and X.nnz < X.shape[1]
        self._used = np.unique(X.indices) if is_wide else None
        rows, X = np.flatnonzero(weights), self._narrowed(X)
        size = max(_CHUNK_ROWS, -(-len(rows) // _MOST_PARTIAL_SUMS))
        sums = np.zeros((-(-len(rows) // size), X.shape[1]))
        column_sums(team, len(rows), size, as_rows(X), rows, weights / weights.sum(), sums)
        self.mean = sums.sum(axis=0)
        self.origin = self.mean.copy() if kind in _CENTRED_KINDS else np.zeros_like(self.mean)
        if not self.is_dense:
            self.origin[np.bincount(X.indices, minlength=X.shape[1]) < len(rows)] = 0

    def points(self, team: Team, X: Table) -> Points:
        """Place `X` in the frame. The norms are float64."""
        norms = np.empty(X.shape[0])
        if self.is_dense:
            rows, scratch = as_rows(X), aligned_zeros((team.size, round_up(X.shape[1], 16)), float)
            centred_norms(team, len(norms), _CHUNK_ROWS, rows, self.origin, scratch, norms)
            return Points(rows, self.origin, norms)
        X = sparse.csr_array(X)
        if self.origin.any():
            X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ self.shift()
        rows = as_rows(self._narrowed(X))
        square_norms(team, len(norms), _CHUNK_ROWS, rows, norms)
        return Points(rows, np.empty(0), norms)

    def shift(self) -> Any:
        """The origin, as one sparse row in the user's columns."""
        moved = np.flatnonzero(self.origin)
        columns = moved if self._used is None else self._used[moved]
        return sparse.csr_array((self.origin[moved], columns, [0, len(moved)]), (1, self.n_columns))

    def variance(self, mean_norm: float) -> float:
        """The variance of all the reference's values, given its points' mean squared norm."""
        grand_mean = self.mean.sum() / self.n_columns
        within = mean_norm - np.square(self.mean - self.origin).sum()
        n_unused = self.n_columns - len(self.mean)
        between = np.square(self.mean - grand_mean).sum() + n_unused * grand_mean**2
        variance = (within + between) / self.n_columns
        # Constant data leaves only the rounding of its mean.
        noise = 1e-13 * np.square(self.mean - self.origin).mean() + (1e-14 * grand_mean) ** 2
        return float(variance) if not variance <= noise else 0.0

    def _narrowed(self, X: Table) -> Table:
        """Renumber the columns that the reference uses. All others share one, which it doesn't."""
        if self._used is None:
            return X
        spare = len(self._used)
        found = np.searchsorted(self._used, X.indices)
        indices = np.where(np.append(self._used, -1)[found] == X.indices, found, spare)
        return sparse.csr_array((X.data, indices, X.indptr), (X.shape[0], spare + 1))


@dataclass(frozen=True)
class Space:
    """Points and a similarity, and the allocations whose shape depends on their form."""

    similarity: Similarity
    points: Points
    form: type

    @classmethod
    def of(cls, similarity: Similarity, frame: Frame, points: Points, dtype: Any) -> "Space":
        # A norm that overflows belongs to a row without weight, or shows in the result.
        with np.errstate(over="ignore"):
            points = points._replace(norms=points.norms.astype(dtype))
        return cls(similarity, points, Panels if frame.is_dense else Postings)

    @classmethod
    def precomputed(cls, matrix: Array) -> "Space":
        points = Points(as_rows(matrix), np.empty(0), np.empty(len(matrix), matrix.dtype))
        return cls(Similarity(gram.LINEAR, 0.0, 0.0, 0), points, Lookup)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.points.norms.dtype

    @property
    def n_rows(self) -> int:
        return len(self.points.norms)

    @property
    def staged_columns(self) -> int:
        return len(self.points.centre)

    @property
    def work_per_value(self) -> float:
        """The rough cost of one Gram value, in the units of `threads.spells`."""
        if self.form is Postings:
            return 20 + len(self.points.X.data) / self.n_rows
        return 2 + self.staged_columns * self.dtype.itemsize / 32

    @property
    def chunk_size(self) -> int:
        """The targets in one thread's share. Posting lists are searched anew for each share."""
        return 1024 if self.form is Postings else 2 * tile_width(self.dtype)

    def staging(self, n_workers: int, n_rows: int = TILE_ROWS) -> Array:
        return np.empty((n_workers, n_rows, self.staged_columns), self.dtype)

    def room_for(self, n_targets: int, among: Array | None = None) -> Targets:
        """Allocate for any `n_targets` of the rows, or of those listed."""
        X, width = self.points.X, tile_width(self.dtype)
        if self.form is Lookup:
            return Lookup(np.empty(n_targets, np.int64))
        norms = np.zeros(round_up(n_targets, width), self.dtype)
        if self.form is Panels:
            return Panels(
                aligned_zeros((len(norms) // width, X.shape[1], width), self.dtype), norms
            )
        lengths = np.diff(X.indptr) if among is None else X.indptr[among + 1] - X.indptr[among]
        n_values = np.sort(lengths)[-n_targets:].sum()
        starts = np.empty(X.shape[1] + 1, np.int64)
        return Postings(
            starts, np.empty(n_values, np.uint32), np.empty(n_values, self.dtype), norms
        )

    def targets(self, team: Team, rows: Array) -> Targets:
        targets = self.room_for(len(rows), rows)
        gram.arrange_targets(targets, team, self.points, rows, self.staging(team.size))
        return targets


def least_dtype(similarity: Similarity, norms: Array, cost: float, tol: float) -> np.dtype[Any]:
    """float32 where its rounding, times the cost `C`, stays well below `tol`. Else float64."""
    kind, gamma, coef0, degree = similarity
    largest = norms.max()
    # The outliers' errors touch only their own rows, so they get more slack than the bulk's.
    typical = max(norms.mean(), largest / 1000)
    with np.errstate(over="ignore", invalid="ignore"):
        if kind == gram.LINEAR:
            size, peak = typical, largest
        elif kind == gram.POLY:
            size, peak = (gamma * np.array([typical, largest]) + abs(coef0)) ** degree
        else:
            size, peak = 1 + gamma * typical, max(gamma, 1) * largest
        if not max(largest, peak) < 1e300:
            raise ValueError(
                "X holds values so large that the kernel's values overflow and are not finite. "
                "Scale the columns, for example with sklearn.preprocessing.StandardScaler."
            )
        in_range = 1e-12 < largest < 1e24 and peak < 1e24
        is_exact_enough = 10 * np.finfo(np.float32).eps * size * cost < tol
    # The exponential kernel takes a square root, which halves the digits of a short distance.
    if kind != gram.EXPONENTIAL and in_range and is_exact_enough:
        return np.dtype(np.float32)
    return np.dtype(np.float64)
