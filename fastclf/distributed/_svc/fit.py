"""The set-up of an `SVC` or `NuSVC` on a cluster, and the route that each pair of classes takes."""

from typing import Any

import numpy as np

from ..._base.source import Block
from ..._base.state import require_unchanged
from ..._core.jit import Array
from ..._core.parallel import SERIAL
from ...svm._exact.dual_coef import PairSolutions
from ...svm._exact.training import (
    MatrixPlan,
    RowCosts,
    TrainingMatrix,
    memory_budget,
    require_room_for_coef,
)
from ...svm._gram.kernel_matrix import least_dtype
from ...svm._gram.layout import GramLayout
from ...svm._gram.params import kernel_params
from .._graph import Layer
from .._source import DaskSource
from .job import Job
from .pairs import MOST_TASK_BYTES, solve_as_tasks
from .rounds import solve_in_rounds
from .rows import ClusterRows, rows_of
from .survey import Survey, survey

# Rounds keep about one worker busy for every so many rows of the pair.
_ROWS_PER_WORKER = 25_000


def fit_svc(model: Any, source: DaskSource) -> None:
    """Do what the model's own `fit` does."""
    require_room_for_coef(model, source.shape[1])
    require_unchanged(model, "kernel", reset=True)
    model.shape_fit_ = source.shape
    _solve(model, source)


def _solve(model: Any, source: DaskSource) -> None:
    """Solve every pair of classes, and give `model` its fitted attributes."""
    settings, found = model._settings(), survey(model, source)
    data = model._row_costs(found.codes, found.weights)
    solutions = PairSolutions(data.by_class)
    with rows_of(source, found.orders, found.n_bytes) as rows:
        plan, matrix = _plan(model, found, rows, data)
        job = Job(model, plan, settings, data.C)
        with model._solving(settings, None, source.is_verbose) as options:
            options.advance(int(np.count_nonzero(~solutions.is_open)))
            is_task = solutions.is_open & ~_is_shared(solutions, rows.row_bytes)
            solve_as_tasks(job, rows, data, options, solutions, is_task)
            solve_in_rounds(job, rows, data, options, solutions, matrix)
        model._keep(rows.read, data, matrix, solutions)
    model._check_convergence(solutions.pairs)


def _is_shared(solutions: PairSolutions, row_bytes: float) -> Array:
    """Mark the pairs that are too large for a task, or would outlast all others as one.

    The cluster has no say in that, so it can't change the model.
    """
    first, second = solutions.sizes[solutions.first], solutions.sizes[solutions.second]
    n_rows = (first + second).astype(float)
    work = n_rows * np.minimum(first, second)
    return (n_rows * work > _ROWS_PER_WORKER * work.sum()) | (n_rows * row_bytes > MOST_TASK_BYTES)


def _plan(
    model: Any, found: Survey, rows: ClusterRows, data: RowCosts
) -> tuple[MatrixPlan, TrainingMatrix]:
    """Settle what `training_matrix` does. The matrix has all rows' norms, but none of the rows."""
    sample, weights, used = found.sample.X, found.sample.weights, np.flatnonzero(data.costs)
    params = kernel_params(model, sample.shape[1], lambda: found.spread)
    spare_bytes = memory_budget(model.cache_size, 0)[0] * len(weights) / len(used)
    with np.errstate(over="ignore", invalid="ignore"):
        layout = GramLayout(SERIAL, sample, weights, params.kind, spare_bytes, found.used_columns)
    norms, layer = np.zeros(len(data.costs)), Layer("norms", rows.graph)
    norms[used] = np.concatenate(layer.compute(rows.map(layer, _norms, used, layer.share(layout))))
    least = least_dtype(params, norms[used], data.costs.max(), model.tol)
    plan = MatrixPlan(params, layout, least == np.float32, sample.dtype == np.float32)
    return plan, plan.matrix(layout.points(SERIAL, sample[:0])._replace(norms=norms), 0)


def _norms(layout: GramLayout, block: Block, places: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return layout.points(SERIAL, block.X).norms[places]
