"""One solve, on as few of its variables at a time as may pay.

An update of the gradient costs a Gram value for each variable. So variables that are unlikely to
move are set aside, and the rest are solved as a problem of their own, which may shrink in turn.
Those set aside then catch up with one update for each coefficient that changed, however often it
did. A large problem starts in the same way, from a sample of its rows, and that from a smaller one.

A wrong guess costs only time: a problem ends when all its own variables meet the conditions.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core.jit import Array
from ._kernels.state import State, Updates
from ._kernels.survey import count_active, mark_active, survey
from .budget import CACHED_VALUE
from .driver import Driver, updates_of
from .problem import primal_objective, slack_of
from .workspace import state_of, working_set_capacity

_WORTH_SAMPLING = 14_000  # rows
_SAMPLE_STEP = 4
_SAMPLE_TOL = 1.0  # a margin: a sample's optimum is only a rough guess anyway
_STEPS_WHEN_LATE = 3000  # on the smallest sample

# Where Gram rows aren't cached, a bounded variable stays active within this share of the violation
# from the intercept, up to `_WIDEST_BAND`. The active ones then cut the violation by `_FIRST_CUT`,
# and at each further shrinking by the square of the last cut.
_ACTIVE_BAND, _WIDEST_BAND = 0.15, 0.35
_MOST_ACTIVE = 0.7
_FIRST_CUT = 0.1

# Those set aside catch up in batches, the nearest first. After one with no violator, the rest wait.
_BATCHES, _LEAST_BATCH = 8, 4096

_RELAXATION, _RELAXED_SETS = 1.5, 3  # from so many working sets of free variables on


class _Part(NamedTuple):
    """A problem on some of the cache's columns."""

    state: State
    places: Array | None  # None for all

    def places_of(self, indices: Array) -> Array:
        return indices if self.places is None else self.places[indices]


class Shrinking:
    """Solves one problem through `driver`. `at_zero` is its negative gradient at β = 0."""

    def __init__(self, driver: Driver, at_zero: Array) -> None:
        self.driver, self.at_zero = driver, at_zero
        self.settings, self.work, self.matrix = driver.settings, driver.work, driver.matrix

    def solve(self, state: State) -> None:
        """Solve on from `state`."""
        is_large = self.settings.shrinking and len(state.rows) >= _WORTH_SAMPLING
        is_sooner = is_large and self.driver.gains_by_sampling
        wants_sample = is_sooner or self.settings.deadline < math.inf
        if wants_sample and not state.variables.coef.any():
            self._solve_from_sample(_Part(state, None), self.driver.tol)
        else:
            self._optimise(_Part(state, None), self.driver.tol)

    def _solve_from_sample(self, part: _Part, tol: float) -> None:
        """Start from a sample. If time runs out, its solution may still be the better model."""
        n, variables = len(part.state.rows), part.state.variables
        if n <= self.driver.smallest_sample:
            self._optimise(part, tol, steps_when_late=_STEPS_WHEN_LATE)
            return
        self.work.sample_share /= _SAMPLE_STEP
        is_sampled = np.arange(n) % _SAMPLE_STEP == 0
        is_sampled[-1] = True  # or a small class at the end might be missed
        with self.work.setting_aside(n - n // _SAMPLE_STEP, n // _SAMPLE_STEP):
            self._solve_active(part, is_sampled, self._solve_from_sample, max(tol, _SAMPLE_TOL))
            self._catch_up(part, np.flatnonzero(~is_sampled), variables.coef[:n])
        self.work.sample_share *= _SAMPLE_STEP
        if self.settings.deadline == math.inf:
            self._optimise(part, tol)
            return
        earlier = state_of(part.state, slice(n))
        at_zero = self.at_zero if part.places is None else self.at_zero[part.places]
        is_solved = self._optimise(part, tol)
        if not is_solved and primal_objective(earlier, at_zero) < primal_objective(
            part.state, at_zero
        ):
            variables.coef[:], variables.neg_gradient[:] = earlier.variables[:2]

    def _optimise(
        self, part: _Part, tol: float, cut: float = _FIRST_CUT, steps_when_late: int = 0
    ) -> bool:
        """Run the loop, or shrink where that pays. Tell whether the violation is under `tol`."""
        state, status, n = part.state, part.state.status[0], len(part.state.rows)
        driver, work, cache = self.driver, self.work, None
        many_free = _RELAXED_SETS * working_set_capacity(n, self.matrix)
        while True:
            n_free, intercept, margin = survey(state)
            violation = status["Gmax"] - status["Gmin"]
            if not violation >= tol:
                return True
            is_late = work.is_late() and work.n_steps >= steps_when_late
            if is_late or work.n_steps >= self.settings.max_steps:
                return False
            if n_free:
                n_moving = count_active(state.variables, margin, intercept, intercept)
                work.estimate(violation, n_moving)
                work.report(violation)
                are_cached = driver.are_cached(n_free, n)
                is_active = self._active_set(state, n_free, intercept, margin, are_cached)
                if is_active is not None:
                    cache, steps_before = None, work.n_steps
                    own_tol = tol if are_cached else max(tol, cut * violation)
                    cut *= cut
                    self._shrink(part, is_active, own_tol, tol, cut)
                    if work.n_steps > steps_before:
                        continue
            if cache is None:
                cache = driver.cache if part.places is None else driver.restricted(part.places, n)
            relaxation = _RELAXATION if n_free >= many_free else 1.0
            if not driver.run_loop(cache, state, tol, relaxation, n_free):
                return bool(status["Gmax"] - status["Gmin"] < tol)

    def _active_set(
        self, state: State, n_free: int, intercept: float, margin: float, are_cached: bool
    ) -> Array | None:
        """Mark the variables that may yet move, if shrinking to them would save time.

        Cached rows would be lost, and computed again for the active variables and for the others.
        So then wait until repeated updates have cost about as much, and guess cautiously.
        """
        n, status = len(state.rows), state.status[0]
        if not self.settings.shrinking or not self.driver.may_shrink(n, n_free):
            return None
        low, high, most = status["Gmin"], status["Gmax"], n / 2
        if not are_cached:
            band = min(_ACTIVE_BAND * (high - low), _WIDEST_BAND * self.settings.margin)
            low, high, most = intercept - band, intercept + band, _MOST_ACTIVE * n
        elif status["n_repeats"] * min(1, CACHED_VALUE / self.matrix.work_per_value) < n_free:
            return None
        if count_active(state.variables, margin, low, high) > most:
            return None
        mark_active(state.variables, margin, low, high, is_active := np.empty(n, bool))
        return is_active

    def _shrink(
        self, part: _Part, is_active: Array, own_tol: float, tol: float, cut: float
    ) -> None:
        """Solve for the active variables to `own_tol`, and bring the others up to date.

        Far ones may wait for that until all the rest have been solved to `tol`.
        """
        state, n, aside = part.state, len(is_active), np.flatnonzero(~is_active)
        coef, before = state.variables.coef[:n], state.variables.coef[:n].copy()
        may_wait = own_tol > tol and len(aside) >= 3 * _LEAST_BATCH and not self.driver.has_boxes
        slack = slack_of(state, aside, *survey(state)[1:]) if may_wait else None
        with self.work.setting_aside(len(aside), n - len(aside)):
            shrunk = self._solve_active(part, is_active, self._optimise, own_tol)
            if slack is not None:
                aside = self._catch_up_nearest(part, aside, slack, coef - before, shrunk)
                if len(aside):
                    is_active = np.ones(n, bool)
                    is_active[aside] = False
                    self._solve_active(part, is_active, partial(self._optimise, cut=cut), tol)
            self._catch_up(part, aside, coef - before)

    def _solve_active(
        self, part: _Part, is_active: Array, solve: Callable[[_Part, float], object], tol: float
    ) -> State:
        """Solve for the active variables alone, and return their own problem."""
        state, active = part.state, np.flatnonzero(is_active)
        shrunk = state_of(state, active)
        solve(_Part(shrunk, part.places_of(active)), tol)
        state.variables.coef[active] = shrunk.variables.coef[: len(active)]
        state.variables.neg_gradient[active] = shrunk.variables.neg_gradient[: len(active)]
        # The shrunk problem may have used the same working set, which is then no longer ours.
        state.status[0]["n_repeats"] = state.status[0]["n_selected"] = 0
        return shrunk

    def _catch_up(self, part: _Part, aside: Array, deltas: Array) -> None:
        """Apply the changes of the coefficients to the gradient of the variables set `aside`."""
        driver, neg_gradient = self.driver, part.state.variables.neg_gradient
        updates = updates_of(part.state, deltas)
        if part.places is None and driver.are_cached(int(updates.is_free.sum()), len(deltas)):
            driver.subtract(driver.cache, updates, values := neg_gradient.copy())
            neg_gradient[aside] = values[aside]
        else:
            self._update(part, aside, updates)
        driver.count(len(updates.rows))

    def _catch_up_nearest(
        self, part: _Part, aside: Array, slack: Array, deltas: Array, shrunk: State
    ) -> Array:
        """Catch up by rising `slack`, until a batch has no violator. Return who is left."""
        updates, order = updates_of(part.state, deltas), np.argsort(slack)
        size = max(_LEAST_BATCH, len(aside) // _BATCHES + 1)
        _, intercept, margin = survey(shrunk)
        for start in range(0, len(aside), size):
            batch = np.sort(aside[order[start : start + size]])
            self._update(part, batch, updates)
            if slack_of(part.state, batch, intercept, margin).min() > 0:
                break
        return np.sort(aside[order[start + size :]])

    def _update(self, part: _Part, indices: Array, updates: Updates) -> None:
        values = part.state.variables.neg_gradient
        values[indices] = self.driver.updated(part.places_of(indices), values[indices], updates)
