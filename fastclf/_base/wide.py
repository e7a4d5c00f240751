"""What the solvers of wide rows share, where each pass over a map or a cluster is dear."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from .._core.jit import Array
from .classwise import ClassMoments
from .source import Block, RowSource, Sum
from .used_columns import MOST_USED


def column_moments(block: Block) -> ClassMoments:
    """Sum a block as one class, since the moments of each would be as large as a model."""
    return ClassMoments.of(block._replace(codes=np.zeros_like(block.codes), n_classes=1))


class UsedColumns(NamedTuple):
    """The columns that hold any value. A pass neither sends nor sums the others' weights."""

    columns: Array | slice = slice(None)

    @classmethod
    def of(cls, source: RowSource, moments: ClassMoments) -> "UsedColumns":
        """Choose by the `column_moments`. Dense rows keep all of theirs."""
        columns = np.flatnonzero((moments.means[0] != 0) | (moments.squares[0] != 0))
        is_worth_it = source.is_sparse and 0 < len(columns) < MOST_USED * source.shape[1]
        return cls(columns) if is_worth_it else cls()

    def narrowed(self, measure: Callable[[Block], Sum]) -> Callable[[Block], Sum]:
        """Return the `measure` of a block's used columns."""
        if isinstance(self.columns, slice):
            return measure
        return functools.partial(_on_columns, self.columns, measure)


def _on_columns(columns: Array, measure: Callable[[Block], Sum], block: Block) -> Sum:
    return measure(block._replace(X=block.X[:, columns]))


def diagonal_share(squares: Array, n_rows: float) -> float:
    """Return the a for which I + a diag(`squares`) best stands in for I + XᵀX, as an inverse.

    With many rows it is 1. Few rows leave most directions to the I alone, and the whole diagonal
    would spread that one eigenvalue out. For independent columns, a is the share of the rows that
    the degrees of freedom leave: a = 1 - Σ a s / (1 + a s) / n.
    """

    def surplus(log_share: float) -> float:
        scaled = np.exp(log_share) * squares
        return float(1 - np.exp(log_share) - (scaled / (1 + scaled)).sum() / n_rows)

    least = -1 - np.log1p(squares.sum() / n_rows)
    return float(np.exp(brentq(surplus, least, 0, xtol=0.05)))
