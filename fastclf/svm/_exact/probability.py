"""Probabilities: a sigmoid on each pair's held-out decisions, and the pairs' coupling.

The sigmoid is that of Platt, "Probabilistic outputs for support vector machines and comparisons to
regularized likelihood methods" (1999). The coupling is the second method of Wu, Lin and Weng,
"Probability estimates for multi-class classification by pairwise coupling" (2004).
"""

import numpy as np

from ..._base.slicing import even_chunk_size
from ..._base.threads import NJobs, pool_for
from ..._core.jit import Array, read_only
from ..._core.simd import aligned_zeros
from ..._core.tile import register_width
from ._kernels.probability import N_COUPLING_VECTORS, couple_rows

_PAIR_WORK = 100  # for each row
_CHUNK_WORK = 1e6


def couple(decisions: Array, sigmoids: Array, present: Array, n_jobs: NJobs = 1) -> Array:
    """Turn `decisions` (pairs, rows) into each class's probability: (rows, classes).

    With r_ij = P(i | i or j), they minimise pᵀQp = Σ (r_ji p_i - r_ij p_j)². On Σp = 1, adding 1 to
    every entry of Q adds a constant, and makes it positive definite: the minimum is proportional
    to its inverse times the ones. Absent classes get zero.
    """
    (n_pairs, n_rows), classes, lanes = (
        decisions.shape,
        np.flatnonzero(present),
        register_width(float),
    )
    pool = pool_for(n_jobs, _PAIR_WORK * decisions.size)
    size = even_chunk_size(pool, n_rows, _CHUNK_WORK / (_PAIR_WORK * n_pairs), lanes)
    n_workers = min(pool.size, -(-n_rows // size))
    scratch = (
        aligned_zeros((n_workers, n_pairs, lanes), float),
        aligned_zeros((n_workers, N_COUPLING_VECTORS, len(classes), lanes), float),
    )
    decisions, sigmoids = (
        read_only(np.ascontiguousarray(own, float)) for own in (decisions, sigmoids)
    )
    probabilities = np.zeros((len(present), n_rows))
    couple_rows(pool, n_rows, size, decisions, sigmoids, classes, scratch, probabilities)
    return probabilities.T
