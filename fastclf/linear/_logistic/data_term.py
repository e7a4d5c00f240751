"""What a pass takes from one block of rows: the loss and its gradient, or sums for a Hessian.

Nothing is kept for a row between passes, so an array, a map and a cluster are all solved alike.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._base.inputs import as_rows, in_chunks
from ..._base.normal import centre_sums, count_partial_sums, intercepts
from ..._base.slicing import slices
from ..._base.source import Block, is_in_memory
from ..._base.sums import add_up, shared_zeros
from ..._base.symmetric import OuterProductSum
from ..._base.threads import pool_for
from ..._core.jit import Array, read_only
from ..._core.parallel import ThreadPool
from ..._core.rows import Csr
from ..._core.simd import aligned_empty, aligned_zeros
from ..._core.tile import register_width, round_up, tile_width
from ._kernels import passes
from ._kernels.passes import Labels, Model, Tiles
from ._kernels.sampling import draw_terms
from .problem import Design, Penalty, Point, Problem, point_at

# A tile stays in the first-level cache if it can, and is tall enough to pay for adding its sums.
_TILE_VALUES, _LEAST_TILE, _MOST_TILE = 2**12, 24, 96
_MOST_PROBABILITIES = 2**21  # that are held at once


class Sampling(NamedTuple):
    """Which matrices Σ h zzᵀ to sum, and from how many rows."""

    by_pairs: bool  # whether h is p·q for each two classes, or p (1 - p) for each class
    share: float  # of the rows
    scales: Array  # (columns + 1,): the factors on z² that add up to a row's leverage
    dtype: Any  # of the products


class BlockLoss:
    """The loss of one block. It holds scratch, and so serves one pass at a time."""

    def __init__(self, design: Design, block: Block) -> None:
        X, n_units = as_rows(block.X), design.n_units
        self._X, self._design, self._is_sparse = X, design, isinstance(X, Csr)
        self._labels = Labels(*map(read_only, (block.codes, block.weights, design.places)))
        self._row_work = (4 + n_units) * (X.size / max(1, X.shape[0]) + 32)
        self._row_work *= 4 if self._is_sparse else 1
        self.pool = pool = pool_for(block.n_jobs, self._row_work * X.shape[0])
        width = 0 if self._is_sparse else round_up(X.shape[1] + 1, tile_width(np.float64))
        self._sum_shape = (X.shape[1] + 1, n_units) if self._is_sparse else (n_units, width)
        copied = 0 if n_units == 1 or self._is_sparse else width + register_width(np.float64)
        height = _TILE_VALUES // ((copied or width // 2) + design.n_classes) // 24 * 24
        height = min(max(height, _LEAST_TILE), _MOST_TILE)
        self._rows, height = in_chunks(X, pool, height)
        self._tiles = Tiles(
            np.empty((pool.size, height), np.intp),
            aligned_zeros((pool.size, height, copied), np.float64),
            aligned_empty((pool.size, height, round_up(n_units, register_width(np.float64)))),
            aligned_zeros((pool.size, design.n_classes, height), np.float64),
            *np.empty((2, pool.size, height)),
        )
        self._centre = np.add(design.centring.centre, 0, out=aligned_empty(X.shape[1]))

    def loss_and_gradient(self, coefs: Array) -> tuple[float, Array]:
        """Return the loss, and its gradient in the shape of `coefs`."""
        pool, n_chunks = self.pool, count_partial_sums(self._X, len(coefs))
        sums, losses = shared_zeros(pool, (n_chunks, *self._sum_shape)), np.zeros(n_chunks)
        inputs = self._rows, self._labels, self._model(coefs), self._tiles
        for span in slices(self._X.shape[0], self._row_work):
            count = span.stop - span.start
            size = -(-count // n_chunks)
            passes.add_gradient(pool, count, size, span.start, *inputs, sums, losses)
        gradient = add_up(pool, sums)
        if self._is_sparse:
            return losses.sum(), centre_sums(self._design.centring, gradient.T.copy())
        return losses.sum(), gradient[:, : coefs.shape[1]]

    def probabilities(self, coefs: Array, scales: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Yield spans of rows, with their probabilities (classes, rows) and their leverages.

        Both are 0 for a row without weight.
        """
        inputs = self._rows, self._labels, self._model(coefs), self._tiles, scales
        n_classes, height = self._tiles.terms.shape[1:]
        for span in slices(self._X.shape[0], self._row_work, most=_MOST_PROBABILITIES / n_classes):
            out = np.zeros((n_classes + 1, span.stop - span.start))
            passes.write_probabilities(self.pool, out.shape[1], height, span.start, *inputs, out)
            yield span, out[:-1], out[-1]

    def all_probabilities(self, coefs: Array) -> Array:
        """Return them as one array."""
        return np.hstack([own for _, own, _ in self.probabilities(coefs, np.empty(0))])

    def curvature_totals(self, coefs: Array) -> Array:
        """Return each unit's Σ weight · p (1 - p)."""
        totals = np.zeros(self._design.n_classes)
        for span, shares, _ in self.probabilities(coefs, np.empty(0)):
            totals += np.einsum("ki,ki,i->k", shares, 1 - shares, self._labels.weights[span])
        return totals[-len(coefs) :]

    def curvature_sums(self, coefs: Array, sampling: Sampling) -> Array:
        """Return a stack of the matrices of `sampling`, in their upper triangles."""
        size, classes = coefs.shape[1], range(self._design.n_classes)
        pairs: list[Any] = [(k, None) for k in classes]
        pairs = list(itertools.combinations(classes, 2)) if sampling.by_pairs else pairs
        matrices = shared_zeros(self.pool, (len(pairs), size, size))
        products = OuterProductSum(self.pool, size, sampling.dtype)
        for span, shares, leverages in self.probabilities(coefs, sampling.scales):
            rows, roots = np.empty(len(leverages), np.intp), np.empty(len(leverages))
            weights, n_draws = self._labels.weights[span], sampling.share * len(rows)
            for (k, other), matrix in zip(pairs, matrices, strict=True):
                curvatures = (
                    weights * shares[k] * (1 - shares[k] if other is None else shares[other])
                )
                count = draw_terms(curvatures, leverages, n_draws, rows, roots)
                terms = span.start + rows[:count], roots[:count]
                products.add(matrix, self._X, self._design.centring, *terms)
        return matrices

    def _model(self, coefs: Array) -> Model:
        centring, weights = self._design.centring, coefs[:, :-1]
        biases = (
            intercepts(centring, coefs) if self._is_sparse else centring.constant * coefs[:, -1]
        )
        if len(coefs) == 1:
            packed = aligned_zeros(weights.shape, np.float64)
            packed[:] = weights
        else:
            width = len(coefs) if self._is_sparse else self._tiles.scores.shape[2]
            packed = aligned_zeros((weights.shape[1], width), np.float64)
            packed[:, : len(coefs)] = weights.T
        return Model(packed, biases, self._centre, centring.constant)


class DataTerm:
    """The loss of all rows. An array's scratch lasts from pass to pass."""

    def __init__(self, problem: Problem, pool: ThreadPool) -> None:
        self._problem, self._pool, self._whole = problem, pool, None
        if is_in_memory(problem.source):
            self._whole = problem.source.reduce(partial(BlockLoss, problem.design), n_jobs=pool)

    def sum(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Make a pass, which adds up a `method` of `BlockLoss` over the blocks."""
        if self._whole:
            return method(self._whole, *arguments)
        measure = partial(_measure, self._problem.design, method, arguments)
        return self._problem.source.reduce(measure, in_place=True, n_jobs=self._pool)

    def evaluate(self, penalty: Penalty, coefs: Array) -> Point:
        """Return the objective, with its gradient and its duality gap."""
        return point_at(
            self._problem, penalty, coefs, *self.sum(BlockLoss.loss_and_gradient, coefs)
        )


def _measure(design: Design, method: Callable[..., Any], arguments: Any, block: Block) -> Any:
    with np.errstate(all="ignore"):
        return method(BlockLoss(design, block), *arguments)
