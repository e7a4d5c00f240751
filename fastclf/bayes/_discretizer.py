"""From a column's values to codes 0, 1, ...: by its categories, or else by quantile bins."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base import constraints
from .._base.generative import VECTOR
from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.source import Block, RowSource
from .._core.jit import Array, read_only
from ._columns import Column, by_position, read_column, read_columns
from ._kernels.bins import cut_quantiles, find_bins, find_codes

# Whole numbers with more distinct values than this are measurements.
_MOST_INTEGER_CATEGORIES = 64
_MOST_UNSEEN = 0.1  # the share of new rows that may have a whole number that training never met
# With so many rows, few enough whole numbers always repeat enough to be codes.
_ENOUGH_ROWS = _MOST_INTEGER_CATEGORIES / _MOST_UNSEEN
_MOST_CELLS = 4096
_TRANSPOSED, _LEAST_ROWS = 2**16, 64  # the values of an array that are coded at once
_LONG = 1000  # values, for which the compiled search pays in a single column
_CATEGORIES = constraints.one_of("auto") | VECTOR


class Histogram(NamedTuple):
    """A mergeable sketch of a column: its rising values, as weighted cells from `lows` to `highs`.

    Where measurements are too many, those whose float64 bits differ only in the last
    `n_dropped_bits` share a cell. That gives the same cells however the rows were cut into blocks.
    """

    name: Any
    lows: Array
    highs: Array
    weights: Array
    n_rows: Array  # of those that have weight
    is_categorical: bool
    n_dropped_bits: int = 0

    @classmethod
    def of(cls, column: Column, weights: Array, is_categorical: bool) -> "Histogram":
        """Sum the rows' `weights` by their value in the column."""
        name, values, indices, is_declared = column
        is_unweighted = (weights == 1).all()
        if indices is None and is_unweighted:
            values, n_rows = np.unique(values, return_counts=True)
            sums = n_rows
        else:
            if indices is None:
                values, indices = np.unique(values, return_inverse=True)
            n_rows = sums = np.bincount(indices + 1, weights, len(values) + 1)[1:]
            if not is_unweighted:
                n_rows = np.bincount(indices + 1, weights > 0, len(values) + 1)[1:]
        is_kept = ((sums > 0) | is_declared) & (values == values)
        is_categorical = is_categorical or is_declared or values.dtype == object
        values, sums = values[is_kept], sums[is_kept]
        cells = values, values, sums, sums if is_unweighted else n_rows[is_kept]
        return cls(name, *cells, is_categorical)._compressed()

    def holds_categories(self) -> bool:
        """Tell categories from measurements.

        A few rows of whole-number measurements have few distinct values too. But those seldom
        repeat: the share of rows whose value occurs once is about that of new rows whose value
        is unseen (Good, 1953). Codes that count up from near 0, or without a gap, needn't repeat.
        This counts rows, since a row's weight doesn't make its value likelier to come again.
        """
        if self.is_categorical or not len(self.lows):
            return True
        if not could_be_codes(self.lows):
            return False
        low, high = int(self.lows[0]), int(self.highs[-1])
        if high - low < len(self.lows) or (abs(low) < 10 and high <= _MOST_INTEGER_CATEGORIES):
            return True
        n_single, n_rows = np.count_nonzero(self.n_rows == 1), self.n_rows.sum()
        return bool(n_single < min(3, n_rows) or n_single <= _MOST_UNSEEN * n_rows)

    def merged(self, other: "Histogram") -> "Histogram":
        """Return the histogram of the rows of both."""
        if not (len(self.lows) and len(other.lows)):
            return self if len(self.lows) else other
        if (self.lows.dtype == object) != (other.lows.dtype == object):
            raise TypeError(f"Column {self.name!r} must be all text or all numbers.")
        lows = np.concatenate([self.lows, other.lows])
        order = lows.argsort(kind="stable")
        return Histogram(
            self.name,
            lows[order],
            np.concatenate([self.highs, other.highs])[order],
            np.concatenate([self.weights, other.weights])[order],
            np.concatenate([self.n_rows, other.n_rows])[order],
            self.is_categorical or other.is_categorical,
            max(self.n_dropped_bits, other.n_dropped_bits),
        )._compressed()

    def _compressed(self) -> "Histogram":
        """Join equal cells, after dropping as many bits as it takes to fit `_MOST_CELLS`."""
        is_new, n_bits = self.lows[1:] != self.lows[:-1], self.n_dropped_bits
        if not self.is_categorical and (n_bits or is_new.sum() >= _MOST_CELLS):
            bits = self.lows.astype(float).view(np.uint64)
            changes = bits[1:] ^ bits[:-1]
            if len(changes) >= _MOST_CELLS:
                n_bits = max(
                    n_bits, int(np.partition(changes, -_MOST_CELLS)[-_MOST_CELLS]).bit_length()
                )
            is_new = changes >> np.uint64(n_bits) != 0
        if is_new.all():
            return self._replace(n_dropped_bits=n_bits)
        starts = np.flatnonzero(np.append(True, is_new)[: len(self.lows)])
        highs = np.maximum.reduceat(self.highs, starts)
        weights = n_rows = np.add.reduceat(self.weights, starts)
        if self.n_rows is not self.weights:
            n_rows = np.add.reduceat(self.n_rows, starts)
        cells = self.lows[starts], highs, weights, n_rows
        return Histogram(self.name, *cells, self.is_categorical, n_bits)


class Discretizer(NamedTuple):
    """One column's sorted categories, or its bin edges. A value on an edge is in the lower bin."""

    categories: Array | None = None
    edges: Array | None = None

    @classmethod
    def of(cls, histogram: Histogram, n_bins: int) -> "Discretizer":
        """Take the values as categories, or cut them into up to `n_bins` bins of equal weight."""
        if histogram.holds_categories():
            return cls(categories=histogram.lows)
        lows, highs = histogram.lows.astype(float), histogram.highs.astype(float)
        return cls(edges=quantile_edges(lows, highs, histogram.weights.cumsum(dtype=float), n_bins))

    def extended(self, weights: Array, batch: Histogram, n_bins: int) -> "Discretizer":
        """Add a `batch` to categories that have had these `weights`. They may turn into bins."""
        known, codes = self.keys, self.encode(Column(batch.name, batch.lows, None, False))
        if (codes >= 0).all():
            return self
        if not len(known):
            return Discretizer.of(batch, n_bins)
        is_known, values = codes >= 0, batch.lows.astype(np.result_type(known, batch.lows))
        values[is_known] = known[codes[is_known]]  # in the precision that they first had
        # Numbers that wouldn't pass for categories were declared as such. The others have repeated.
        n_rows = np.full(len(known), _ENOUGH_ROWS / len(known))
        past = Histogram(batch.name, known, known, weights, n_rows, not could_be_codes(known))
        batch = batch._replace(lows=values)
        return Discretizer.of(past.merged(batch), n_bins)

    @property
    def n_levels(self) -> int:
        """The number of codes."""
        return len(self.keys) + 1 if self.categories is None else len(self.categories) or 1

    def recode(self, new: "Discretizer") -> Array:
        """Return each code's code under `new`, which is this or its extension."""
        if new is self or not len(self.keys):
            return np.arange(self.n_levels)
        return new.encode(Column(None, self.keys, None, False))

    def encode(self, column: Column) -> Array:
        """Return each row's code, or -1 where it is missing or no known category."""
        keys, values = self.keys, column.values
        codes = np.empty(len(values) + 1, np.int32)
        codes.fill(-1)
        if (values.dtype == object) != (keys.dtype == object):
            if (values == values).any() and (len(keys) or self.categories is None):
                has, had = ("text", "numbers") if values.dtype == object else ("numbers", "text")
                raise ValueError(f"Column {column.name!r} holds {has}, but the model has {had}.")
        elif self.categories is None:
            find_bins(read_only(np.ascontiguousarray(values, float)), read_only(keys), codes)
        elif len(keys):
            if keys.dtype.kind == values.dtype.kind == "f":
                # So that 0.1 is one category in either precision.
                narrower = min(keys.dtype, values.dtype, key=lambda dtype: dtype.itemsize)
                keys, values = keys.astype(narrower), values.astype(narrower)
            found = np.searchsorted(keys, values)
            codes[:-1] = np.where(keys.take(found, mode="clip") == values, found, -1)
        return codes[:-1] if column.indices is None else codes[column.indices]

    @property
    def keys(self) -> Any:
        """The categories or the edges: either way, a number's code counts those below it."""
        return self.edges if self.categories is None else self.categories


def fit_discretizers(
    source: RowSource,
    names: list[Any],
    n_bins: int,
    categories: Mapping[Any, Any] | None,
    bin_edges: Mapping[Any, Any] | None,
) -> tuple[list[Discretizer], dict[int, bool]]:
    """Return each column's discretizer: as the user's two dicts give it, or else from the rows.

    Also return the columns whose bins later rows may change, and whether each may be codes.
    """
    categorical, given = by_position(categories, names, "categories"), {}
    for at, values in categorical.items():
        if isinstance(values, str):
            constraints.require(values, _CATEGORIES, "categories", "BayesNetClassifier")
        else:
            given[at] = Discretizer(categories=read_column(names[at], list(values)).values)
    for at, values in by_position(bin_edges, names, "bin_edges").items():
        edges = np.array(values, np.float64)
        if at in categorical or edges.ndim != 1 or not (np.diff(edges, prepend=-np.inf) > 0).all():
            raise ValueError(f"Column {names[at]!r} needs rising edges, and no categories.")
        given[at] = Discretizer(edges=edges)
    histograms = source.reduce(functools.partial(_histograms, names, set(categorical)))
    discretizers, unsettled = [], {}
    for at, histogram in enumerate(histograms):
        discretizers.append(given.get(at) or Discretizer.of(histogram, n_bins))
        if len(histogram.lows) and not (at in given or histogram.is_categorical):
            has_few_rows = bool(histogram.n_rows.sum() < _ENOUGH_ROWS)
            if has_few_rows or discretizers[at].edges is not None:
                unsettled[at] = has_few_rows
    return discretizers, unsettled


def extend_discretizers(
    source: RowSource,
    names: list[Any],
    n_bins: int,
    categories: Mapping[Any, Any] | None,
    discretizers: list[Discretizer],
    level_weights: dict[int, Array],
) -> list[Discretizer]:
    """Return the discretizers with a later batch's new categories, unless the user listed all.

    Only the columns in `level_weights` are extended.
    """
    named, extended = by_position(categories, names, "categories"), list(discretizers)
    histograms = source.reduce(functools.partial(_histograms, names, set(named)))
    for at, weights in level_weights.items():
        if isinstance(named.get(at, "auto"), str):
            extended[at] = discretizers[at].extended(weights, histograms[at], n_bins)
    return extended


def discretize(X: Any, names: list[Any], discretizers: list[Discretizer]) -> Array:
    """Return the codes of a table, as int32 (columns, rows)."""
    require_memory(6 * X.shape[0] * X.shape[1], "The codes of X", "Pass it in batches.")
    codes = np.empty(X.shape[::-1], np.int32)
    if not _code_array(X, discretizers, codes):
        for at, column in enumerate(read_columns(X, names)):
            own, is_long = slice(at, at + 1), column.indices is None and len(column.values) > _LONG
            if not (is_long and _code_array(column.values[:, None], discretizers[own], codes[own])):
                codes[at] = discretizers[at].encode(column)
    return codes


def _code_array(X: Any, discretizers: list[Discretizer], out: Array) -> bool:
    """Code all columns at once, if `X` is finite or missing numbers that float64 tells apart."""
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "biuf" or X.dtype.itemsize > 8:
        return False
    for dtype in {own.categories.dtype for own in discretizers if own.categories is not None}:
        if dtype.kind not in "biuf" or (dtype.kind == X.dtype.kind == "f" and dtype != X.dtype):
            return False
    by_column = [own.keys for own in discretizers]
    keys, stops = np.concatenate(by_column, dtype=float), np.cumsum(list(map(len, by_column)))
    if np.count_nonzero(abs(keys) >= 2**53):
        return False
    are_bins = np.array([own.categories is None for own in discretizers])
    for span in slices(len(X), most=_TRANSPOSED / X.shape[1], least=_LEAST_ROWS):
        columns = read_only(np.ascontiguousarray(X[span].T, float))
        if np.count_nonzero(np.isinf(columns)):
            return False
        codes = np.empty(columns.shape, np.int32)
        find_codes(columns, keys, stops, are_bins, codes)
        out[:, span] = codes
    return True


def quantile_edges(lows: Array, highs: Array, ends: Array, n_bins: int) -> Array:
    """Return the edges that cut rising cells into up to `n_bins` bins of equal weight.

    `ends` are the cells' cumulative weights. All three arrays are float64.
    """
    edges = np.empty(min(n_bins, len(lows)))
    return edges[: cut_quantiles(lows, highs, ends, n_bins, edges)]


def could_be_codes(values: Array) -> bool:
    """Return whether distinct `values` are few, and whole numbers."""
    is_few = values.dtype != object and len(values) <= _MOST_INTEGER_CATEGORIES
    return is_few and bool((values % 1 == 0).all())


def _histograms(names: list[Any], categorical: set[int], block: Block) -> list[Histogram]:
    columns = enumerate(read_columns(block.X, names))
    return [Histogram.of(column, block.weights, at in categorical) for at, column in columns]
