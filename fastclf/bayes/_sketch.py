"""A bounded summary of a numeric column by class, which lets a stream's bins follow its values.

It gives the quantiles of all rows so far, and how each class's weight in an old bin divides among
the new ones.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._base.source import Block
from .._core.jit import Array, read_only
from ._columns import Column, read_columns
from ._discretizer import Discretizer, Histogram, could_be_codes, quantile_edges
from ._kernels.bins import add_by_group, find_shares, keep_near_edges, thin

_LEAST_VALUES, _VALUES_PER_BIN = 128, 16  # that thinning leaves, once there are twice as many
_SAMPLE_ROWS, _LEAST_CLASS_ROWS = 4096, 256


class Sketch(NamedTuple):
    """A column's rising values, of which each may stand for its neighbours too."""

    values: Array
    weights: Array  # (values, classes)
    n_rows: Array | None  # of each value, while they are exact and may yet prove to be codes
    size: int  # the number of values to thin to

    @classmethod
    def empty(cls, n_classes: int, n_bins: int, may_be_codes: bool) -> "Sketch":
        size = max(_LEAST_VALUES, _VALUES_PER_BIN * n_bins)
        return cls(
            np.zeros(0), np.zeros((0, n_classes)), np.zeros(0) if may_be_codes else None, size
        )

    def of_rows(self, column: Column, rows: Array, codes: Array, weights: Array) -> "Sketch":
        """Return a sketch like this one, of those `rows` alone, with their classes and weights."""
        if column.values.dtype == object:  # which counting refuses, unless all are missing
            return self._replace(values=self.values[:0], weights=self.weights[:0])
        places = rows if column.indices is None else column.indices[rows]
        values = column.values[places] if len(column.values) else np.zeros(len(rows))
        is_known = values == values if column.indices is None else places >= 0
        if np.count_nonzero(is_known) < len(rows):
            values, codes, weights = values[is_known], codes[is_known], weights[is_known]
        values, groups = self._thinned(values, weights)
        n_classes = self.weights.shape[1]
        sums = np.bincount(groups * n_classes + codes, weights, len(values) * n_classes)
        may_be_codes = self.n_rows is not None and could_be_codes(values)
        n_rows = np.bincount(groups).astype(float) if may_be_codes else None
        return Sketch(values, np.asarray(sums, float).reshape(-1, n_classes), n_rows, self.size)

    def merged(self, other: "Sketch") -> "Sketch":
        """Return the sketch of the rows of both."""
        if not (len(self.values) and len(other.values)):
            return self if len(self.values) else other
        weights, n_rows = np.concatenate([self.weights, other.weights]), None
        values = np.concatenate([self.values, other.values])
        values, groups = self._thinned(values, np.einsum("vc->v", weights), "stable")
        if other.n_rows is not None and self.n_rows is not None and could_be_codes(values):
            n_rows = np.bincount(groups, np.concatenate([self.n_rows, other.n_rows]))
        sums = np.zeros((len(values), weights.shape[1]))
        add_by_group(weights, groups, sums)
        return Sketch(values, sums, n_rows, self.size)

    def discretizer(self, old: Discretizer, n_bins: int, slack: float) -> Discretizer:
        """Return the discretizer for these values, or `old` if it is the same.

        An old edge serves for a new one if less than `slack` times a bin's weight lies between.
        """
        if not len(self.values):
            return old
        if self._holds_codes():
            is_same = old.edges is None and len(self.values) == old.n_levels
            return old if is_same else Discretizer(categories=self.values)
        values, ends = self.values.astype(float), np.einsum("vc->v", self.weights).cumsum()
        edges = quantile_edges(values, values, ends, n_bins)
        if old.edges is None:
            return Discretizer(edges=edges)
        if slack and len(values) > n_bins:
            kept, most = edges.copy(), slack * ends[-1] / n_bins
            if keep_near_edges(values, ends, read_only(old.edges), most, kept):
                edges = kept
        return old if edges.tolist() == old.edges.tolist() else Discretizer(edges=edges)

    def shares(self, old: Discretizer, new: Discretizer) -> Array:
        """Return how each class's weight in an old level divides, as (old, new, classes)."""
        values, olds, news = (own.astype(float) for own in (self.values, old.keys, new.keys))
        shares = np.zeros((old.n_levels, new.n_levels, self.weights.shape[1] + 1))
        find_shares(values, read_only(np.ascontiguousarray(self.weights)), olds, news, shares)
        return shares[..., :-1]

    def _holds_codes(self) -> bool:
        if self.n_rows is None:
            return False
        cells = self.values, self.values, self.weights.sum(axis=1), self.n_rows
        return Histogram(None, *cells, False).holds_categories()

    def _thinned(self, values: Array, weights: Array, sorting: Any = None) -> tuple[Array, Array]:
        """Group values of these `weights` by quantile. Return the medians, and each one's group.

        A median is a real value, so one that many rows share stays exactly where it is.
        """
        order, count = values.argsort(kind=sorting), len(values)
        rising, out = values[order], np.empty((3, count), np.intp)
        n_groups = thin(order, rising[1:] != rising[:-1], weights, self.size, np.empty(count), out)
        return values[out[1, :n_groups]], out[0]


def sketch_columns(names: list[Any], like: dict[int, Sketch], block: Block) -> list[Sketch]:
    """Sketch a block's rows in the columns that `like` has a sketch for."""
    if not like:
        return []
    sample = functools.cache(functools.partial(_sample_rows, block))
    X, columns = block.X, read_columns(block.X, names, like)
    if isinstance(X, np.ndarray) and X.dtype.kind == "f":  # of which only the sample need be read
        columns = (Column(names[at], X[:, at], None, False) for at in like)
    return [
        own.of_rows(column, *sample(own.n_rows is not None))
        for own, column in zip(like.values(), columns, strict=True)
    ]


def _sample_rows(block: Block, takes_all: bool) -> tuple[Array, Array, Array]:
    """Draw enough rows of each class for its quantiles.

    Return them, their classes, and weights that make up for the other rows.
    """
    rows = np.flatnonzero(block.weights)
    codes, weights = block.codes[rows], block.weights[rows]
    sizes = np.bincount(codes, minlength=block.n_classes)
    wanted = max(_SAMPLE_ROWS / (np.count_nonzero(sizes) or 1), _LEAST_CLASS_ROWS)
    if takes_all or sizes.max() <= wanted:
        return rows, codes, weights
    chances = (wanted / np.maximum(sizes, wanted))[codes]
    drawn = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chances)
    return rows[drawn], codes[drawn], weights[drawn] / chances[drawn]
