"""scikit-learn's one-hot and ordinal encoders, fitted from all chunks.

The chunks count their categories. The encoder's own `fit` then sees a small table with the same
categories, and so sets all its attributes. Where it groups infrequent ones, that table repeats each
just enough to fall on its side of a stand-in threshold.
"""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from .._core.jit import Array
from ._step_input import with_columns_of


class Categories(NamedTuple):
    """One column's distinct values, in the encoders' order, and the rows that have each."""

    values: Array
    counts: Array

    def merged(self, other: "Categories") -> "Categories":
        """Return those of both parts' rows."""
        encoder, values = OneHotEncoder(dtype=np.int64), np.concatenate([self[0], other[0]])
        indicators = encoder.set_output(transform="default").fit_transform(values[:, None])
        return Categories(encoder.categories_[0], np.append(self[1], other[1]) @ indicators)


def count_categories(step: Any, X: Any, weights: Array | None) -> list[Categories]:
    """Measure a chunk. The counts are ones, unless the encoder needs them."""
    encoder = OneHotEncoder(dtype=np.int64).set_output(transform="default").fit(X)
    ends = np.cumsum(list(map(len, encoder.categories_)))
    if _groups_infrequent(step):
        counts = np.bincount(encoder.transform(X).indices, minlength=ends[-1])
    else:
        counts = np.ones(ends[-1], np.int64)
    return list(map(Categories, encoder.categories_, np.split(counts, ends[:-1])))


def fit_encoder(step: Any, rows: Any, columns: list[Categories]) -> None:
    """Fit a `OneHotEncoder` or an `OrdinalEncoder`."""
    n_rows = max(len(own.values) for own in columns)
    table = with_columns_of(rows, [np.resize(own.values, n_rows) for own in columns])
    if not _groups_infrequent(step):
        step.fit(table)
        return
    given = {name: getattr(step, name) for name in ("min_frequency", "max_categories")}
    # This checks those two, and tells which categories there are if the user lists them.
    plain = OneHotEncoder(categories=step.categories, handle_unknown="ignore", **given)
    known = plain.fit(table).categories_
    roles = [_roles(step, *own) for own in zip(known, columns, strict=True)]
    threshold = 2
    while True:
        # A column of only infrequent values can't fill a long table under a low threshold. The
        # search ends, since it has more categories than any other column has frequent ones.
        n_rows = max(own.least_rows(threshold) for own in roles)
        if all(n_rows <= own.most_rows(threshold) for own in roles):
            break
        threshold *= 2
    step.set_params(min_frequency=threshold, max_categories=None)
    step.fit(with_columns_of(rows, [own.column(threshold, n_rows) for own in roles]))
    step.set_params(**given)


class _Roles(NamedTuple):
    """A column's values, by how often the stand-in table must hold them."""

    frequent: Array
    infrequent: Array
    uncounted: Array  # whose number of rows the encoder ignores

    def least_rows(self, threshold: int) -> int:
        return threshold * len(self.frequent) + len(self.infrequent) + len(self.uncounted)

    def most_rows(self, threshold: int) -> float:
        has_filling = len(self.frequent) or len(self.uncounted)
        return np.inf if has_filling else (threshold - 1) * len(self.infrequent)

    def column(self, threshold: int, n_rows: int) -> Array:
        needed = np.concatenate([self.frequent.repeat(threshold), self.infrequent, self.uncounted])
        filling = next(own for own in (self.frequent, self.uncounted, self.infrequent) if len(own))
        return np.append(needed, np.resize(filling, n_rows - len(needed)))


def _groups_infrequent(step: Any) -> bool:
    return step.min_frequency is not None or step.max_categories is not None


def _roles(step: Any, categories: Array, found: Categories) -> _Roles:
    """Sort a column's `categories`, and the values that are none of them, as the encoder would."""
    last = categories[-1]
    if isinstance(step, OrdinalEncoder) and last != last:  # it never groups NaN
        categories = categories[:-1]
    if not len(categories):
        return _Roles(categories, categories, found.values)
    encoder = OneHotEncoder(categories=[categories], dtype=np.int64, handle_unknown="ignore")
    indicators = encoder.set_output(transform="default").fit_transform(found.values[:, None])
    counts, is_known = found.counts @ indicators, np.diff(indicators.indptr) > 0
    least = step.min_frequency or 0
    is_frequent = counts >= (least if isinstance(least, Integral) else least * found.counts.sum())
    if step.max_categories is not None:  # which counts the group of the infrequent as one
        n_grouped = max(0, len(counts) + 1 - step.max_categories)
        is_frequent[counts.argsort(kind="stable")[:n_grouped]] = False
    return _Roles(categories[is_frequent], categories[~is_frequent], found.values[~is_known])
