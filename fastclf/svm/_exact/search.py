"""A search's candidates, on stored Gram rows that serve all folds and costs.

`SVC` walks a `path` along its costs. Under ν, or for probabilities, each fit goes through the usual
solver, which gains only where Gram values are dear. Rows are stored in float32 first. Solutions
that this may have blurred are found again in float64, and any that still fail are left out.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._base import labels
from ..._base.inputs import canonical, check_table
from ..._base.sharing import Fitted, Fold, Folds, Known, Sharing, Split
from ..._base.threads import concurrent_threads, pool_for
from ..._base.weights import check_weights
from ..._core.jit import Array
from .._gram._kernels.blocks import LINEAR, POLY, KernelParams
from .._gram.kernel_matrix import KernelMatrix, least_dtype
from .._gram.stored import StoredRows
from ._kernels.held_out import Solutions
from ._kernels.pairs import PAIR
from .dual_coef import PairSolutions
from .fold_table import FoldTable, TableFold
from .one_vs_one import fit_one_vs_one
from .path import PathSolver, decisions_along, near_costs, new_path, outcome_of
from .rounding import most_squares, stored_terms
from .training import RowCosts, TrainingMatrix

_DEAR_VALUE = 20  # the work from which float32 products, and keeping them, pay
_SMALL_PAIR = 2500  # rows, up to which nearly all become active in some pair
_LEAST_SHARE_STORED = 0.5  # of the rows, or they would probably run out
_LEAST_FITS = 4  # that repay a whole Gram matrix
_LEAST_CHEAP_FITS, _FEW_CLASSES = 3, 10  # With more classes, only warm starts count.
_LEAST_OPEN_FOLDS = 8
_LEAST_VARIATION = 1e-4  # of Gram values over their constant part, for float32 to keep it


def sharing_of(model: Any, name: str) -> Sharing | None:
    """Share among the values of gamma and of `name`, unless a solution depends on its start."""
    is_convex = model.kernel in ("rbf", "linear", "exponential") or (
        model.kernel == "poly" and model.coef0 >= 0
    )
    if not is_convex or model.max_iter >= 0 or getattr(model, "max_time", None):
        return None
    summary = "Gram values" + (
        ", and warm starts along C" if _gains_on_cheap_values(model) else ", if they are dear"
    )
    return Sharing(("gamma", name), summary, _fit_fold, _fit_folds)


def _has_path(model: Any) -> bool:
    return model._nu is None and not hasattr(model, "predict_proba")


def _gains_on_cheap_values(model: Any) -> bool:
    """A linear kernel on few columns has a low rank, for which the usual solver is better."""
    return _has_path(model) and model.kernel != "linear"


def _fit_folds(candidates: list[Any], folds: Folds) -> Iterator[Fitted]:
    table = FoldTable(*_checked(candidates[0], folds), folds.splits)
    return _Search(table, candidates, folds).fit()


def _fit_fold(candidates: list[Any], fold: Fold) -> Iterator[Fitted]:
    """Put the test rows under the training rows, so that their Gram values come along."""
    model, X, codes, weights = _checked(candidates[0], fold)
    n_train = X.shape[0]
    if fold.X_test is not None:
        both = X, check_table(model, fold.X_test, reset=False, keeps_bytes=True)
        X = canonical(sparse.vstack(both, "csr") if sparse.issparse(X) else np.concatenate(both))
        codes, weights = (np.pad(own, (0, X.shape[0] - n_train)) for own in (codes, weights))
    split = Split(*np.split(np.arange(X.shape[0]), [n_train]))
    return _Search(FoldTable(model, X, codes, weights, [split]), candidates, fold).fit()


def _checked(candidate: Any, rows: Fold | Folds) -> tuple[Any, Any, Array, Array]:
    """Return a model that has begun a fit, and its rows, their codes and their weights."""
    model = copy.copy(candidate)
    X = model._begin_fit(rows.X)
    model.classes_, codes = labels.encode_labels(rows.y, X.shape[0], n_jobs=model.n_jobs)
    return model, X, codes, check_weights(rows.sample_weight, X.shape[0])


class _Job(NamedTuple):
    """The candidates that are yet to be fitted to a fold under one kernel, by rising cost."""

    fold: TableFold
    numbers: list[int]


class _Plan(NamedTuple):
    n_slots: int  # for stored rows
    n_threads: int
    capacity: int  # of each thread's active set
    keeps_products: bool


class _Search:
    def __init__(self, table: FoldTable, candidates: list[Any], rows: Fold | Folds) -> None:
        self.table, self.candidates, self.model = table, candidates, table.model
        self.needs_models, self.spare_bytes = rows.needs_models, rows.spare_bytes
        self.sizes, self.pool = np.diff(table.starts), pool_for(self.model.n_jobs)
        self.largest_pair = int(np.sort(self.sizes)[-2:].sum())
        self.is_dear = table.matrix.exact.astype(np.float32).work_per_value >= _DEAR_VALUE
        self.has_path = _has_path(self.model)
        self.is_lazy = self.has_path and self.largest_pair > _SMALL_PAIR
        self.n_open = max(_LEAST_OPEN_FOLDS, self.pool.size)

    def fit(self) -> Iterator[Fitted]:
        """Yield all the models that gain by it."""
        n_fits, exact = len(self.candidates) * len(self.table.folds), self.table.matrix.exact
        if not (_gains_on_cheap_values(self.model) or (self.is_dear and n_fits >= _LEAST_FITS)):
            return
        jobs = self._jobs()
        draft = exact.astype(np.float32) if self.is_dear else exact
        drafted = {params: own for params, own in jobs.items() if self._allows_float32(params, own)}
        yield from self._fit_on(draft, np.dtype(np.float32), drafted)
        yield from self._fit_on(exact, exact.dtype, jobs)

    def _jobs(self) -> dict[KernelParams, list[_Job]]:
        by_gamma, jobs = defaultdict(list), defaultdict[KernelParams, list[_Job]](list)
        costs = [float(getattr(own, "C", 0)) for own in self.candidates]
        for number in np.argsort(costs, kind="stable").tolist():
            own = self.candidates[number]
            by_gamma[own.gamma if own.kernel != "linear" else 0].append(number)
        for fold in self.table.folds:
            for numbers in by_gamma.values():
                if feasible := [own for own in numbers if self._is_feasible(own, fold)]:
                    params = self.table.kernel_of(self.candidates[feasible[0]], fold)
                    paths = near_costs(feasible, costs, float(self.model.tol))
                    jobs[params] += [_Job(fold, own) for own in paths]
        return jobs

    def _is_feasible(self, number: int, fold: TableFold) -> bool:
        try:
            return self.model._nu is None or bool(self.table.begin(self.candidates[number], fold))
        except ValueError:
            return False

    def _allows_float32(self, params: KernelParams, jobs: list[_Job]) -> bool:
        """Under a tiny gamma, whole decisions are within `tol`, but their signs still count."""
        costs = self.table.begin(self.candidates[jobs[0].numbers[0]], jobs[0].fold)[1].costs
        norms = self.table.matrix.exact.points.norms
        constant = {LINEAR: 0, POLY: params.coef0}.get(params.kind, 1)
        varies = params.gamma * np.median(norms) >= _LEAST_VARIATION * constant
        return varies and least_dtype(params, norms, costs.max(), self.model.tol) == np.float32

    def _fit_on(
        self, matrix: KernelMatrix, dtype: np.dtype[Any], jobs: dict[KernelParams, list[_Job]]
    ) -> Iterator[Fitted]:
        """Do the jobs on `matrix`'s rows, stored in `dtype`. Strike out what is done."""
        n_kernels, table = sum(any(job.numbers for job in own) for own in jobs.values()), self.table
        plan = self._plan(dtype, jobs, self.is_dear and n_kernels > 1) if n_kernels else None
        if plan is None:
            return
        n_slots, n_threads, capacity, keeps_products = plan
        stored = StoredRows(matrix, table.n_training, n_slots, dtype, keeps_products=keeps_products)
        solver = PathSolver(stored, table.starts, capacity, self.model.n_jobs, n_threads)
        for params, own in jobs.items():
            if not self._gains(own, keeps_products):
                continue
            stored.change_kernel(params)
            if not self.is_lazy:
                stored.add(self.pool, np.arange(table.n_training))
            own = [job for job in own if job.numbers]
            for first in range(0, len(own), self.n_open):
                some = own[first : first + self.n_open]
                yield from self._walk(solver, some) if self.has_path else self._solve(stored, some)

    def _gains(self, jobs: list[_Job], has_products: bool) -> bool:
        """Tell whether one kernel's fits repay its stored rows."""
        n_costs = [len(job.numbers) for job in jobs]
        if self.is_dear:
            return sum(n_costs) >= 2 - has_products
        return (sum if len(self.sizes) <= _FEW_CLASSES else max)(n_costs) >= _LEAST_CHEAP_FITS

    def _plan(
        self, dtype: np.dtype[Any], jobs: dict[KernelParams, list[_Job]], wants_products: bool
    ) -> _Plan | None:
        """Share out the memory. Return None if too few rows would fit."""
        table, n_classes, n_pairs = self.table, len(self.sizes), math.comb(len(self.sizes), 2)
        n_costs = max(len(job.numbers) for own in jobs.values() for job in own)
        n_open = min(self.n_open, max(map(len, jobs.values())))
        n_tests = max(len(fold.test) for fold in table.folds)
        path_bytes = 8 * n_classes * table.n_columns + PAIR.itemsize * n_pairs
        room = self.spare_bytes - n_costs * (n_open * path_bytes + 16 * n_pairs * n_tests)
        room = max(room, 0) / dtype.itemsize
        n_threads = min(concurrent_threads(self.model.n_jobs), n_open * n_pairs)
        capacity = min(self.largest_pair, int(math.sqrt(room / 3 / n_threads)))
        n_rows = int((room - n_threads * capacity**2) / table.n_columns)
        if n_rows < table.n_training * (_LEAST_SHARE_STORED if self.is_lazy else 1):
            return None
        keeps_products = wants_products and n_rows >= 2 * table.n_training
        return _Plan(min(n_rows, table.n_training), n_threads, capacity, keeps_products)

    def _walk(self, solver: PathSolver, jobs: list[_Job]) -> Iterator[Fitted]:
        """Solve each job's path, with all its pairs."""
        table, stored, paths = self.table, solver.stored, []
        for fold, numbers in jobs:
            model, data = table.begin(self.candidates[numbers[0]], fold)
            weights = fold.spread(fold.weights * model.class_weight_[data.codes], table.n_columns)
            costs = np.array([self.candidates[number].C for number in numbers], float)
            paths.append(new_path(stored, table.starts, weights, costs, float(model.tol)))
        solver.solve(paths)
        for (fold, numbers), path in zip(jobs, paths, strict=True):
            count, has_hope = outcome_of(path)
            done, numbers[:] = numbers[:count], numbers[count:] * has_hope
            known = self._known(stored, fold, path.dual_coef[:count], path.pairs[:count])
            for at, number in enumerate(done):
                model, data = table.begin(self.candidates[number], fold)
                if self.needs_models or known[at] is None:
                    solutions = PairSolutions(data.by_class)
                    solutions.dual_coef = path.dual_coef[at][:, fold.train[solutions.rows]]
                    solutions.pairs = path.pairs[at]
                    table.finish(model, fold, data, stored.matrix.params, solutions)
                yield Fitted(number, model, known[at], fold.number)

    def _solve(self, stored: StoredRows, jobs: list[_Job]) -> Iterator[Fitted]:
        """Fit each candidate by itself, with the stored rows as its precomputed kernel."""
        table, n_columns = self.table, self.table.n_columns
        gram = KernelMatrix.precomputed(stored.values)
        matrix = TrainingMatrix(gram, None, None, table.matrix.cache_bytes)
        terms, most = stored_terms(stored), most_squares(stored.matrix, self.model.tol)
        for fold, numbers in jobs:
            for number in list(numbers):
                model, data = table.begin(self.candidates[number], fold)
                codes, weights, costs = (fold.spread(own, n_columns) for own in data[:3])
                by_class = [fold.train[own] for own in data.by_class]
                columns = RowCosts(codes, weights, costs, by_class, data.C)
                with model._solving(model._settings(), None, verbose=0) as options:
                    solutions = fit_one_vs_one(matrix, columns, options)
                dual_coef = np.zeros((1, len(solutions.dual_coef), n_columns))
                dual_coef[0][:, solutions.rows] = solutions.dual_coef
                # Each row's largest coefficient stands for those of all its pairs.
                if np.square(dual_coef[0]).max(axis=0) @ terms < most:
                    solutions.rows = np.concatenate(data.by_class)
                    table.finish(model, fold, data, stored.matrix.params, solutions)
                    numbers.remove(number)
                    (known,) = self._known(stored, fold, dual_coef, solutions.pairs[None])
                    yield Fitted(number, model, known, fold.number)

    def _known(
        self, stored: StoredRows, fold: TableFold, dual_coef: Array, pairs: Array
    ) -> list[Known | None]:
        """Return each solution's decisions on the fold's test rows, if it has any."""
        if not (len(fold.test) and len(pairs)):
            return [None] * len(pairs)
        solutions = Solutions(self.table.starts, dual_coef, pairs["intercept"].copy())
        decisions = decisions_along(self.pool, stored, solutions, fold.test)
        return [Known(own if self.model._sign > 0 else -own) for own in decisions]
