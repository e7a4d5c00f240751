"""Probabilities: a sigmoid on each pair's held-out decisions, and the pairs' coupling.

The sigmoid is that of Platt, "Probabilistic outputs for support vector machines and comparisons to
regularized likelihood methods" (1999). The coupling is the second method of Wu, Lin and Weng,
"Probability estimates for multi-class classification by pairwise coupling" (2004).
"""

import numpy as np
from scipy.special import expit

from ..._core.jit import Array

_LEAST_PROBABILITY = 1e-7


def couple(decisions: Array, sigmoids: Array, present: Array) -> Array:
    """Turn `decisions` (rows, pairs) into each class's probability.

    With r_ij = P(i | i or j), they minimise Σ (r_ji p_i - r_ij p_j)². Absent classes get zero.
    """
    n_rows, n_classes, k = len(decisions), len(present), int(present.sum())
    first, second = np.triu_indices(n_classes, 1)
    solved = present[first] & present[second]
    wins = expit(decisions[:, solved] * sigmoids[solved, 0] + sigmoids[solved, 1])
    wins = wins.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    r = np.zeros((n_rows, k, k))
    first, second = np.triu_indices(k, 1)
    r[:, first, second], r[:, second, first] = wins, 1 - wins

    # On Σp = 1, adding 1 to every entry of the quadratic form adds a constant, and makes it
    # positive definite: its minimum is proportional to its inverse times the ones.
    Q = 1 - r * r.swapaxes(1, 2)
    Q[:, range(k), range(k)] += np.square(r).sum(axis=1)
    solution = np.linalg.solve(Q, np.ones((n_rows, k, 1)))[..., 0].clip(np.finfo(float).tiny)
    probabilities = np.zeros((n_rows, n_classes))
    probabilities[:, present] = solution / solution.sum(axis=1, keepdims=True)
    return probabilities
