"""The variance behind gamma="scale"."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._base.source import Block
from ..._base.table import Table
from ..._base.threads import pool_for
from ..._base.wide import column_moments
from ..._core.jit import Array
from ._kernels.blocks import EXPONENTIAL, RBF
from .layout import GramLayout

# Above this share of the variance, the gaps between the columns' means would flatten the kernel.
_MOST_BETWEEN_COLUMNS = 0.99


class Spread(NamedTuple):
    """The weight, mean and spread of some rows. Blocks merge as by Chan et al. (1979)."""

    weight: float
    mean: Any  # one sparse row, since there may be far more columns than values
    within: float  # the columns' variances, summed

    @classmethod
    def of(cls, layout: GramLayout, norms: Array, weights: Array) -> "Spread":
        """Return the spread of a layout's reference rows, given their points' norms."""
        mean_norm = np.average(norms[weights > 0], weights=weights[weights > 0])
        within = mean_norm - np.square(layout.mean - layout.origin).sum()
        is_rounding = within < 1e-13 * mean_norm
        return cls(weights.sum(), layout.sparse_row(layout.mean), 0.0 if is_rounding else within)

    @classmethod
    def of_block(cls, block: Block) -> "Spread":
        X, weights = block.X, block.weights
        if not weights.any():
            return cls(0.0, None, 0.0)
        if isinstance(X, Table):
            moments = column_moments(block)
            return cls(weights.sum(), sparse.csr_array(moments.means), moments.variances.sum())
        pool = pool_for(block.n_jobs, X.size)
        with np.errstate(over="ignore", invalid="ignore"):
            layout = GramLayout(pool, X, weights, RBF, 0)
            return cls.of(layout, layout.points(pool, X).norms, weights)

    def merged(self, other: "Spread") -> "Spread":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        with np.errstate(over="ignore", invalid="ignore"):
            within = (1 - share) * (self.within + share * np.square(gap.data).sum())
            return Spread(weight, self.mean + share * gap, within + share * other.within)

    def variance(self, kind: int) -> float:
        """Return the variance of all values, as scikit-learn takes it.

        A kernel of distance can't see the gaps between the columns' means. So where they are
        nearly all of the variance, it gets the variance within the columns.
        """
        if not self.weight:
            return 0.0
        means, n_columns = self.mean.data, self.mean.shape[1]
        with np.errstate(over="ignore", invalid="ignore"):
            grand_mean = means.sum() / n_columns
            between = np.square(means - grand_mean).sum() + (n_columns - len(means)) * grand_mean**2
            is_rounding = between / n_columns < (1e-14 * grand_mean) ** 2
            total = self.within + (0.0 if is_rounding else between)
        if kind in (RBF, EXPONENTIAL) and 0 < self.within < (1 - _MOST_BETWEEN_COLUMNS) * total:
            total = self.within
        return float(total / n_columns)
