"""From the `fitness` parameter to a cost, which evolution minimises."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, log_softmax

from .._base import constraints
from .._base.threads import run_tasks
from .._core.jit import Array
from .._core.parallel import SERIAL, ThreadPool
from ._kernels.metrics import add_confusions, sum_areas, write_keys
from ._outputs import OutputLayer
from ._scoring import SCORING, scorer_for

# Takes scores (members, classes, rows), and the rows' codes and weights. Returns a value for each.
Metric = Callable[[ThreadPool, Array, Array, Array], Array]

_SUMS_OVER_ROWS = "log_loss", "accuracy", "balanced_accuracy"
_AREAS = "roc_auc", "average_precision"
_SYNONYMS = {"roc_auc_ovr": "roc_auc"}
_CHUNK_MEMBERS = 4


def _is_matrix(value: Any) -> bool:
    matrix = np.asarray(value, object)
    return matrix.ndim == 2 and all(map(constraints.FINITE.accepts, matrix.flat))


CONSTRAINT = (
    constraints.one_of("log_loss")
    | SCORING
    | constraints.Constraint(_is_matrix, "a matrix of finite costs")
)


class Fitness(NamedTuple):
    """The value that users see is `offset + factor * cost`."""

    name: str
    metric: Metric | None  # of that value. None is a mean over the rows, which one kernel finds.
    offset: float
    factor: float
    baseline: float | None  # the best value that ignores X, if that is known
    emphasis: Array  # by class: a factor on a row's chance to be in a sample
    counts_errors: bool = False  # whether that mean is of errors, and not of the log loss

    def value(self, cost: float) -> float:
        return self.offset + self.factor * cost

    def cost(self, value: Any) -> Any:
        return (value - self.offset) / self.factor

    def is_trivial(self, value: float) -> bool:
        """Tell whether it is known to be no better than the baseline."""
        if self.baseline is None:
            return False
        return bool(np.sign(self.factor) * (self.baseline - value) <= 0.001 * abs(self.baseline))


def name_of(fitness: Any) -> str:
    """Name the parameter's value, for a bar, a warning or an axis."""
    return fitness if isinstance(fitness, str) else "score" if callable(fitness) else "mean cost"


def fitness_for(given: Any, layer: OutputLayer, class_sums: Array, positive: int) -> Fitness:
    """Translate the parameter, for rows whose classes have those summed weights."""
    priors, even = class_sums / class_sums.sum(), np.ones(len(class_sums))
    title, name = name_of(given), _SYNONYMS.get(given, given) if isinstance(given, str) else None
    if name == "log_loss":
        return Fitness(title, None, 0, 1, entr(priors).sum(), even)
    if name in _SUMS_OVER_ROWS:
        return Fitness(title, None, 1, -1, priors.max(), even, counts_errors=True)
    seen = np.flatnonzero(priors)
    is_of_one = len(priors) == 2 and name != "f1_macro"
    targets = np.array([positive]) if is_of_one else seen
    metric: Metric
    if name in _AREAS:
        metric = partial(_mean_area, _AREAS.index(name), targets)
    elif name in ("f1", "f1_macro"):
        metric = _of_confusions(partial(_f1, targets))
    elif name == "matthews_corrcoef":
        metric = _of_confusions(_matthews)
    elif name or callable(given):
        return Fitness(title, _of_scorer(given, layer, positive), 0, -1, None, even)
    else:
        costs = _check_costs(given, layer.classes)
        metric = _of_confusions(lambda shares: (shares * costs).sum(axis=(1, 2)))
    # The rarer a class, the more a sample has of it, up to the root of what would balance it.
    emphasis = np.where(priors, priors, 1) ** -0.5
    constant = np.eye(len(priors), dtype=np.float32)[seen, :, None].repeat(len(seen), axis=2)
    values = metric(SERIAL, constant, seen, priors[seen])
    if name:
        return Fitness(title, metric, 0, -1, values.max(), emphasis)
    least = priors @ costs.min(axis=1)
    return Fitness(
        title, metric, least, max(values.min() - least, 0) or 1.0, values.min(), emphasis
    )


def sorted_costs(given: Any) -> tuple[Array, list[Any] | None]:
    """Return a matrix in the order of `classes_`, with the labels that it names if it is a frame.

    An axis that is merely numbered is in the order of the other.
    """
    costs, columns = np.array(given, float), [*getattr(given, "columns", ())]
    numbers = [*range(len(costs))]
    rows = [*getattr(given, "index", numbers)] if columns else numbers
    if costs.shape != (len(rows), len(columns)) or rows == columns == numbers:
        return costs, None
    if {*map(str, rows)} != {*map(str, columns)}:  # as text, which a CSV file's header is
        if numbers not in (rows, columns):
            raise ValueError(f"The costs' rows {rows} and columns {columns} must be the classes.")
        rows = columns = columns if rows == numbers else rows
    labels = sorted(rows)
    places = ([[*map(str, own)].index(str(label)) for label in labels] for own in (rows, columns))
    return costs[np.ix_(*places)], labels


def _check_costs(given: Any, classes: Array) -> Array:
    costs, labels = sorted_costs(given)
    if costs.shape != (len(classes), len(classes)) or labels not in (None, classes.tolist()):
        raise ValueError(
            f"A cost matrix as fitness needs a row for each true class and a column for each "
            f"prediction, of {classes}. It has {labels or f'the shape {costs.shape}'}."
        )
    return costs


def _of_confusions(formula: Callable[[Array], Array]) -> Metric:
    """Make a metric of a `formula` of the shares (members, true class, predicted class)."""

    def metric(pool: ThreadPool, scores: Array, codes: Array, weights: Array) -> Array:
        sums = np.zeros((len(scores), scores.shape[1], scores.shape[1]))
        add_confusions(pool, len(scores), _CHUNK_MEMBERS, scores, codes, weights, sums)
        return formula(sums / weights.sum())

    return metric


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.divide(numerator, denominator, np.zeros_like(numerator), where=denominator > 0)


def _f1(targets: Array, shares: Array) -> Array:
    hits, sizes = shares.diagonal(0, 1, 2), shares.sum(axis=1) + shares.sum(axis=2)
    return _ratio(2 * hits, sizes)[:, targets].mean(axis=1)


def _matthews(shares: Array) -> Array:
    """Each covariance is summed from differences of classes, since 1 - Σ p² would cancel."""
    true, predicted = shares.sum(axis=2), shares.sum(axis=1)
    others = 1 - np.eye(shares.shape[1])
    spreads = [(own @ others * own).sum(axis=1) for own in (true, predicted)]
    covariance = (shares.diagonal(0, 1, 2) - true * predicted).sum(axis=1)
    return _ratio(covariance, np.sqrt(spreads[0] * spreads[1]))


def _mean_area(
    kind: int, targets: Array, pool: ThreadPool, scores: Array, codes: Array, weights: Array
) -> Array:
    """Rank the rows by each target's probability, against the rest."""
    logs = None if scores.shape[1] == 2 else log_softmax(scores.astype(float), axis=1)
    keys, areas = np.empty((len(scores), len(codes)), np.int64), []
    for code in targets:
        positives, negatives = weights * (codes == code), weights * (codes != code)
        if not (positives.any() and negatives.any()):
            continue
        own = scores[:, code] - scores[:, 1 - code] if logs is None else logs[:, code]
        write_keys(pool, len(keys), _CHUNK_MEMBERS, own.astype(np.float32).view(np.int32), keys)
        # NumPy's sort is vectorised, and so far faster than one in a kernel.
        run_tasks(np.ndarray.sort, np.array_split(keys, pool.size), pool.size, threading.Event())
        areas.append(np.empty((len(keys), 2)))
        sum_areas(pool, len(keys), _CHUNK_MEMBERS, keys, positives, negatives, areas[-1])
    return np.mean(areas, axis=0)[:, kind] if areas else np.zeros(len(keys))


def _of_scorer(given: Any, layer: OutputLayer, positive: int) -> Metric:
    scorer = scorer_for(given, layer, positive)

    def metric(_: ThreadPool, scores: Array, codes: Array, weights: Array) -> Array:
        units = scores[:, 1:] if scores.shape[1] == 2 else scores
        values = [
            scorer(own.T.astype(float, order="C"), codes, weights)
            if np.isfinite(own).all()
            else np.nan
            for own in units
        ]
        return np.array(values)

    return metric
