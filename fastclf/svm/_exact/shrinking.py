"""One solve, on as few of its variables at a time as may pay.

An update of the gradient costs a Gram value for each variable. So variables that are unlikely to
move are set aside, and the rest are solved as a problem of their own, which may shrink in turn.
Those set aside then catch up with one update for each coefficient that changed, however often it
did. A large problem starts in the same way, from a sample of its rows, and that from a smaller one.

A wrong guess costs only time: a problem ends when all its own variables meet the conditions.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._base.slicing import slices
from ..._base.threads import CPU_SLOWNESS
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ._kernels.loop import PAUSED, Workspace, smo_loop
from ._kernels.state import LoopSettings, State, Updates, Variables
from ._kernels.survey import count_active, mark_active, survey
from ._kernels.update import CachedMatrix, update_gradient
from .budget import CACHED_VALUE
from .cache import RowCache
from .problem import Report, SmoParams, intercept_of, primal_objective
from .workspace import new_state, working_set_capacity

_WORK_PER_CALL = 1e9 / CPU_SLOWNESS  # between two chances for Ctrl-C
_PACKED_BYTES = 2**24  # of the rows that catch up together
_USUAL_CACHE_BYTES = 1e8

_WORTH_SAMPLING = 20_000  # rows
_SAMPLE_STEP, _SMALLEST_SAMPLE = 4, 1024
_SAMPLE_TOL = 1.0  # a margin: a sample's optimum is only a rough guess anyway
_STEPS_WHEN_LATE = 3000  # on the smallest sample

# Where Gram rows aren't cached, a bounded variable stays active within this share of the violation
# from the intercept, up to half a margin. The active ones then cut the violation by `_FIRST_CUT`,
# and at each further shrinking by the square of the last cut.
_ACTIVE_BAND, _WIDEST_BAND = 0.15, 0.5
_MOST_ACTIVE = 0.7
_FIRST_CUT = 0.1

_RELAXATION, _RELAXED_SETS = 1.5, 3  # from so many working sets of free variables on

_SKIPPED_SHARE = 0.01  # of `tol`: the most that all skipped Gram values may add to a gradient
_USUAL_UPDATES = 8  # of each variable
_UPDATES_PER_DECADE = 4  # of each variable that is free or violates, to cut the violation tenfold


class _Part(NamedTuple):
    """A problem on some of the cache's columns."""

    state: State
    places: Array | None  # None for all


class _Debt(NamedTuple):
    """Variables that have been set aside since the solve had made `n_updates`."""

    n_aside: int
    n_active: int
    n_updates: int


class Shrinking:
    """Solves one problem on the columns of `cache`. `at_zero` is its negative gradient at β = 0."""

    def __init__(
        self,
        pool: ThreadPool,
        cache: RowCache,
        workspace: Callable[[int], Workspace],
        settings: SmoParams,
        at_zero: Array,
        report: Report,
    ) -> None:
        self.pool, self.cache, self.matrix, self.workspace = pool, cache, cache.matrix, workspace
        self.settings, self.at_zero, self.report = settings, at_zero, report
        self.n_steps = self._n_updates = self._n_values = 0
        self._debts: list[_Debt] = []
        self._seconds_per_value = 0.0
        self._sample_share, self._n_expected = 1.0, math.inf
        self._has_boxes = any(segment.boxes.size for segment in cache.segments)
        # What skipped values may add to a gradient, in all and from now on.
        self.error = self._error_left = _SKIPPED_SHARE * settings.tol * self._has_boxes

    def solve(self, state: State, start: Array | None) -> None:
        """Solve from zero, or from the coefficients `start`."""
        whole, tol, n = _Part(state, None), self.settings.tol - 2 * self.error, len(state.rows)
        is_large = self.settings.shrinking and n >= _WORTH_SAMPLING
        start = start if start is not None and start.any() else None  # as for a stream's new class
        if start is not None:
            changed, gradient = np.flatnonzero(start), state.variables.neg_gradient
            state.variables.coef[:n] = start
            self._subtract(self.cache, self._updates(state, changed, start[changed]), gradient)
            self._count(len(changed))
        if start is None and (is_large or self.settings.deadline < math.inf):
            self._solve_from_sample(whole, tol)
        else:
            self._optimise(whole, tol)

    def _solve_from_sample(self, part: _Part, tol: float) -> None:
        """Start from a sample. If time runs out, its solution may still be the better model."""
        n, variables = len(part.state.rows), part.state.variables
        if n <= _SMALLEST_SAMPLE:
            self._optimise(part, tol, _STEPS_WHEN_LATE)
            return
        self._sample_share /= _SAMPLE_STEP
        is_sampled = np.arange(n) % _SAMPLE_STEP == 0
        is_sampled[-1] = True  # or a small class at the end might be missed
        self._solve_active(part, is_sampled, self._solve_from_sample, max(tol, _SAMPLE_TOL))
        self._sample_share *= _SAMPLE_STEP
        if self.settings.deadline == math.inf:
            self._optimise(part, tol)
            return
        earlier = new_state(part.state.rows, Variables(*(own[:n] for own in variables)))
        at_zero = self.at_zero if part.places is None else self.at_zero[part.places]
        is_solved = self._optimise(part, tol)
        if not is_solved and primal_objective(earlier, at_zero) < primal_objective(
            part.state, at_zero
        ):
            variables.coef[:], variables.neg_gradient[:] = earlier.variables[:2]

    def _optimise(self, part: _Part, tol: float, steps_when_late: int = 0) -> bool:
        """Run the loop, or shrink where that pays. Tell whether the violation is under `tol`."""
        state, status, n = part.state, part.state.status[0], len(part.state.rows)
        workspace, cache, cut = self.workspace(n), None, _FIRST_CUT
        many_free = _RELAXED_SETS * len(workspace.working_set.indices)
        while True:
            n_free, free_sum = survey(state)
            violation = status["Gmax"] - status["Gmin"]
            if not violation >= tol:
                return True
            is_late = self._is_late() and self.n_steps >= steps_when_late
            if is_late or self.n_steps >= self.settings.max_steps:
                return False
            intercept = intercept_of(state, n_free, free_sum)
            if n_free:
                self._estimate_work(state, intercept)
                self.report(violation, self._share_done())
                are_cached = self._are_cached(n_free, n)
                is_active = self._active_set(state, n_free, intercept, are_cached)
                if is_active is not None:
                    cache, steps_before = None, self.n_steps
                    own_tol = tol if are_cached else max(tol, cut * violation)
                    self._solve_active(part, is_active, self._optimise, own_tol)
                    cut *= cut
                    if self.n_steps > steps_before:
                        continue
            if cache is None:
                cache = self.cache if part.places is None else self._restricted(part.places, n)
            relaxation = _RELAXATION if n_free >= many_free else 1.0
            if not self._run_loop(cache, state, workspace, tol, relaxation):
                return bool(status["Gmax"] - status["Gmin"] < tol)

    def _run_loop(
        self, cache: RowCache, state: State, workspace: Workspace, tol: float, relaxation: float
    ) -> bool:
        """Go on until it is worth looking at the variables again. Return False if it has ended."""
        status, n = state.status[0], len(state.rows)
        n_calls = math.ceil(max(n / 8, 1000) * n * self.matrix.work_per_value / _WORK_PER_CALL)
        max_updates = int(max(n / 8, 1000) / n_calls) + 1
        for call in range(n_calls):
            if call:
                self.report(math.inf, self._share_done())
                if self._is_late():
                    break
            status["n_steps"], status["n_updates"] = self.n_steps, 0
            settings = LoopSettings(tol, self.settings.max_steps, max_updates, relaxation)
            outcome = smo_loop(self.pool, self._for_kernels(cache), state, workspace, settings)
            self.n_steps = int(status["n_steps"])
            self._n_values += int(status["n_updates"]) * n
            self._count(int(status["n_updates"]))
            if outcome != PAUSED:
                return False
        return True

    def _active_set(
        self, state: State, n_free: int, intercept: float, are_cached: bool
    ) -> Array | None:
        """Mark the variables that may yet move, if shrinking to them would save time.

        Cached rows would be lost, and computed again for the active variables and for the others.
        So then wait until repeated updates have cost about as much, and guess cautiously.
        """
        n, status = len(state.rows), state.status[0]
        if not self.settings.shrinking or n < 2 * working_set_capacity(n, self.matrix):
            return None
        low, high, most = status["Gmin"], status["Gmax"], n / 2
        if not are_cached:
            band = min(_ACTIVE_BAND * (high - low), _WIDEST_BAND)
            low, high, most = intercept - band, intercept + band, _MOST_ACTIVE * n
        elif status["n_repeats"] * min(1, CACHED_VALUE / self.matrix.work_per_value) < n_free:
            return None
        if count_active(state.variables, low, high) > most:
            return None
        mark_active(state.variables, low, high, is_active := np.empty(n, bool))
        return is_active

    def _solve_active(
        self, part: _Part, is_active: Array, solve: Callable[[_Part, float], object], tol: float
    ) -> None:
        """Solve for the active variables alone, and then bring the others' gradient up to date."""
        state, (coef, neg_gradient, _, _) = part.state, part.state.variables
        active, aside = np.flatnonzero(is_active), np.flatnonzero(~is_active)
        shrunk = new_state(state.rows[active], Variables(*(own[active] for own in state.variables)))
        self._debts.append(_Debt(len(aside), len(active), self._n_updates))
        solve(_Part(shrunk, active if part.places is None else part.places[active]), tol)

        deltas = shrunk.variables.coef[: len(active)] - coef[active]
        coef[active], changed = shrunk.variables.coef[: len(active)], np.flatnonzero(deltas)
        updates = self._updates(state, active[changed], deltas[changed])
        if part.places is None and self._are_cached(int(updates.is_free.sum()), len(coef)):
            self._subtract(self.cache, updates, neg_gradient)
        elif len(changed):
            most = _PACKED_BYTES / max(self.matrix.allocate_left(1, 1).nbytes, 1)
            for span in slices(len(aside), most=max(most, len(aside) / 16)):
                own = aside[span]
                cache = self._restricted(own if part.places is None else part.places[own], 0)
                values = neg_gradient[own]
                self._subtract(cache, updates, values)
                neg_gradient[own] = values
        self._count(len(changed))
        self._debts.pop()
        neg_gradient[active] = shrunk.variables.neg_gradient[: len(active)]
        # The shrunk problem may have used the same working set, which is then no longer ours.
        state.status[0]["n_repeats"] = state.status[0]["n_selected"] = 0

    def _updates(self, state: State, indices: Array, deltas: Array) -> Updates:
        coef, _, lower, upper = (values[indices] for values in state.variables)
        return Updates(state.rows[indices], deltas, (lower < coef) & (coef < upper))

    def _subtract(self, cache: RowCache, updates: Updates, neg_gradient: Array) -> None:
        """Apply any number of updates to the gradient of the columns of `cache`."""
        n, began = sum(segment.size for segment in cache.segments), time.monotonic()
        scratch = self.workspace(len(self.at_zero)).update
        matrix = self._for_kernels(cache)
        for span in slices(
            len(updates.rows), n * self.matrix.work_per_value, most=len(scratch.packed)
        ):
            own = Updates(*(values[span] for values in updates))
            update_gradient(self.pool, matrix, own, scratch, neg_gradient)
            self._n_values += len(own.rows) * n
            self.report(math.inf, self._share_done())
        if len(updates.rows) >= 100:
            self._seconds_per_value = (time.monotonic() - began) / (len(updates.rows) * n)

    def _restricted(self, places: Array, n_slots: int) -> RowCache:
        return self.cache.restricted(self.pool, places, n_slots)

    def _are_cached(self, n_free: int, n_columns: int) -> bool:
        """Tell whether a usual cache would do. The real one must not change the path."""
        n_bytes = n_free * n_columns * self.matrix.dtype.itemsize
        return not self._has_boxes and n_bytes < _USUAL_CACHE_BYTES

    def _for_kernels(self, cache: RowCache) -> CachedMatrix:
        """Let each update of the next call use up a small share of the error that is left."""
        return cache.for_kernels(self._error_left / (_USUAL_UPDATES * len(self.at_zero)))

    def _count(self, n_updates: int) -> None:
        self._n_updates += n_updates
        self._error_left *= 1 - n_updates / (_USUAL_UPDATES * len(self.at_zero))

    def _values_owed(self) -> int:
        """Return about how many Gram values the variables that are set aside have yet to get."""
        return sum(
            debt.n_aside * min(debt.n_active, self._n_updates - debt.n_updates)
            for debt in self._debts
        )

    def _is_late(self) -> bool:
        """Tell whether it is time to stop, so that all variables catch up by the deadline."""
        if self.settings.deadline == math.inf:
            return False
        seconds = self._seconds_per_value * self._values_owed()
        return time.monotonic() + seconds >= self.settings.deadline

    def _estimate_work(self, state: State, intercept: float) -> None:
        """Estimate the Gram values of the whole solve, for the progress bar."""
        violation = state.status[0]["Gmax"] - state.status[0]["Gmin"]
        n_moving = count_active(state.variables, intercept, intercept) / self._sample_share
        decades = math.log10(violation / self.settings.tol) if violation < math.inf else 0.0
        to_come = _UPDATES_PER_DECADE * max(decades, 0) * n_moving**2 + self._values_owed()
        self._n_expected = self._n_values + to_come

    def _share_done(self) -> float:
        return min(self._n_values / max(self._n_expected, 1), 1.0)
