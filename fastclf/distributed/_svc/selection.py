"""The working set of a round, which has to get as far as it can, since rounds are dear.

It has the newest free variables of the last set, and newcomers. As in a local fit those are the
worst violators, unless many have yet to leave their bounds. The worst of these lie close together,
so moving a few cures the rest, and most of the set is wasted. A random sample of them does better.

Where two classes overlap, though, the decision then swings from one to the other, and only one at a
time has violators there. It takes both to move far. So the sample goes by the gradient's running
mean. On covtype, all that takes a quarter of the rounds of the worst violators.
"""

import numpy as np

from ..._core.jit import Array
from ...svm._exact._kernels.state import State
from ...svm._exact._kernels.survey import survey
from ...svm._exact.problem import excess_of, slack_of


class Selector:
    """Selects one working set after another from the variables of `state`."""

    def __init__(self, state: State, size: int) -> None:
        self.state, self.size, self._last = state, size, np.empty(0, np.intp)
        self._mean_excess: Array | None = None
        self._random = np.random.default_rng(0)

    def select(self) -> Array:
        """Return the next set's variables."""
        state, n = self.state, len(self.state.rows)
        coef, neg_gradient, lower, upper = (own[:n] for own in state.variables)
        can_rise, can_fall, (_, intercept, margin) = coef < upper, coef > lower, survey(state)
        excess, is_free = excess_of(state, slice(n), intercept, margin), can_rise & can_fall
        mean = excess if self._mean_excess is None else (self._mean_excess + excess) / 2
        self._mean_excess, ranks = mean, slack_of(state, slice(n), intercept, margin)
        if np.count_nonzero((ranks < 0) & ~is_free) > self.size // 2:
            is_drawn = (can_rise & (mean > 0)) | (can_fall & (mean < 0))
            ranks = np.where(is_drawn, self._random.random(n) - 1, np.maximum(ranks, 0))
        # The worst pair makes sure of progress.
        for side in (upper > 0, lower < 0) if len(state.sign_bounds) else (np.ones(n, bool),):
            ranks[np.where(side & can_rise, neg_gradient, -np.inf).argmax()] = -np.inf
            ranks[np.where(side & can_fall, neg_gradient, np.inf).argmin()] = -np.inf
        kept = self._last[is_free[self._last]][-self.size // 2 :]
        ranks[kept], n_new = np.nan, self.size - len(kept)  # NaN sorts last
        self._last = np.concatenate([kept, np.sort(np.argpartition(ranks, n_new)[:n_new])])
        return self._last
