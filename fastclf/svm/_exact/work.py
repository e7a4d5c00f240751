"""The Gram values that a solve has computed and has yet to, for its progress bar and deadline."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from .problem import Report, SmoParams

_UPDATES_PER_DECADE = 4  # of each variable that is free or violates, to cut the violation tenfold


class _Debt(NamedTuple):
    """Variables that have been set aside since the solve had made `n_updates`."""

    n_aside: int
    n_active: int
    n_updates: int


class Work:
    """The counts of one solve. `sample_share` is that of the rows which it is working on."""

    def __init__(self, settings: SmoParams, report: Report) -> None:
        self._settings, self._report = settings, report
        self.n_steps = self.n_updates = self.n_values = 0
        self.seconds_per_value, self.sample_share = 0.0, 1.0
        self._debts: list[_Debt] = []
        self._n_expected = math.inf

    @contextlib.contextmanager
    def setting_aside(self, n_aside: int, n_active: int) -> Iterator[None]:
        """Note that so many variables will have to catch up with the updates of the block."""
        self._debts.append(_Debt(n_aside, n_active, self.n_updates))
        yield
        self._debts.pop()

    def estimate(self, violation: float, n_moving: int) -> None:
        """Estimate the whole solve, given how many variables are free or violate."""
        decades = math.log10(violation / self._settings.tol) if violation < math.inf else 0.0
        to_come = _UPDATES_PER_DECADE * max(decades, 0) * (n_moving / self.sample_share) ** 2
        self._n_expected = self.n_values + to_come + self._values_owed()

    def report(self, violation: float = math.inf) -> None:
        """Move the bar. This is also where another thread's failure stops the solve."""
        self._report(violation, min(self.n_values / max(self._n_expected, 1), 1.0))

    def is_late(self) -> bool:
        """Tell whether it is time to stop, so that all variables catch up by the deadline."""
        if self._settings.deadline == math.inf:
            return False
        seconds = self.seconds_per_value * self._values_owed()
        return time.monotonic() + seconds >= self._settings.deadline

    def _values_owed(self) -> int:
        return sum(
            debt.n_aside * min(debt.n_active, self.n_updates - debt.n_updates)
            for debt in self._debts
        )
