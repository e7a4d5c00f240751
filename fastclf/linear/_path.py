"""A search along C: the costs of a fold are solved in rising order, each from the last solution.

That gives a separate fit's model only if the optimum is unique, and if that fit would reach it
within `max_iter`. So a path ends once its own iterations add up to that. A fit from nothing can
need more, as LinearSVC's dual does on text at a large C. There the path gives the optimum that a
separate fit stops short of.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from sklearn.base import clone

from .._base.sharing import Fitted, Fold, Sharing
from .._core.jit import Array

_FARTHEST = 101  # a factor on C, beyond which the last solution is no better a start than none
_COUNTED_BY_DECADE = 2  # fits, since a finer grid doesn't make the last cost any harder
_MOST_STEPS_AHEAD = 2  # since extrapolation magnifies what `tol` leaves of an error


class Path(Protocol):
    """One fold's solver, for models that differ only in C."""

    def fit(self, model: Any, budget: "Budget") -> bool:
        """Fit `model`, and spend from the `budget`. Return whether that `allows` the fit."""


class Budget:
    """The iterations that a path may still take."""

    def __init__(self, max_iter: int) -> None:
        self._left, self._share, self._last_cost = float(max_iter), 1.0, 0.0
        self._is_first = True

    def move_to(self, C: float) -> None:
        """Begin the next fit."""
        if self._last_cost:
            self._share = min(1, _COUNTED_BY_DECADE * math.log10(C / self._last_cost))
        self._is_first, self._last_cost = not self._last_cost, C

    def spend(self, n_iter: float, *, has_converged: bool) -> None:
        """Count a solve."""
        self._left -= self._share * n_iter if has_converged else math.inf

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    @property
    def allows(self) -> bool:
        """Whether this fit stands for a separate one. The first does, however it ended."""
        return self._is_first or not self.is_spent


def along_costs(begin: Callable[[Any, Fold], Path]) -> Sharing:
    """Return the sharing of a class. `begin` opens a fold's rows with a copy of one candidate."""

    def fit_fold(candidates: list[Any], fold: Fold) -> Iterator[Fitted]:
        for numbers in _runs([float(own.C) for own in candidates]):
            path, budget = begin(clone(candidates[0]), fold), Budget(candidates[0].max_iter)
            for number in numbers:
                model = clone(candidates[number])
                budget.move_to(float(model.C))
                if path.fit(model, budget):
                    yield Fitted(number, model)
                if budget.is_spent:
                    return

    return Sharing(("C",), "a warm path along C", fit_fold)


def extrapolate(solutions: Sequence[tuple[float, Array]], C: float) -> Array:
    """Go on in a line along log C, from one or two costs with their `solutions`."""
    (earlier_cost, earlier), (last_cost, last) = solutions[0], solutions[-1]
    if not earlier_cost < last_cost < C:
        return last.copy()
    n_steps = math.log(C / last_cost) / math.log1p((last_cost - earlier_cost) / earlier_cost)
    return last + min(n_steps, _MOST_STEPS_AHEAD) * (last - earlier)


def _runs(costs: list[float]) -> list[list[int]]:
    """Return the places of the rising costs, cut where they are far apart. Lone ones are left."""
    order = sorted(range(len(costs)), key=costs.__getitem__)
    runs = [order[:1]]
    for last, number in itertools.pairwise(order):
        if costs[number] > _FARTHEST * costs[last]:
            runs.append([])
        runs[-1].append(number)
    return [own for own in runs if len(own) > 1]
