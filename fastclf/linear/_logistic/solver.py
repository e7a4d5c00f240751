"""Which route a penalty takes, and where it starts."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..._base.classwise import ClassMoments
from ..._base.source import RowSource, is_in_memory
from ..._base.threads import NJobs, pool_for
from ..._core.jit import Array
from .._problem import require_no_overflow
from .._stopping import has_converged
from . import costs, proximal, separation, working_sets
from .data_term import DataTerm
from .descent import Limits, descend, is_close
from .hessians import without_common_shift
from .problem import Penalty, Point, Problem, point_at
from .row_basis import RowBasis, iterations_before_basis
from .row_space import RowSpace, suits_row_space
from .smooth import QuasiNewton
from .subsets import sample_rows, without_empty_columns

_SMALL_TIME, _SMALL_TOL_FACTOR = 1e6, 1e-3  # a pass so short that more digits cost next to nothing
_LEAST_TOL = 1e-13
_ABSENT = math.log(np.finfo(float).eps)
_LEAST_SAMPLE, _SAMPLE_BY_COEF, _SAMPLE_SHARE, _SAMPLE_TOL = 2**15, 1000, 8, 1e-4


class Fit(NamedTuple):
    """A solution, in the terms of `problem`'s objective."""

    model: Array  # (units, columns + 1): the weights on raw rows, and then the intercept
    objective: float
    gap: float
    n_iter: int
    is_separable: bool = False

    def is_short_of(self, tol: float) -> bool:
        """Tell whether it stopped before it reached `tol`, or what rounding leaves of that."""
        return not (
            self.is_separable or has_converged(self.objective, self.gap, max(tol, 100 * _LEAST_TOL))
        )


class Solver:
    """Solves for one source and one `l1_ratio`. Each cost starts from the last one's solution."""

    def __init__(
        self,
        source: RowSource,
        constant: float,
        frees_intercept: bool,
        n_jobs: NJobs,
        model: Array | None = None,
    ) -> None:
        """`model` is a `Fit.model` to start from."""
        if not is_in_memory(source) and source.size < source.n_classes * source.shape[1]:
            source = sample_rows(source, None, n_jobs)  # since the weights of one pass are larger
        self._n_columns = source.shape[1]
        source, columns = without_empty_columns(source)
        self._places = None if columns is None else np.append(columns, -1)  # in a whole model
        if model is not None and self._places is not None:
            model = model[:, self._places]
        self._source, self._intercept = source, (constant, frees_intercept)
        self._seen = source.weight_sums > 0
        self._model = model if model is None or len(model) == 1 else model[self._seen]
        self._pool = pool_for(n_jobs, 8 * source.size * source.n_classes)
        self._row_space: RowSpace | None = None
        self._last: Point | None = None  # with the gradient of the loss alone

    def solve(self, penalty: Penalty, limits: Limits) -> Fit:
        """Minimise to within the `limits`."""
        limits, fit = limits._replace(tol=max(limits.tol, _LEAST_TOL)), None
        if self._seen.sum() < 2:
            self._source.reduce(ClassMoments.of, in_place=True)  # which refuses NaN
            return Fit(self._of_all_classes(np.zeros((1, self._n_columns + 1))), 0.0, 0.0, 0)
        with np.errstate(all="ignore"):
            if suits_row_space(self._source, penalty):
                fit = self._on_rows(penalty, limits)
            if fit is None or fit.is_short_of(limits.tol):
                fit = self._on_weights(penalty, limits)
        if self._intercept[1]:
            without_common_shift(fit.model[:, -1])
        return fit._replace(model=self._of_all_classes(self._of_all_columns(fit.model)))

    def _of_all_columns(self, model: Array) -> Array:
        """Give the empty columns their weights of 0."""
        if self._places is None:
            return model
        whole = np.zeros((len(model), self._n_columns + 1), order="F")
        whole[:, self._places] = model
        return whole

    def _of_all_classes(self, model: Array) -> Array:
        """Give each class that has no weight an intercept which leaves it no probability."""
        if self._seen.all():
            return model
        whole = np.zeros((len(self._seen), model.shape[1]))
        whole[self._seen], whole[~self._seen, -1] = model, _ABSENT * (self._intercept[0] > 0)
        return whole if len(whole) > 2 else np.diff(whole, axis=0)

    @functools.cached_property
    def _problem(self) -> Problem:
        return Problem.of(self._source, *self._intercept)

    @functools.cached_property
    def _data(self) -> DataTerm:
        return DataTerm(self._problem, self._pool)

    @functools.cached_property
    def _directions(self) -> QuasiNewton:
        return QuasiNewton(self._pool, self._problem, self._data)

    @functools.cached_property
    def _basis(self) -> tuple[RowBasis, "Solver"]:
        basis = RowBasis(self._pool, self._problem)
        return basis, Solver(basis.source, *self._intercept, self._pool)

    def _on_rows(self, penalty: Penalty, limits: Limits) -> Fit:
        if self._row_space is None:
            source: Any = self._source
            self._row_space = RowSpace(self._pool, source, *self._intercept)
        at, n_iter = self._row_space.solve(penalty.l2, self._model, limits)
        self._model, self._last = at.coefs, None
        return Fit(at.coefs, at.objective, at.gap, n_iter)

    def _on_weights(self, penalty: Penalty, limits: Limits) -> Fit:
        pool, problem, data, is_separable = self._pool, self._problem, self._data, False
        at, evaluate = self._start(penalty), functools.partial(data.evaluate, penalty)
        require_no_overflow(np.array(at.objective))
        if any(penalty) and costs.pass_time(problem) < _SMALL_TIME:
            limits = limits._replace(tol=max(_SMALL_TOL_FACTOR * limits.tol, _LEAST_TOL))
        if not any(penalty):
            smoothly = functools.partial(self._smoothly, penalty)
            at, n_iter, is_separable = separation.minimise(problem, smoothly, at, limits)
        elif not penalty.l1:
            at, n_iter = self._under_l2(penalty, at, limits)
        elif proximal.suits_hessian(problem):
            directions = proximal.ByHessian(pool, problem, data, penalty)
            at, n_iter = descend(evaluate, directions, at, problem.null_loss, limits)
        else:
            at, n_iter = working_sets.minimise(pool, problem, data, penalty, at, limits)
        self._last = at._replace(gradient=at.gradient - problem.factors(penalty.l2) * at.coefs)
        return Fit(problem.to_model(at.coefs), at.objective, at.gap, n_iter, is_separable)

    def _smoothly(
        self, penalty: Penalty, at: Point, limits: Limits, damping: float = 1.0
    ) -> tuple[Point, int]:
        self._directions.begin(penalty.l2, damping)
        evaluate = functools.partial(self._data.evaluate, penalty)
        return descend(evaluate, self._directions, at, self._problem.null_loss, limits)

    def _under_l2(self, penalty: Penalty, at: Point, limits: Limits) -> tuple[Point, int]:
        """Step on the weights. Once a `RowBasis` is worth its cost, go on from the solution there.

        The gap is always that of the weights, whatever the basis has rounded away.
        """
        n_first, n_iter = iterations_before_basis(self._problem), 0
        if n_first >= limits.max_iter:
            return self._smoothly(penalty, at, limits)
        if n_first and "_basis" not in vars(self):
            at, n_iter = self._smoothly(penalty, at, limits._replace(max_iter=int(n_first)))
        if is_close(at, self._problem.null_loss, limits):
            return at, n_iter
        basis, solver = self._basis
        fit = solver.solve(penalty, limits._replace(max_iter=(limits.max_iter - n_iter + 1) // 2))
        other = self._data.evaluate(penalty, without_common_shift(basis.coefs_of(fit.model)))
        at, n_iter = other if other.objective < at.objective else at, n_iter + fit.n_iter
        at, count = self._smoothly(penalty, at, limits._replace(max_iter=limits.max_iter - n_iter))
        return at, n_iter + count

    def _start(self, penalty: Penalty) -> Point:
        """Return the last solution, or that of a sample, unless no weights at all are better."""
        problem, at = self._problem, None
        if last := self._last:
            at = point_at(problem, penalty, last.coefs, last.loss, last.gradient)
        elif self._model is not None:
            coefs = problem.from_model(self._model)
            at = self._data.evaluate(penalty, coefs if penalty.l1 else without_common_shift(coefs))
        elif not penalty.l1 and (sampled := self._solve_sample(penalty)) is not None:
            at = self._data.evaluate(penalty, sampled)
        return at if at and at.objective < problem.null_loss else problem.null_point(penalty)

    def _solve_sample(self, penalty: Penalty) -> Array | None:
        """For very many rows, take the first steps on a few, and keep their Hessian."""
        problem, source = self._problem, self._source
        count = max(_LEAST_SAMPLE, _SAMPLE_BY_COEF * math.prod(problem.shape))
        if source.shape[0] < _SAMPLE_SHARE * count or count * source.size > 2**24 * source.shape[0]:
            return None
        sample = sample_rows(source, count, self._pool)
        sums = sample.weight_sums[seen := source.weight_sums > 0]
        if not sums.all():
            return None
        factors = np.ones(source.n_classes)
        factors[seen] = problem.class_weights / sums
        part = problem._replace(source=sample.reweighted(factors))
        data = DataTerm(part, self._pool)
        directions, evaluate = (
            QuasiNewton(self._pool, part, data),
            functools.partial(data.evaluate, penalty),
        )
        directions.begin(penalty.l2)
        limits = Limits(_SAMPLE_TOL, 5, by_decrement=True)
        at = descend(
            evaluate, directions, evaluate(problem.null_model()), problem.null_loss, limits
        )[0]
        self._directions.adopt(directions, at.coefs)
        return at.coefs
