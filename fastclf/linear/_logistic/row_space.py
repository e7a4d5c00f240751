"""The L2 penalty on sparse rows that are far fewer than their columns, as documents are.

The weights are then a sum of the rows, W = AZ, and L-BFGS runs on the much smaller A. A point holds
both A and the scores S = AZZᵀ, so that A·S is ‖W‖². Its gradient holds half of each one's, in the
other order. Then all plain products are those of the weights themselves, and a step takes one
product with ZZᵀ. The intercepts follow in a last column of both.
"""

import math
from typing import Any

import numpy as np

from ..._base.normal import dot
from ..._base.scores import linear_scores
from ..._base.source import LocalSource, RowSource, is_in_memory
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .._limited_memory import LimitedMemory, count_pairs
from .._path import extrapolate
from ._kernels.softmax import write_slopes
from .descent import STEPS_BY_ITERATION, Limits, descend
from .gram import CentredGram
from .problem import Penalty, Point, inner_product, mixing_share, null_intercepts, null_loss
from .stiff_terms import StiffTerms

_LEAST_COLUMNS, _WIDE = 1024, 3  # in all, and for each row
# Of a mean row over the penalty's. Beyond the first, columns in other units need their own scales.
_MILD_CURVATURE, _MOST_CURVATURE = 1e5, 1e12
_ONE_UNIT, _SAMPLE = 1e4, 1024  # the values' mean square over their median one; values for that
_INTERCEPT_GAIN = 6  # about a typical weight's curvature, over the penalty's
_MEMORY_BYTES, _CHUNK_ROWS = 2**24, 1024
_NEAR = 0.3  # a gap, as a share of the objective, below which a point has the minimum's curvature


def suits_row_space(source: RowSource, penalty: Penalty) -> bool:
    """Tell whether `RowSpace` takes the problem, and is faster than steps on the weights.

    It never takes NaN or infinity.
    """
    if penalty.l1 or not (is_in_memory(source) and source.is_sparse):
        return False
    if source.shape[1] <= max(_LEAST_COLUMNS, _WIDE * source.shape[0]):
        return False
    rows: Any = source
    values = rows.X.data
    squares = float(dot(values, values))
    curvature = squares * source.max_weight / source.shape[0]
    if curvature < _MILD_CURVATURE * penalty.l2:
        return True
    if not curvature < _MOST_CURVATURE * penalty.l2:
        return False
    typical = float(np.median(np.abs(values[:: 1 + len(values) // _SAMPLE])))
    return squares < _ONE_UNIT * len(values) * typical**2


class RowSpace:
    """The objective of one source and its `Directions`. It goes on from one penalty to the next."""

    def __init__(
        self, pool: ThreadPool, source: LocalSource, constant: float, frees_intercept: bool
    ) -> None:
        rows, seen = np.flatnonzero(source.weights), source.weight_sums > 0
        self._pool, self._constant, self._is_free = pool, constant, frees_intercept
        self._X = source.X if len(rows) == source.shape[0] else source.X[rows]
        self._labels, self._weights = (
            (seen.cumsum() - 1.0)[source.codes[rows]],
            source.weights[rows],
        )
        self._class_weights = source.weight_sums[seen]
        self._n_units = n_units = 1 if len(seen) == 2 else len(self._class_weights)
        shares = frees_intercept * self._weights / self._weights.sum()
        self._gram = CentredGram(pool, self._X, shares, n_units)
        targets = (self._labels == np.arange(seen.sum())[-n_units:, None]) * self._weights
        self._targets, self._target_norm = targets, _norm(targets, self._gram.scores(targets))
        self._null = np.zeros((2 * n_units, len(rows) + 1))
        if frees_intercept:
            self._null[:, -1] = np.tile(null_intercepts(self._class_weights, n_units), 2)
        n_pairs = count_pairs(self._null.nbytes, _MEMORY_BYTES)
        self._memory = LimitedMemory(pool, self._null.size, n_pairs)
        self._solved: list[tuple[float, Array]] = []  # the last two costs, with their solutions
        self._stiff: StiffTerms | None = None

    def solve(self, l2: float, model: Array | None, limits: Limits) -> tuple[Point, int]:
        """Return the last point, whose coefficients are a model of raw rows, and its iterations.

        The first call may start near a `model`.
        """
        self._l2, self._n_steps = l2, 0
        self.restart()
        at = self._start(model)
        if self._solved and at.gap < _NEAR * at.objective:
            scores = at.coefs[self._n_units :]
            scores = scores[:, :-1] + self._constant * scores[:, -1:]
            self._stiff = StiffTerms.of(self._pool, self._gram, scores, self._weights, l2)
        null = null_loss(self._class_weights, self._is_free)
        at, n_iter = descend(self._evaluate, self, at, null, limits)
        own = at.coefs[: self._n_units]
        self._solved = [*self._solved[-1:], (1 / l2, at.coefs)]
        model = self._gram.model(own[:, :-1])
        model[:, -1] += self._constant * own[:, -1]
        return at._replace(coefs=model), n_iter

    def next(self, at: Point) -> tuple[Array, float]:
        self.n_iter, self._n_steps = 1 + self._n_steps // STEPS_BY_ITERATION, self._n_steps + 1
        return self._memory.solve(-at.gradient, self._precondition), 0.0

    def stepped(self, start: Point, end: Point, is_whole: bool) -> None:
        self._memory.remember(end.coefs - start.coefs, end.gradient - start.gradient)

    def restart(self) -> None:
        self._memory.forget()
        self._stiff = None

    def _start(self, model: Array | None) -> Point:
        """Go on along the path. At its beginning, take the better of no weights and `model`."""
        if self._solved:
            return self._evaluate(extrapolate(self._solved, 1 / self._l2))
        starts = [self._null] if model is None else [self._null, self._near(model)]
        return min(map(self._evaluate, starts), key=lambda point: point.objective)

    def _precondition(self, vector: Array) -> Array:
        """Divide by the curvature of the penalty and any stiff terms, or by an intercept's own."""
        out = (vector.reshape(2, self._n_units, -1)[::-1] * (2 / self._l2)).reshape(vector.shape)
        out[:, -1] = 2 * _INTERCEPT_GAIN * vector[:, -1] / np.tile(self._bias_curvatures, 2)
        if self._stiff:
            self._stiff.correct(*np.split(out[:, :-1], 2))
        return out

    def _near(self, model: Array) -> Array:
        """Return the point of `model`, as if at a minimum, where A is a multiple of the slopes."""
        scores = linear_scores(self._X, model[:, :-1], model[:, -1], self._pool).T
        slopes = self._loss_and_slopes(scores)[1]
        image = self._gram.scores(slopes)
        scale = np.nan_to_num(np.divide(inner_product(image, scores), inner_product(image, image)))
        biases = (scores - scale * image).mean(axis=1) / (self._constant or np.inf)
        return np.column_stack([scale * np.vstack([slopes, image]), np.tile(biases, 2)])

    def _loss_and_slopes(self, scores: Array, biases: Array | float = 0.0) -> tuple[float, Array]:
        n_rows = scores.shape[1]
        terms, losses = (
            np.empty((len(self._class_weights), n_rows)),
            np.empty(-(-n_rows // _CHUNK_ROWS)),
        )
        terms[0] = 0
        np.add(scores, biases, out=terms[-len(scores) :])
        write_slopes(self._pool, n_rows, _CHUNK_ROWS, terms, self._labels, self._weights, losses)
        return losses.sum(), terms[-len(scores) :]

    def _evaluate(self, coefs: Array) -> Point:
        """Return the objective, with the gap of `point_at` as far as norms alone can bound it."""
        n_units, l2, gradient = self._n_units, self._l2, np.empty_like(coefs)
        factors, scores, biases = coefs[:n_units, :-1], coefs[n_units:, :-1], coefs[:n_units, -1]
        loss, slopes = self._loss_and_slopes(scores, self._constant * biases[:, None])
        bias_ridge = l2 * (not self._is_free)
        bias_slopes = self._constant * slopes.sum(axis=1) + bias_ridge * biases
        self._bias_curvatures = self._constant**2 * np.abs(slopes).sum(axis=1) / 2 + bias_ridge
        slopes += l2 * factors
        halves = np.multiply(slopes, 0.5, out=gradient[n_units:, :-1])
        gradient[:n_units, :-1], gradient[:, -1] = (
            self._gram.scores(halves),
            np.tile(bias_slopes / 2, 2),
        )
        norm, residual = _norm(factors, scores), 2 * _norm(halves, gradient[:n_units, :-1])
        if self._is_free:
            share = mixing_share(self._class_weights, bias_slopes)
            gap = share * (loss + inner_product(scores, self._targets))
            gap += (1 - share) * float(dot(biases, bias_slopes))
            residual += share * (residual + l2 * norm + self._target_norm)
        else:
            gap = float(dot(bias_slopes, bias_slopes)) / (2 * l2)
        objective = loss + (l2 * norm**2 + bias_ridge * float(dot(biases, biases))) / 2
        return Point(coefs, objective, gradient, max(gap + residual**2 / (2 * l2), 0), loss)


def _norm(factors: Array, scores: Array) -> float:
    """Return the norm of the weights that have those factors and scores."""
    return math.sqrt(abs(inner_product(factors, scores)))
