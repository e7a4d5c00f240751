"""The least-squares machine under the linear kernel, by whichever of its systems costs least.

The work of a factor follows from the shape. That of conjugate gradients shows only as they run, so
they give way to a factor once their pace says that they would cost more.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._base.blocks import BlockSource
from ..._base.machine import memory_limit
from ..._base.memory import require_memory
from ..._base.progress import Advance, no_progress
from ..._base.source import LocalSource, RowSource, is_in_memory
from ..._base.threads import TILE_WORK, NJobs
from ..._core.jit import Array
from .drafts import solve_by_draft, suits_draft
from .dual_gradients import solve_dual_gradients, suits_dual_gradients
from .history import History
from .refinement import are_far, needs_refining, refine, solve_far, warn_of_lost_columns
from .systems import LinearProblem, NormalEquations, normal_equations_of, summing_work
from .wide import solve_wide, step_work, usual_steps
from .wide_dual import dual_work, solve_wide_dual

# `partial_fit` can follow a fit up to this width, and beyond it for tall and fairly dense data.
_NARROW, _LEAST_DENSITY = 1024, 0.05
_LARGEST_FACTOR = 16384
_ENTRY_WORK, _SETUP_WORK = 35, 6e5  # of the normal equations' matrices; of any other route


class LinearFit(NamedTuple):
    """The result of a fit."""

    coef: Array
    intercept: Array
    residual: float = 0.0  # of conjugate gradients
    history: History | None = None


def fit_linear(
    source: RowSource,
    problem: LinearProblem,
    n_jobs: NJobs,
    advance: Advance,
    *,
    needs_sums: bool = False,
) -> LinearFit:
    """Try the routes that promise to cost less than the normal equations, and then a sure one.

    That one returns them as a history. So does any other for a caller that `needs_sums`, unless the
    rows are too wide.
    """
    keeps_history = _keeps_history(source)
    by_sums = functools.partial(add_batch, None, source, problem, n_jobs, advance)
    has_room = _equations_bytes(source) <= memory_limit()
    if has_room and not needs_sums and math.isfinite(problem.C) and suits_draft(source):
        with np.errstate(all="ignore"):
            if found := solve_by_draft(source, problem, advance):
                return LinearFit(*found)
    if keeps_history and (math.isinf(problem.C) or not has_room or not _can_keep_rows(source)):
        return by_sums()
    can_sum = _can_sum(source)
    sure_work = _equations_work(source) if can_sum else math.inf
    with np.errstate(all="ignore"):
        for work, route in _trials(source, problem, sure_work, advance):
            if _SETUP_WORK + work < sure_work and (found := route()):
                history = deferred_history(source) if needs_sums else None
                return LinearFit(*found)._replace(history=history)
        if not can_sum:
            return LinearFit(*solve_wide(source, problem, advance))
    return by_sums()


def shared_system(
    source: RowSource, problem: LinearProblem, n_costs: int, spare_bytes: float
) -> Literal["primal", "dual"] | None:
    """Name the system whose matrix best serves that many costs, if it beats separate fits."""
    works: dict[Literal["primal", "dual"] | None, float] = {}
    if _can_sum(source) and _equations_bytes(source) / 2 <= spare_bytes:
        works["primal"] = _equations_work(source, n_costs)
        if _keeps_history(source) and not _can_keep_rows(source):
            return "primal"
    if _has_dual(source, problem) and 8 * source.n_weighted**2 <= spare_bytes:
        works["dual"] = n_costs * _SETUP_WORK + dual_works(source, n_costs)[0][0]
    sure_work = _equations_work(source) if _can_sum(source) else math.inf
    others = [_SETUP_WORK + work for work, _ in _trials(source, problem, sure_work, no_progress)]
    works[None] = n_costs * min([sure_work, *others])
    return min(works, key=works.__getitem__)


def dual_works(source: RowSource, n_costs: int = 1) -> list[tuple[float, Any]]:
    """List the precisions to try the dual system in, each after its work, which rises."""
    dtypes = dict.fromkeys([source.dtype, np.dtype(np.float64)])
    return sorted((dual_work(source, dtype, n_costs), dtype) for dtype in dtypes)


def deferred_history(source: RowSource) -> History | None:
    """Return the history of a fit that took no sums, unless the rows are too wide for one."""
    return source.reduce(History.deferred) if _keeps_history(source) else None


def copied_for_dual(source: LocalSource) -> LocalSource:
    """Copy a table in memory as floats, if it has so few, long rows that the dual system pays."""
    n_rows, n_columns = source.shape
    suits_dual = n_columns > max(_NARROW, n_rows) and n_rows <= _LARGEST_FACTOR
    if isinstance(source, BlockSource) and not source.is_mapped and suits_dual:
        return LocalSource(source[:], source.n_jobs)
    return source


def add_batch(
    history: History | None,
    source: RowSource,
    problem: LinearProblem,
    n_jobs: NJobs,
    advance: Advance,
) -> LinearFit:
    """Solve the normal equations of `source` and of the rows before it."""
    sums = sum_rows(source, advance, "Use fewer columns, or use fit and not partial_fit.")
    if history is None:
        return solve_sums(sums, source, problem, n_jobs)
    return solve_sums(history.equations().merged(sums), None, problem, n_jobs)


def sum_rows(source: RowSource, advance: Advance, cure: str) -> NormalEquations:
    """Return the normal equations, or name the `cure` if they can't be held."""
    require_memory(_equations_bytes(source), "The normal equations", cure)
    return source.reduce(normal_equations_of, in_place=True, advance=advance)


def solve_sums(
    sums: NormalEquations, source: RowSource | None, problem: LinearProblem, n_jobs: NJobs
) -> LinearFit:
    """Solve normal equations, and mend any loss to rounding on their `source`, if it is at hand."""
    equations = sums if problem.has_intercept else sums.without_intercept()
    if source is not None and are_far(sums, equations, problem):
        return LinearFit(*solve_far(source, equations, problem, n_jobs), history=History(*sums))
    coef, intercept, factor = equations.factorised(1 / problem.C, n_jobs)
    if math.isfinite(problem.C) and needs_refining(equations, factor):
        if source is None:
            warn_of_lost_columns(equations, factor)
        else:
            coef, intercept = refine(source, equations, factor, problem, coef)
    return LinearFit(coef, intercept, history=History(*sums))


def _trials(
    source: RowSource, problem: LinearProblem, sure_work: float, advance: Advance
) -> list[tuple[float, Callable[[], Any]]]:
    """List the routes that may give up, and return None, by their rising work."""
    trials: list[tuple[float, Callable[[], Any]]] = []
    if _has_dual(source, problem):
        for work, dtype in dual_works(source):
            route = functools.partial(solve_wide_dual, source, problem, dtype, advance)
            trials.append((work, route))
    factor_work = min([sure_work, *(work for work, _ in trials)])
    # Dense rows may take very many dear steps, and are seldom worth the attempt.
    if source.is_sparse and factor_work < math.inf:
        work = step_work(source)

        def iterate() -> Any:
            found = solve_wide(source, problem, advance, factor_work / work)
            return found if found[-1] <= problem.tol else None

        trials.append((usual_steps(source) * work, iterate))
    if math.isfinite(problem.C) and suits_dual_gradients(source):
        step = step_work(source, is_dual=True)
        in_dual = functools.partial(
            solve_dual_gradients, source, problem, advance, factor_work / step
        )
        trials.append((usual_steps(source) * step, in_dual))
    return sorted(trials, key=lambda trial: trial[0])


def _has_dual(source: RowSource, problem: LinearProblem) -> bool:
    # Without a ridge the dual system fits every row, which takes more columns than rows.
    is_regular = math.isfinite(problem.C) or source.n_weighted < source.shape[1]
    return is_regular and is_in_memory(source) and source.n_weighted <= _LARGEST_FACTOR


def _can_sum(source: RowSource) -> bool:
    (n_rows, n_columns), has_room = source.shape, _equations_bytes(source) <= memory_limit()
    return _keeps_history(source) or (has_room and n_columns <= min(n_rows, _LARGEST_FACTOR))


def _keeps_history(source: RowSource) -> bool:
    n_rows, n_columns = source.shape
    is_dense_enough = source.size >= _LEAST_DENSITY * n_rows * n_columns
    return n_columns <= _NARROW or (n_columns <= min(n_rows, _LARGEST_FACTOR) and is_dense_enough)


def _can_keep_rows(source: RowSource) -> bool:
    """Tell whether the rows are at hand, and have no more values than two matrices of sums."""
    return is_in_memory(source) and source.size + source.shape[0] <= 2 * source.shape[1] ** 2


def _equations_bytes(source: RowSource) -> int:
    return 32 * (source.shape[1] + 1) * (source.shape[1] + 1 + source.n_classes)


def _equations_work(source: RowSource, n_costs: int = 1) -> float:
    size = source.shape[1]
    solving = size**2 * (_ENTRY_WORK + TILE_WORK * (size / 6 + source.n_classes))
    return summing_work(source.n_weighted, size, source.size) + n_costs * solving
