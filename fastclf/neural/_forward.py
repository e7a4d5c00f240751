"""A fitted network's outputs, which are those of float64 arithmetic whatever the dtypes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._base.inputs import as_matrix, as_rows, require_finite
from .._base.memory import require_memory
from .._base.precision import SCORE_TOLERANCE, float32_suffices
from .._base.scores import require_finite_scores
from .._base.slicing import even_chunk_size, slices
from .._base.table import Table
from .._base.threads import TILE_WORK, pool_for
from .._core.jit import Array, read_only
from .._core.parallel import ThreadPool
from .._core.rows import Matrix
from .._core.simd import aligned_empty
from .._core.tile import TILE_ROWS, register_width, round_up, tile_width
from ._kernels.few_rows import PIECE_INPUTS, STRIP_UNITS, dense_layer, sparse_layer
from ._kernels.predict import (
    DEPTH,
    FITTED_LAYER,
    MOST_STRIPS,
    STRIP_LANES,
    ForwardArrays,
    Gains,
    find_gains,
    forward_rows,
)
from ._weights import ACTIVATIONS, Weights

_CHUNK_ROWS, _CHUNK_VALUES = 192, 2**20  # at most
_WIDENED_VALUES = 2**21  # of a `Table`, in a chunk
# Packing the weights costs as much as so many rows take without it, and so much work on top.
_FEW_ROWS, _FEW_WORK = 8, 8e5
_DENSE_SPEED = 4  # dense rows share each load of the weights, which sparse ones can't
_LEAST_UNITS = 40  # a lone row's sums wait for each other, so fewer units take no less time
_UNIT_WORK = 16  # of storing and activating a hidden unit, in multiplications
# With more of its values stored, a sparse row is faster on the tile, as a dense one.
_MOST_SPARSE_DENSITY = 0.3
# What a bound on the rounding costs: as much as so many rows, and so much work on top.
_BOUND_ROWS, _BOUND_WORK = 16, 4e5
_NO_GAINS = Gains(np.empty(0, np.float32), np.empty(0, np.float32), 0.0)


def forward(
    weights: Weights, activations: Sequence[str], X: Matrix, n_jobs: int | None, dtype: Any = None
) -> Array:
    """Return a fitted network's finite outputs (rows, outputs), in `dtype` or as computed.

    It notices NaN in `X`, which needs no check of its own.
    """
    n_rows, n_outputs = X.shape[0], len(weights.intercepts[-1])
    require_memory(8 * n_rows * n_outputs, "The result", "Pass fewer rows at once.")
    work, row_work = _work(weights, n_rows, X.size, _LEAST_UNITS)
    speed = _DENSE_SPEED if isinstance(X, np.ndarray | Table) else 1
    if work < speed * (_FEW_ROWS * row_work + _FEW_WORK):
        pool = pool_for(n_jobs, work / speed + row_work)
        parts = iter([_outputs_of_few(pool, weights, activations, X)])
    else:
        parts = _outputs(weights, activations, X, n_jobs, np.inf)
    if dtype is None:
        result, *others = parts
        result = np.concatenate([result, *others]) if others else result
    else:
        result, start = np.empty((n_rows, n_outputs), dtype), 0
        with np.errstate(over="ignore"):
            for outputs in parts:
                result[start : (start := start + len(outputs))] = outputs
    require_finite_scores(result, X, n_jobs)
    return result


def forward_in_slices(
    weights: Weights, activations: Sequence[str], X: Matrix, n_jobs: int | None, most: float
) -> Iterator[Array]:
    """Do `forward`, `most` rows at a time."""
    for outputs in _outputs(weights, activations, X, n_jobs, most):
        require_finite_scores(outputs, X, n_jobs)
        yield outputs


def _outputs_of_few(
    pool: ThreadPool, weights: Weights, activations: Sequence[str], X: Matrix
) -> Array:
    """Go layer by layer in float64, which for so few rows costs less than a bound would."""
    X = values = as_matrix(X)
    for coef, intercept, activation in zip(*weights, activations, strict=True):
        weight_rows = read_only(np.ascontiguousarray(coef))
        layer = weight_rows, intercept.astype(np.float64), ACTIVATIONS[activation]
        if isinstance(values, np.ndarray):
            pieces = np.empty((-(-len(coef) // PIECE_INPUTS), len(values), len(intercept)))
            if not dense_layer(pool, read_only(np.asarray(values, float)), *layer, pieces):
                require_finite(X, pool)
            values = pieces[0] if len(pieces) == 1 else pieces[0].copy()  # which frees the others
        else:
            require_finite(X, pool)
            values, n_strips = (
                np.empty((X.shape[0], len(intercept))),
                -(-len(intercept) // STRIP_UNITS),
            )
            sparse_layer(pool, len(values) * n_strips, 1, as_rows(X), *layer, values)
    return values


def _outputs(
    weights: Weights, activations: Sequence[str], X: Matrix, n_jobs: int | None, most: float
) -> Iterator[Array]:
    """Draft many float32 rows in float32, and redo in float64 those that may be too far off."""
    n_rows = X.shape[0]
    n_read = X.size if _stays_sparse(X) else n_rows * X.shape[1]
    work, row_work = (
        TILE_WORK * count for count in _work(weights, n_rows, n_read, TILE_ROWS, _UNIT_WORK)
    )
    is_draft = (
        work > _BOUND_ROWS * row_work + _BOUND_WORK
        and X.dtype == weights.coefs[0].dtype == np.float32
        and "step" not in activations  # which any rounding can flip
    )
    if not is_draft:
        require_finite(X, n_jobs)
    pool = pool_for(n_jobs, work)
    own = ForwardPass(pool, weights, activations, X, n_rows, np.float32 if is_draft else float)
    gains = own.gains() if is_draft else _NO_GAINS
    rows = X.scratch(pool, own.chunk_size) if isinstance(X, Table) else as_rows(X)
    if isinstance(X, Table):  # whose doubtful rows are copied
        most = min(most, max(8 * _WIDENED_VALUES / X.shape[1], own.chunk_size * pool.size))
    for span in slices(n_rows, work / n_rows, most=most):
        outputs, magnitudes = own.outputs(rows, np.arange(span.start, span.stop), gains)
        if is_draft and not float32_suffices(magnitudes[magnitudes.argmax()], SCORE_TOLERANCE):
            doubtful = np.flatnonzero(~float32_suffices(magnitudes, SCORE_TOLERANCE))
            if not np.isfinite(magnitudes[doubtful]).all():
                require_finite(X, n_jobs)
            exact = ForwardPass(pool, weights, activations, X, len(doubtful), float)
            outputs = outputs.astype(np.float64)
            again, numbers = rows, span.start + doubtful
            if isinstance(X, Table):
                again, numbers = as_rows(X[numbers]), np.arange(len(numbers))
            outputs[doubtful] = exact.outputs(again, numbers)[0]
        yield outputs


def _work(
    weights: Weights, n_rows: int, n_values: int, least_units: int, unit_work: int = 0
) -> tuple[int, int]:
    """Count the multiplications for `n_rows` that store `n_values`, and those for one dense row."""
    (n_inputs, n_units), rest = weights.coefs[0].shape, 0
    for coef in weights.coefs[1:]:
        rest += len(coef) * (max(coef.shape[1], least_units) + unit_work)
    n_units = max(n_units, least_units)
    return n_values * n_units + n_rows * rest, n_inputs * n_units + rest


def _stays_sparse(X: Matrix) -> bool:
    """Tell whether the first layer should read `X` as CSR rows, and not as dense ones."""
    return bool(X.size < _MOST_SPARSE_DENSITY * X.shape[0] * X.shape[1])


def _scratch(
    n_workers: int, n_panels: int, n_inputs: int, n_units: int, dtype: Any
) -> tuple[Array, Array, Array]:
    """Allocate the `values`, `staging` and `strips` of `ForwardArrays`."""
    lanes, n_strips = register_width(dtype), min(MOST_STRIPS, -(-n_units // TILE_ROWS))
    n_lines = n_units + min(DEPTH, n_inputs) + 1
    depth = min(DEPTH, round_up(max(n_inputs, n_units), lanes))
    return (
        aligned_empty((n_workers, n_panels, n_lines, tile_width(dtype)), dtype),
        np.zeros((n_workers, lanes, depth), dtype),
        # Padded, or the strips would compete for a few cache sets.
        aligned_empty((n_workers, n_strips, depth + 2, STRIP_LANES), dtype),
    )


class ForwardPass:
    """A fitted network, ready for `n_rows` like those of `X`, with sums in `dtype`."""

    def __init__(
        self,
        pool: ThreadPool,
        weights: Weights,
        activations: Sequence[str],
        X: Matrix,
        n_rows: int,
        dtype: Any,
    ) -> None:
        self._pool, self._held, records = pool, [], []  # the kernels know only the addresses
        like, column = np.empty(0, weights.coefs[0].dtype), 0
        for coef, intercept, activation in zip(*weights, activations, strict=True):
            arrays = np.ascontiguousarray(coef, like.dtype), np.ascontiguousarray(intercept, dtype)
            self._held.append(arrays)
            addresses = (array.ctypes.data for array in arrays)
            records.append((*addresses, *coef.shape, ACTIVATIONS[activation], column))
            column += len(intercept)
        self._n_inputs, self._n_outputs = X.shape[1], len(weights.intercepts[-1])
        most, width = _CHUNK_VALUES // column, tile_width(dtype)
        most = min(_CHUNK_ROWS, max(width, most))
        most = min(most, 1 + _WIDENED_VALUES // X.shape[1]) if isinstance(X, Table) else most
        self.chunk_size = size = min(n_rows, even_chunk_size(pool, n_rows, most, min(most, width)))
        n_workers = min(pool.size, -(-n_rows // size))
        scratch = _scratch(n_workers, -(-size // width), X.shape[1], column, dtype)
        self._net = ForwardArrays(np.array(records, FITTED_LAYER), like, _stays_sparse(X), *scratch)

    def gains(self) -> Gains:
        """Find how each layer's float32 rounding reaches the outputs."""
        sizes = self._n_inputs, self._net.layers["column"][-1]
        of_inputs, of_units = (np.zeros(size, np.float32) for size in sizes)
        return Gains(of_inputs, of_units, find_gains(self._net, of_inputs, of_units))

    def outputs(self, X: Matrix, rows: Array, gains: Gains = _NO_GAINS) -> tuple[Array, Array]:
        """Return the last layer's values for `rows`, and with `gains` their rounding's size."""
        net, chunk_size = self._net, self.chunk_size
        out = np.empty((len(rows), self._n_outputs), net.values.dtype)
        magnitudes = np.empty(0 if gains is _NO_GAINS else len(rows))
        forward_rows(self._pool, len(rows), chunk_size, net, X, rows, out, gains, magnitudes)
        return out, magnitudes
