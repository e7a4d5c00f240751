"""Stochastic gradient descent for linear units, each one class against the rest.

With targets yᵢ = ±1 and row weights cᵢ, each unit minimises

    (1/n) Σ cᵢ loss(yᵢ (w·xᵢ + b)) + l1 ‖w‖₁ + (l2/2) ‖w‖²

by one step for each row. The loss of the margin m is max(0, -m) for the perceptron rule
(Rosenblatt, 1958), (1 - m)²/2 for the delta rule (Widrow and Hoff, 1960), or another of those in
`_kernels.step_rules`. The model is the last w, or the mean over the steps (Freund and Schapire,
1999). All units share a pass over a row, but each has its own rate and stops on its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base import labels
from .._base.inputs import require_finite_squares
from .._base.mixing import weighted_sum
from .._base.progress import progress
from .._base.scores import linear_scores
from .._base.shuffling import is_windowed
from .._base.slicing import slices
from .._base.threads import pool_for
from .._core.jit import Array
from .._core.parallel import ThreadPool
from ._kernels.perceptron import shuffle_rows
from ._kernels.sgd import GRADIENT, StepParams
from ._kernels.step_rules import PERCEPTRON
from ._sgd_schedule import SAFE_STEP, LearningRates, Slowing, max_squared_norm
from ._sgd_units import OneVsRest, Units, Weights


class SGDOptions(NamedTuple):
    """How to train. The names are those of the estimator's parameters."""

    step: StepParams
    eta0: float | None  # None is automatic
    max_iter: int
    tol: float | None
    n_iter_no_change: int
    validation_fraction: float  # 0 without early stopping
    shuffle: bool
    n_shards: int
    verbose: int
    name: str  # on the progress bar
    cure: str  # ends the message on divergence, and may name the {rate}
    slowing: Slowing = None


class Average(NamedTuple):
    """The state of averaged SGD: the last weights, and their sums over each unit's `n_steps`."""

    last: Weights
    sums: Weights
    n_steps: Array

    def mean(self) -> Weights:
        """Return the averaged weights, or the last ones of a unit that has averaged no step."""
        counts, is_empty = np.maximum(self.n_steps, 1), self.n_steps == 0
        mean = Weights(self.sums.coef / counts[:, None], self.sums.intercept / counts)
        for own, last in zip(mean, self.last, strict=True):
            own[is_empty] = last[is_empty]
        return mean

    def mapped(self, convert: Callable[[Weights], Weights]) -> "Average":
        """Return the state after a linear change of coordinates."""
        return Average(convert(self.last), convert(self.sums), self.n_steps)

    def mixed(self, shards: list["Average"], shares: Array) -> "Average":
        """Join the `shards` that went on from this state: add their steps, mix their weights."""
        # Each shard's sums began as these, which must count once.
        added = weighted_sum([*shards, self], [1] * len(shards) + [1 - len(shards)])
        last = weighted_sum([shard.last for shard in shards], shares)
        return Average(last, added.sums, added.n_steps)


class Checkpoint(NamedTuple):
    """What one call of `fit_sgd` hands to the next."""

    weights: Weights
    average: Average | None
    max_squared_norm: float  # of the rows so far, which sets the automatic rate


class SGDResult(NamedTuple):
    """Where training ended, and each epoch's loss and mistakes, summed over the units."""

    end: Checkpoint
    losses: list[float]
    mistakes: list[int]
    n_rows: int  # in an epoch
    has_converged: bool


def fit_sgd(
    problem: OneVsRest, start: Checkpoint, options: SGDOptions, random: np.random.RandomState
) -> SGDResult:
    """Run epochs from `start` until every unit has stopped, or for `max_iter`."""
    source, step, n_units = problem.source, options.step, len(problem.positive_classes)
    rows, held_out = np.flatnonzero(source.weights), np.empty(0, np.intp)
    if options.validation_fraction and len(rows):
        rows, held_out = labels.hold_out(rows, source.codes, options.validation_fraction, random)
    if start.average is None and 0 < int(options.max_iter) * len(rows) <= step.n_unaveraged:
        step = step._replace(average=False)  # which would not begin in this call
    weight_sum = (
        source.weights.sum() - source.weights[held_out].sum() if step.weighs_loss else len(rows)
    )
    is_automatic = options.eta0 is None and step.rule != PERCEPTRON
    is_watched = options.tol is not None or len(held_out) > 0
    seed = random.randint(2**31 - 1) if options.shuffle else 0
    loss_curve: list[float] = []
    mistake_curve: list[int] = []

    pool = pool_for(source.n_jobs, source.size * n_units * min(options.max_iter, 10) / 4)
    with progress(options.verbose, options.name, options.max_iter, "epochs") as advance:
        units = Units(pool, problem, step, start.weights, max(1, min(options.n_shards, len(rows))))
        rate, squared_norm = options.eta0 or 1.0, start.max_squared_norm
        if is_automatic:
            squared_norm = max(squared_norm, _max_weighted_norm(pool, problem, rows, step))
            rate = SAFE_STEP[step.rule] / (squared_norm or 1.0)
        slowing: Slowing = "rise" if is_automatic else options.slowing
        schedule = LearningRates(
            np.full(n_units, rate), options.tol, options.n_iter_no_change, slowing
        )

        def checkpoint() -> Checkpoint:
            if not step.average:
                return Checkpoint(units.weights(), None, squared_norm)
            n_averaged = np.maximum(schedule.n_steps - step.n_unaveraged, 0)
            average = _extend_average(start.average, units, n_averaged)
            return Checkpoint(average.mean(), average, squared_norm)

        def next_order() -> Array:
            if options.shuffle and is_windowed(len(rows)):
                return source.shuffled(rows, random)
            if options.shuffle:
                shuffle_rows(seed, len(loss_curve), rows)
            return rows

        while len(loss_curve) < options.max_iter and schedule.rates.any():
            is_read = is_watched or len(loss_curve) + 1 == options.max_iter
            losses, mistakes = units.run_epoch(next_order(), schedule.rates, is_read=is_read)
            schedule.count_steps(len(rows))
            _refuse_divergence(losses, rate, options.cure)
            losses /= weight_sum or 1
            if len(held_out):
                criteria = _error_rates(problem, held_out, checkpoint().weights)
            elif options.tol is not None and (step.l1 or step.l2) and step.method == GRADIENT:
                criteria = losses + _penalties(step, units.weights().coef)
            else:
                criteria = losses
            schedule.adapt(losses, criteria, mistakes)
            loss_curve.append(float(losses.sum()))
            mistake_curve.append(int(mistakes.sum()))
            advance(1, loss=loss_curve[-1], mistakes=mistake_curve[-1])

    end = checkpoint()
    _refuse_divergence(end.weights.coef, rate, options.cure)
    return SGDResult(end, loss_curve, mistake_curve, len(rows), not schedule.rates.any())


def _max_weighted_norm(
    pool: ThreadPool, problem: OneVsRest, rows: Array, step: StepParams
) -> float:
    """Return the largest squared norm of a row, times the most weight that any unit gives it."""
    source = problem.source
    factors = np.maximum(problem.class_weights, 1)[source.codes if source.n_classes > 2 else 0]
    largest = max_squared_norm(pool, source, rows, source.weights * factors, bool(step.bias_rate))
    require_finite_squares(largest)
    return largest


def _extend_average(earlier: Average | None, units: Units, n_steps: Array) -> Average:
    """Add the steps that `units` have taken to an `earlier` average."""
    sums = units.sums()
    if earlier is not None:
        sums = Weights(sums.coef + earlier.sums.coef, sums.intercept + earlier.sums.intercept)
        n_steps = n_steps + earlier.n_steps
    return Average(units.weights(), sums, n_steps)


def _error_rates(problem: OneVsRest, rows: Array, weights: Weights) -> Array:
    """Return the weighted share of `rows` that each unit gets wrong."""
    source = problem.source
    scores = [
        linear_scores(source[rows[block]], weights.coef, weights.intercept, source.n_jobs)
        for block in slices(len(rows), most=source.block_rows)
    ]
    is_wrong = (np.vstack(scores) > 0) != (source.codes[rows, None] == problem.positive_classes)
    return np.average(is_wrong, axis=0, weights=source.weights[rows])


def _penalties(step: StepParams, coef: Array) -> Array:
    """Return l1 ‖w‖₁ + (l2/2) ‖w‖² for each unit."""
    norms = np.abs(coef).sum(axis=1) if step.l1 else 0.0
    return step.l1 * norms + step.l2 / 2 * np.einsum("ij,ij->i", coef, coef)


def _refuse_divergence(values: Array, rate: float, cure: str) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            "Floating-point under-/overflow occurred: training diverged" + cure.format(rate=rate)
        )
