"""An inverse Hessian that is a preconditioner, corrected by the last few steps.

See Liu and Nocedal, "On the limited memory BFGS method for large scale optimization" (1989).
"""

import collections
from collections.abc import Callable

import numpy as np

from .._base.memory import require_memory
from .._base.normal import dot
from .._core.jit import Array
from .._core.parallel import ThreadPool
from ._kernels.two_loop import CHUNK_VALUES, Pairs, run_loop

_LEAST_PAIRS, _MOST_PAIRS = 5, 30
_OTHER_VECTORS = 16  # that a solver holds


def count_pairs(vector_bytes: int, affordable_bytes: float) -> int:
    """Return how many steps to remember, or refuse a problem that can't fit in memory."""
    n_pairs = int(np.clip(affordable_bytes // (2 * vector_bytes), _LEAST_PAIRS, _MOST_PAIRS))
    need = (2 * n_pairs + _OTHER_VECTORS) * vector_bytes
    require_memory(need, "L-BFGS", "Use fewer classes or columns.")
    return n_pairs


class LimitedMemory:
    """Up to `n_pairs` steps of vectors that have `size` values."""

    def __init__(self, pool: ThreadPool, size: int, n_pairs: int) -> None:
        steps, changes = np.empty((2, n_pairs, size))
        curvatures, factors = np.empty((2, n_pairs))
        sums = np.empty(-(-size // CHUNK_VALUES))
        self._pool, self._pairs = pool, Pairs(steps, changes, curvatures, factors, sums)
        self._order = collections.deque[int](maxlen=n_pairs)  # the newest comes first

    def remember(self, step: Array, change: Array) -> None:
        """Keep a step with the gradient's change over it, unless they show no curvature."""
        step, change, order, pairs = step.ravel(), change.ravel(), self._order, self._pairs
        if 0 < (curvature := dot(step, change)) < np.inf:
            at = order[-1] if len(order) == order.maxlen else len(order)
            pairs.steps[at], pairs.changes[at], pairs.curvatures[at] = step, change, curvature
            order.appendleft(at)

    def forget(self) -> None:
        """Drop all steps."""
        self._order.clear()

    def solve(self, vector: Array, precondition: Callable[[Array], Array]) -> Array:
        """Multiply by the inverse Hessian. `vector` is contiguous, and is overwritten."""
        if not self._order:
            return precondition(vector)
        order, pairs = np.array(self._order), self._pairs
        run_loop(self._pool, pairs, order, True, vector.reshape(-1))
        vector, change = precondition(vector), pairs.changes[order[0]]
        image = precondition(change.reshape(vector.shape)).ravel()
        vector *= pairs.curvatures[order[0]] / dot(change, image)
        run_loop(self._pool, pairs, order[::-1].copy(), False, vector.reshape(-1))
        return vector
