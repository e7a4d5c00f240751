"""The fits of `kernel_fits` under many costs, which share a Gram matrix, factors or sums."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base.precision import SCORE_TOLERANCE
from ..._base.source import Block
from ..._core.jit import Array
from .._gram._kernels.blocks import POLY
from .kernel_fits import Expansion, KernelFit, KernelFunction
from .products import copy_rows
from .rounding import GramRounding
from .shifts import ShiftedSystem, plan_factors
from .systems import DualSystem

_FLOAT32_TOL, _FLOAT64_TOL = SCORE_TOLERANCE / 4, 1e-8  # of the scores, by the type of the rows
_FEW_COLUMNS = 32  # whose Gram matrix is computed about as fast as it is copied
_NEAR_COSTS = 4  # as a ratio

Path = dict[float, Expansion]  # by cost, without those that failed
Terms = Callable[[Array, Array], Expansion]  # from its coefficients and intercepts


class KernelPath(KernelFit):
    """Fits under rising costs, in place of its own."""

    def exact_each(self, rows: Array, costs: list[float], spare_bytes: float) -> Path:
        """Do `exact`, with float32 drafts of the costs that suit one."""
        vectors, path = self._vectors(rows), Path()
        drafted, rounding = self._drafted(vectors, costs)
        if drafted:
            path = self._solve_each(rows, vectors, drafted, rounding, spare_bytes)
        if left := [C for C in costs if C not in path]:
            path |= self._solve_each(rows, vectors, left, None, spare_bytes)
        return path

    def nystroem_each(self, centres: Array, costs: list[float]) -> Path:
        """Do `nystroem`, from one set of sums in float64."""
        function, vectors = KernelFunction(self.kernel), self._vectors(centres)
        penalty = self._penalty(centres, vectors)
        equations = self._equations(function, centres, vectors, None)
        solutions = ((C, equations.solve(self.pool, 1 / C, penalty.copy())) for C in costs)
        return {C: Expansion(function, centres, vectors, *own) for C, own in solutions}

    def left_out_residuals(self, rows: Array, C: float) -> Array | None:
        """Return y - f(x) (rows, units), each from the exact fit without that row."""
        fit, function = replace(self, C=C), KernelFunction(self.kernel)
        system = fit._dual_system(function, rows, self._vectors(rows))
        return system.left_out_residuals(self.pool).T if system else None

    @property
    def _is_semidefinite(self) -> bool:
        """Whether that is sure. If not, only a cost's own factor shows that it has a solution."""
        is_built_in = KernelFunction(self.kernel).is_built_in
        return is_built_in and (self.kernel.kind != POLY or self.kernel.coef0 >= 0)

    @property
    def _tol(self) -> float:
        return _FLOAT32_TOL if self.source.dtype == np.float32 else _FLOAT64_TOL

    def _drafted(self, vectors: Any, costs: list[float]) -> tuple[list[float], GramRounding | None]:
        """Return the costs to solve in float32, and its rounding."""
        for last in reversed(range(len(costs))):
            if rounding := replace(self, C=costs[last])._rounding(vectors):
                # A draft near its limit needs refining, which is dearer than a few more steps
                # with the next cost's float64 factor.
                is_near = last + 1 < len(costs) and costs[last + 1] <= _NEAR_COSTS * costs[last]
                return costs[: last if is_near else last + 1], rounding
        return [], None

    def _solve_each(
        self,
        rows: Array,
        vectors: Any,
        costs: list[float],
        rounding: GramRounding | None,
        spare_bytes: float,
    ) -> Path:
        """Solve in float32 if its `rounding` is given, and otherwise in float64."""
        function = KernelFunction(self.kernel, "float32" if rounding else "float64")
        expansion, path = functools.partial(Expansion, function, rows, vectors), Path()
        blocks = [self._gram_block(function, rows, vectors)]  # the one at hand, if any
        runs = [[C] for C in costs]
        if self._is_semidefinite:
            runs = plan_factors(blocks[0], costs, self._tol, spare_bytes / 2)
        is_dear = callable(self.kernel) or vectors.shape[1] > _FEW_COLUMNS
        is_kept = is_dear and blocks[0].X.nbytes <= spare_bytes / 2

        def block_for(run: list[float]) -> Block:
            if is_kept and run is not runs[-1]:
                return blocks[0]._replace(X=copy_rows(self.pool, blocks[0].X, np.arange(len(rows))))
            return blocks.pop() if blocks else self._gram_block(function, rows, vectors)

        for run in runs:
            solve = self._solve_shifted if len(run) > 1 else self._solve_one
            with contextlib.suppress(np.linalg.LinAlgError):
                for C, found in solve(block_for(run), run, rounding, expansion):
                    path[C] = found
        return path

    def _solve_one(
        self, block: Block, costs: list[float], rounding: GramRounding | None, expansion: Terms
    ) -> Iterator[tuple[float, Expansion]]:
        """Solve the only cost by its own factor, which overwrites the block's Gram matrix."""
        [C] = costs
        if (system := DualSystem(block, C)).factorise(self.pool):
            solve = functools.partial(system.solve, self.pool)
            draft = expansion(*solve(system.signs))
            if found := self._checked(C, draft, rounding, system.ridge, solve):
                yield C, found

    def _solve_shifted(
        self, block: Block, costs: list[float], rounding: GramRounding | None, expansion: Terms
    ) -> Iterator[tuple[float, Expansion]]:
        """Do the same for several costs, by one factor."""
        if not (system := ShiftedSystem(block, costs, self._tol)).factorise(self.pool):
            return
        *solutions, central = system.solve_each(self.pool, [*costs, system.C], system.signs)
        # Every solution is summed from substitutions that round as the factor's own cost does.
        noise = rounding.in_scores(central[0]) if rounding else 0
        for C, solution in zip(costs, solutions, strict=True):
            solve = functools.partial(system.solve_under, self.pool, C)
            ridge = system.ridge * (system.C / C)
            if found := self._checked(C, expansion(*solution), rounding, ridge, solve, noise):
                yield C, found

    def _checked(
        self, C: float, draft: Expansion, rounding: GramRounding | None, *solver: Any
    ) -> Expansion | None:
        """Return a float64 solution as it is, and a float32 one `_refined` by the `solver`."""
        if rounding is None:
            return draft
        return self._refined(draft, replace(rounding, cost=C * self.source.max_weight), *solver)
