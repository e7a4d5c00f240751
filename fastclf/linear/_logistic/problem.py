"""The problem of logistic regression, and its duality gap.

Over the units' coefficients v, it minimises

    Σ weight · loss(y, z·v) + l1 ‖w‖₁ + ½ l2 ‖w‖²,

which is scikit-learn's objective over C. The loss is minus the log of the softmax at the row's own
class. The row z is [x - centre, constant], and w is v without a free intercept. Two classes have
one unit, and the first class's score is 0.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._base.classwise import ClassMoments
from ..._base.inputs import as_dense
from ..._base.normal import dot, intercepts
from ..._base.source import RowSource
from ..._core.jit import Array
from ..._core.scatter import Centring
from .subsets import sample_rows

# The share of a gradient's terms that rounding may leave in their sum.
_ROUNDING, _CANCELLED = 1e-13, 1e-15
_LARGE, _SAMPLE = 1e6, 256  # a column's size from which it is checked; on that many rows
_MOST_OVER_TYPICAL = 1e8


class Penalty(NamedTuple):
    """The factors on the two norms."""

    l1: float
    l2: float

    @classmethod
    def of(cls, C: float, l1_ratio: float) -> "Penalty":
        return cls(float(l1_ratio / C), float((1 - l1_ratio) / C))


class Design(NamedTuple):
    """What turns a row into z, and its code into a class. It is small, so a cluster can have it."""

    centring: Centring
    places: Array  # for each code, its class among those that have weight
    n_classes: int  # that have weight
    n_units: int
    frees_intercept: bool


class Problem(NamedTuple):
    """Rows, with the sums over them that no penalty changes."""

    source: RowSource
    design: Design
    class_weights: Array  # (classes,): the summed weights
    class_sums: Array  # (classes, columns + 1): Σ weight · z
    mean_squares: Array  # (columns + 1,): of z
    sizes: Array  # (columns + 1,): of z, as far as its rounding may excuse a slope

    @classmethod
    def of(cls, source: RowSource, constant: float, frees_intercept: bool) -> "Problem":
        """Make the one pass that finds the sums, and that notices NaN."""
        moments = source.reduce(ClassMoments.of, in_place=True)
        whole, seen = moments.overall(), moments.weights > 0
        centre = whole.means[0] if frees_intercept else np.zeros(source.shape[1])
        design = design_of(seen, Centring(centre, constant), frees_intercept)
        weights = moments.weights[seen]
        means = np.column_stack([moments.means[seen] - centre, np.full(len(weights), constant)])
        squares = np.append(whole.variances[0] + (whole.means[0] - centre) ** 2, constant**2)
        sizes = np.sqrt(squares)
        if source.is_sparse:  # whose rows are centred only after they are summed
            sizes[:-1] += _CANCELLED / _ROUNDING * np.abs(centre)
        _limit_to_typical(source, sizes[:-1], frees_intercept and not source.is_sparse)
        return cls(source, design, weights, weights[:, None] * means, squares, sizes)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the coefficients: (units, columns + 1)."""
        return self.design.n_units, len(self.mean_squares)

    def factors(self, factor: float) -> Array:
        """Return a norm's factor for each coefficient of a unit."""
        factors = np.full(self.shape[1], factor)
        factors[-1] *= not self.design.frees_intercept
        return factors

    def null_model(self) -> Array:
        """Return the best coefficients that have no more than a free intercept."""
        coefs = np.zeros(self.shape)
        if self.design.frees_intercept:
            coefs[:, -1] = null_intercepts(self.class_weights, len(coefs))
        return coefs

    @property
    def null_loss(self) -> float:
        """The loss of the `null_model`."""
        return null_loss(self.class_weights, self.design.frees_intercept)

    def null_point(self, penalty: Penalty) -> "Point":
        """Return the objective of the `null_model`, which takes no pass."""
        slopes = -self.class_sums[-self.design.n_units :]
        if self.design.frees_intercept:
            slopes[:, -1] = 0
        else:
            slopes += self.class_sums.sum(axis=0) / self.design.n_classes
        return point_at(self, penalty, self.null_model(), self.null_loss, slopes)

    def from_model(self, model: Array) -> Array:
        """Return the coefficients of weights and intercepts (units, columns + 1) on raw rows."""
        (centre, constant), coefs = self.design.centring, np.array(model, float, order="C")
        coefs[:, -1] = (coefs[:, -1] + dot(coefs[:, :-1], centre)) / (constant or np.inf)
        return coefs

    def to_model(self, coefs: Array) -> Array:
        """Do the reverse."""
        return np.column_stack([coefs[:, :-1], intercepts(self.design.centring, coefs)])


class Point(NamedTuple):
    """The objective at some coefficients."""

    coefs: Array
    objective: float
    gradient: Array  # of all but the L1 norm
    gap: float  # a bound on how far the objective is above its minimum
    loss: float


def _limit_to_typical(source: RowSource, sizes: Array, is_centred: bool) -> None:
    """Lower the `sizes` that are far above their column's typical values.

    One huge outlier would otherwise make the slopes of all other rows pass for rounding.
    """
    if len(large := np.flatnonzero(sizes > _LARGE)):
        values = as_dense(sample_rows(source, _SAMPLE, 1).X[:, large]).astype(float)
        middles = np.sort(values, axis=0)[len(values) // 2]
        distances = np.sort(np.abs(values - is_centred * middles), axis=0)
        # The median of those that aren't 0, since most of a sparse column's are.
        typical = distances[-1 - np.count_nonzero(distances, axis=0) // 2, np.arange(len(large))]
        limits = np.where(typical > 0, _MOST_OVER_TYPICAL * typical, np.inf)
        sizes[large] = np.minimum(sizes[large], limits)


def design_of(seen: Array, centring: Centring, frees_intercept: bool) -> Design:
    """Return the design for the classes that were `seen` with any weight."""
    n_classes = int(seen.sum())
    n_units = 1 if len(seen) == 2 else n_classes
    return Design(centring, np.maximum(seen.cumsum() - 1, 0), n_classes, n_units, frees_intercept)


def null_intercepts(class_weights: Array, n_units: int) -> Array:
    """Return the scores whose softmax is the classes' shares."""
    logs = np.log(class_weights)
    return logs[1:] - logs[0] if n_units == 1 else logs - logs.mean()


def null_loss(class_weights: Array, frees_intercept: bool) -> float:
    """Return the loss of guessing by the classes' shares, or without a free intercept, evenly."""
    if not frees_intercept:
        return float(class_weights.sum() * np.log(len(class_weights)))
    return float(dot(class_weights, np.log(class_weights.sum() / class_weights)))


def mixing_share(class_weights: Array, intercept_slopes: Array) -> float:
    """Return how much of the probabilities must give way to a constant, for a free intercept.

    In a dual point, each class's probabilities add up to its weight. The slopes are their excess.
    """
    if len(intercept_slopes) == 1:
        intercept_slopes = np.append(-intercept_slopes, intercept_slopes)
    excess = np.maximum(intercept_slopes, 0)
    return float((excess / (class_weights + excess)).max())


def point_at(problem: Problem, penalty: Penalty, coefs: Array, loss: float, slopes: Array) -> Point:
    """Add the penalty to the `loss` and its gradient, and find the duality gap.

    The dual point is the rows' probabilities. They are mixed with a constant if the intercept is
    free, and with the labels as far as the L1 norm needs. Entropy is concave, so the gap of such a
    mixture needs no pass over the rows.
    """
    (l1, l2), is_free = penalty, problem.design.frees_intercept
    penalised = slice(-1 if is_free else None)
    weights, duals = coefs[:, penalised], slopes[:, penalised]
    norm = float(np.abs(weights).sum()) if l1 else 0.0
    cost = l1 * norm + l2 / 2 * inner_product(weights, weights)
    row_gap = 0.0
    if is_free:
        share, sums = (
            mixing_share(problem.class_weights, slopes[:, -1]),
            problem.class_sums[-len(coefs) :, :-1],
        )
        row_gap = share * (loss + inner_product(weights, sums))
        row_gap += (1 - share) * float(dot(coefs[:, -1], slopes[:, -1]))
        duals = (1 - share) * duals - share * sums

    # What is no more than rounding counts as 0. Huge columns could have no small gap otherwise.
    rounding = _ROUNDING * loss * problem.sizes[penalised]
    if is_free and problem.source.is_sparse:  # where centring leaves rounding in constant columns
        slopes = slopes * (problem.mean_squares > 0)
    gap = loss + cost  # since the minimum isn't negative
    if l2:
        residuals, norm_gap = duals + l2 * weights, 0.0
        if l1:
            norm_slopes = -residuals.clip(-l1, l1)
            residuals, norm_gap = (
                residuals + norm_slopes,
                l1 * norm - inner_product(weights, norm_slopes),
            )
        residuals = np.maximum(np.abs(residuals) - rounding, 0)
        gap = min(gap, row_gap + norm_gap + inner_product(residuals, residuals) / (2 * l2))
    if l1:
        scale = l1 / max(l1, float((np.abs(duals) - rounding).max()))
        norm_gap = cost + scale * inner_product(weights, duals)
        gap = min(gap, scale * row_gap + norm_gap + (1 - scale) * loss)
    objective = loss + cost if math.isfinite(inner_product(slopes, slopes)) else math.inf
    return Point(coefs, objective, slopes + problem.factors(l2) * coefs, max(gap, 0.0), loss)


def inner_product(left: Array, right: Array) -> float:
    """Sum the products of two matrices' values."""
    return float(np.einsum("ij,ij", left, right))
