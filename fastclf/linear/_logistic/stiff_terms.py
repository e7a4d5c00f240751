"""The few largest terms of the Hessian, as a preconditioner in the rows' space.

A row z with probabilities p adds the term p_k p_l (e_k - e_l)(e_k - e_l)ᵀ ⊗ zzᵀ for each two
classes. Under a weak penalty, those of rows that can't be told apart, such as one document under
two labels, are far above the rest, and cost L-BFGS most of its steps. Woodbury's identity inverts
the penalty's curvature together with them.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ..._base import symmetric
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .gram import CentredGram

_MOST_TERMS = 64
# Of a term's curvature over the penalty's. With more than the second, the identity would cancel.
_LEAST_STIFFNESS, _MOST_STIFFNESS = 10, 1e6


class StiffTerms(NamedTuple):
    """Some terms, each of one row and two classes."""

    rows: Array
    signs: Array  # (units, terms): 1 and -1 at those classes
    products: Array  # (terms, all rows): of the centred rows
    factor: Array  # Cholesky's, of the terms' products plus the penalty over their curvatures

    @classmethod
    def of(
        cls, pool: ThreadPool, gram: CentredGram, scores: Array, weights: Array, l2: float
    ) -> "StiffTerms | None":
        """Choose among the terms of each row's likeliest class at `scores` (units, rows)."""
        n_units, all_rows = len(scores), np.arange(len(weights))
        shares = special.softmax(scores if n_units > 1 else np.vstack([0 * scores, scores]), axis=0)
        best = shares.argmax(axis=0)
        stiffness = shares * (shares[best, all_rows] * weights * gram.squared_norms / l2)
        stiffness[best, all_rows] = 0
        others, rows = np.nonzero(stiffness > _LEAST_STIFFNESS)
        if not len(rows):
            return None
        chosen = np.argsort(-stiffness[others, rows], kind="stable")[:_MOST_TERMS]
        others, rows, units = others[chosen], rows[chosen], np.arange(len(shares))[-n_units:, None]
        signs, products = 1.0 * (units == best[rows]) - (units == others), gram.products(rows)
        ridges = gram.squared_norms[rows] / np.minimum(stiffness[others, rows], _MOST_STIFFNESS)
        matrix = products.take(rows, axis=1) * np.einsum("ki,kj->ij", signs, signs)
        matrix += np.diag(ridges)
        return cls(rows, signs, products, matrix) if symmetric.factorise(pool, matrix) else None

    def correct(self, factors: Array, scores: Array) -> None:
        """Turn a gradient over the penalty's curvature into one over both, in place."""
        along = (self.signs * scores[:, self.rows]).sum(axis=0)
        changes = self.signs * symmetric.solve(self.factor, along)
        np.subtract.at(factors.T, self.rows, changes.T)
        scores -= sparse.csr_array(changes) @ self.products
