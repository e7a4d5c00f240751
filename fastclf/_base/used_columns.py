"""Class moments of wide sparse rows, at the cost of the columns that hold any value.

All other columns are alike. So a narrow array has the used columns, and then one for the rest.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._core.jit import Array
from .classwise import ClassMoments
from .inputs import require_finite
from .memory import require_memory
from .source import Block

_WORTH_NARROWING = 2**14  # means, of all classes and columns
MOST_USED = 0.75  # of the columns, for narrowing to pay


class UsedMoments(NamedTuple):
    """Narrow `moments` with their rising `columns`, or with None the moments of all columns."""

    moments: ClassMoments
    columns: Array | None
    n_columns: int

    @classmethod
    def of(cls, block: Block) -> "UsedMoments":
        """Sum a block: narrowly if it is sparse and leaves enough of its columns unused."""
        X, n_columns = block.X, block.X.shape[1]
        n_means = block.n_classes * n_columns
        if sparse.issparse(X) and n_means > max(X.nnz, _WORTH_NARROWING):
            is_used = np.zeros(n_columns, bool)
            is_used[X.indices] = True
            if len(columns := np.flatnonzero(is_used)) < MOST_USED * n_columns:
                require_memory(16 * n_means, "The model", "Use fewer classes or columns.")
                require_finite(X, block.n_jobs)  # while it can name the column
                places = np.empty(n_columns, X.indices.dtype)
                places[columns] = np.arange(len(columns))
                shape = X.shape[0], len(columns) + 1
                narrow = sparse.csr_array((X.data, places[X.indices], X.indptr), shape)
                return cls(ClassMoments.of(block._replace(X=narrow)), columns, n_columns)
        return cls(ClassMoments.of(block), None, n_columns)

    @classmethod
    def kept_by(cls, model: Any, n_columns: int) -> "UsedMoments":
        """Return what `keep_in` left there."""
        return cls(model._moments, getattr(model, "_used_columns", None), n_columns)

    def keep_in(self, model: Any) -> None:
        model._moments = self.moments
        vars(model).pop("_used_columns", None)
        if self.columns is not None:
            model._used_columns = self.columns

    def merged(self, other: "UsedMoments") -> "UsedMoments":
        """Return the moments of the rows of both."""
        columns = None
        if self.columns is not None and other.columns is not None:
            columns = self.joined_with(other.columns)
        return self._replace(
            moments=self.over(columns).merged(other.over(columns)), columns=columns
        )

    def joined_with(self, more: Array) -> Array | None:
        """Return the used columns and `more`, or None once they are too many."""
        is_used = np.zeros(self.n_columns, bool)
        is_used[self.columns] = is_used[more] = True
        columns = np.flatnonzero(is_used)
        return columns if len(columns) < MOST_USED * self.n_columns else None

    def over(self, columns: Array | None) -> ClassMoments:
        """Return the moments as narrow as `columns`, which include the used ones."""
        if self.columns is None:
            return self.moments
        places, count = self.columns, self.n_columns
        if columns is not None:
            places, count = columns.searchsorted(places), len(columns) + 1
        spread = functools.partial(_spread, places=places, count=count, order="C")
        return ClassMoments(self.moments.weights, *map(spread, self.moments[1:]))

    def widen(self, values: Array, order: Any = "C") -> Array:
        """Turn a narrow array into one of all columns. It may be the same array."""
        if self.columns is None:
            return np.asarray(values, order=order)
        return _spread(values, self.columns, self.n_columns, order)

    @property
    def n_left_out(self) -> int:
        """How many more columns the last one of a narrow array stands for."""
        return self.n_columns - self.moments.means.shape[1]


def first_unused(columns: Array) -> int:
    """Return the least column that isn't among the rising `columns`."""
    return int(np.count_nonzero(columns == np.arange(len(columns))))


def _spread(values: Array, places: Array, count: int, order: Any) -> Array:
    out = np.zeros((*values.shape[:-1], count), order=order)
    if values[..., -1].any():
        out[:] = values[..., -1:]
    out[..., places] = values[..., :-1]
    return out
