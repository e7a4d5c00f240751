"""Columns far from the origin, and the choice that `penalize_intercept="auto"` makes for them.

Such columns need a large intercept, which LIBLINEAR's penalty forbids. The centred problem has no
such fault: its intercept is free under the default objective, and otherwise is penalised only as
the score at the columns' means.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.inputs import median_row, strided_sample
from .._base.normal import dot, intercepts
from .._base.scaling import columns_to_centre
from .._base.source import is_in_memory
from .._base.wide import column_moments
from .._core.jit import Array
from .._core.scatter import Centring
from ._costs import is_tall
from ._problem import Problem, Solution
from ._solvers import SolverOptions, has_finish
from ._stopping import has_converged

_FAR = 5**2  # a squared distance from the origin, in standard deviations
# Values of `_Columns.offset`: where rows are alike in direction, and coordinate descent stalls.
_OFF_CENTRE, _SLOWS_DUAL, _STALLS_DESCENT = 0.5, 200, 1000
_FEW_STEPS = 100  # after which descent on such rows counts as stalled
_PASSES_BY_OFFSET = 5  # the least that the dual takes on wide rows
_NOTABLE_LOSS = 0.1  # as a share of what guessing by the classes' shares loses
# With fewer rows for each column, even a poor model has no loss. There the objective tells.
_FEW_ROWS, _NOTABLE_SHARE = 4, 0.4
_ESTIMATE_MARGIN = 8  # by which a gain may exceed its estimate
_SAMPLE, _SAMPLE_MARGIN = 64, 4


class Attempt(NamedTuple):
    """A problem with its solution, and the dual solver's α if they are kept."""

    problem: Problem
    solution: Solution
    alphas: Array | None = None

    @property
    def has_converged(self) -> bool:
        """Whether every unit reached `tol`."""
        return bool(has_converged(*self.solution[1:3], self.problem.tol).all())

    def coefs_in(self, other: Problem) -> Array:
        """Return the coefficients that give the same scores in the `other` problem."""
        coefs, (centre, constant) = self.solution.coefs.copy(), other.objective.centring
        biases = intercepts(self.problem.objective.centring, coefs)
        coefs[:, -1] = (biases + dot(coefs[:, :-1], centre)) / constant
        return coefs

    @property
    def loss(self) -> float:
        """The units' objectives, less their penalties."""
        objective, (coefs, objectives, *_) = self.problem.objective, self.solution
        weights = coefs[:, :-1] if objective.frees_intercept else coefs
        penalties = np.abs(weights) if objective.is_l1 else weights * weights / 2
        return float(objectives.sum() - penalties.sum())


class _Columns(NamedTuple):
    """The columns' means and variances."""

    means: Array
    variances: Array

    @classmethod
    def of(cls, source: Any) -> "_Columns":
        """Measure them in one pass."""
        moments = source.reduce(column_moments, in_place=True)
        return cls(moments.means[0], moments.variances[0])

    @classmethod
    def sampled(cls, source: Any) -> "_Columns":
        """Estimate them from a few rows of an array, and err towards far."""
        sample = strided_sample(source.X, source.weights, _SAMPLE)
        with np.errstate(over="ignore", invalid="ignore"):
            means = sample.sum(axis=0) / sample.shape[0]
            variances = (sample * sample).sum(axis=0) / sample.shape[0] - means**2
        return cls(means, np.maximum(variances, 0) / _SAMPLE_MARGIN)

    def distances(self, problem: Problem) -> Array:
        """Return each mean's square, over the variance plus what the penalty adds to that."""
        return self.means**2 / (self.variances + 0.5 / problem.cost_sum)

    @property
    def offset(self) -> float:
        """The squared length of the mean, over the rows' mean squared distance from it."""
        spread, squared_length = float(self.variances.sum()), float(dot(self.means, self.means))
        return squared_length / (max(spread, 1e-15 * squared_length) or 1)

    def centre(self, problem: Problem) -> Problem:
        """Return the centred problem."""
        objective = problem.objective
        is_free = objective.loss_name == "squared_hinge" and not objective.is_l1
        centre = np.where(columns_to_centre(*self), self.means, 0)
        centring = Centring(centre, 1.0 if is_free else objective.centring.constant)
        return problem._replace(
            objective=objective._replace(centring=centring, frees_intercept=is_free)
        )


def central_row(source: Any) -> Array:
    """Return an origin amid the rows, about which sums of squares don't cancel."""
    if is_in_memory(source):
        return median_row(source.X, source.weights)
    return _Columns.of(source).means


def solve_or_centre(
    problem: Problem,
    solve: Callable[..., Attempt],
    options: SolverOptions,
    *,
    is_dual: bool,
) -> Attempt:
    """Solve `problem`. Solve the centred one instead, if the penalty on the intercept spoils it.

    `solve` takes a problem, options, and perhaps the coefficients of a point `near` the solution.
    """
    source = problem.source
    columns = _Columns.sampled(source) if problem.local else _Columns.of(source)
    # Wide rows would go to the dual if they were in memory, and get the same problem elsewhere.
    is_descent = is_dual or problem.objective.is_l1 or not (problem.local or is_tall(source.shape))
    if is_descent and columns.offset > _STALLS_DESCENT:
        columns = _Columns.of(source) if problem.local else columns
        if columns.offset > _STALLS_DESCENT:
            return solve(columns.centre(problem), options)
    plain = solve(_first_try(problem, columns, is_dual), options)
    if plain.problem.max_iter < problem.max_iter and not plain.has_converged:
        centred = solve(_Columns.of(source).centre(problem), options.uncounted())
        if centred.has_converged:
            return centred
        plain = solve(problem, options.uncounted())
    if not _may_be_spoiled(plain, columns, is_dual):
        return plain
    if problem.local and not _may_be_spoiled(plain, columns := _Columns.of(source), is_dual):
        return plain
    other = columns.centre(problem)
    near = plain.coefs_in(other) if plain.has_converged and not is_dual else None
    if near is not None and problem.objective.is_l1 and plain.loss <= _notable_loss(problem):
        # Only the objective can tell, and the gap at this point already bounds its fall.
        start = solve(other._replace(max_iter=0), options.uncounted(), near=near).solution
        most = (plain.solution.objectives - start.objectives + start.gaps).sum()
        if most <= _notable_gain(plain, columns):
            return plain
    centred = solve(other, options.uncounted(), near=near)
    gain = plain.solution.objectives.sum() - centred.solution.objectives.sum()
    is_better = (
        plain.loss - centred.loss > _notable_loss(problem)
        or gain > _notable_gain(plain, columns)
        or (centred.has_converged and not plain.has_converged)
    )
    return centred if is_better else plain


def _first_try(problem: Problem, columns: _Columns, is_dual: bool) -> Problem:
    """Allow fewer steps to descent that is likely to stall, since centring would end that."""
    if is_dual:
        limit = max(_SLOWS_DUAL, problem.max_iter / _PASSES_BY_OFFSET)
        may_stall = columns.offset > limit and not has_finish(problem)
        may_stall = may_stall and _Columns.of(problem.source).offset > limit
    else:
        may_stall = problem.objective.is_l1 and columns.offset > _OFF_CENTRE
    return problem._replace(max_iter=min(problem.max_iter, _FEW_STEPS)) if may_stall else problem


def centre_if_far(problem: Problem) -> Problem:
    """Choose a stream's problem by its first batch, whose fit says little of the later ones'."""
    if not (_Columns.sampled(problem.source).distances(problem) > _FAR).any():
        return problem
    columns = _Columns.of(problem.source)
    distances = columns.distances(problem)
    return columns.centre(problem) if distances.max() > _FAR else problem


def _may_be_spoiled(plain: Attempt, columns: _Columns, is_dual: bool) -> bool:
    """Estimate what centring would gain, from the solution without it."""
    (problem, solution, _), objective = plain, plain.problem.objective
    distance = columns.distances(problem).sum()
    if not distance > _FAR or not (notable := _notable_loss(problem)):
        return False
    if columns.offset > _OFF_CENTRE and not plain.has_converged:
        return True
    # The penalty's slope along the intercept balances the loss's. The gap bounds its error.
    weights = np.abs(solution.coefs[:, -1])
    penalty = (weights if objective.is_l1 else weights**2 / 2).sum()
    slopes = np.ones(len(weights)) if objective.is_l1 else weights + np.sqrt(2 * solution.gaps)
    slope = float(dot(slopes, slopes)) / objective.centring.constant**2
    # One Newton step on the centred problem gains about the first of these if the columns are
    # uncorrelated, and never more than the second, which a few rows come close to.
    likely = slope * distance / (4 * problem.cost_sum)
    if is_dual:  # whose intercept is the very sum of its multipliers, so the second needs no margin
        slope = float(dot(weights, weights)) / objective.centring.constant**2
    most = slope * dot(columns.means, columns.means) / 2
    return bool(
        _ESTIMATE_MARGIN * (penalty + likely) > notable
        or penalty + most > _notable_gain(plain, columns)
    )


def _notable_gain(plain: Attempt, columns: _Columns) -> float:
    """Return the fall in the objective that shows a spoiled fit."""
    source = plain.problem.source
    if columns.offset > _OFF_CENTRE and source.n_weighted < _FEW_ROWS * source.shape[1]:
        return _NOTABLE_SHARE * float(plain.solution.objectives.sum())
    return np.inf


def _notable_loss(problem: Problem) -> float:
    """Return the fall in the loss that shows a spoiled fit."""
    shares = (sums := problem.source.weight_sums) / sums.sum()
    return _NOTABLE_LOSS * problem.cost_sum * 2 * float(1 - dot(shares, shares))
