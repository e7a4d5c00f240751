"""The candidates of a search on one fold: one index, and one search for the largest k.

Neighbours are ordered by distance and then by row, so the nearest k are the first k of any more.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base.sharing import Fitted, Fold, Known, Sharing

_NEIGHBOR_BYTES = 16  # its distance and its row


def _fit_fold(candidates: list[Any], fold: Fold) -> Iterator[Fitted]:
    fitted = clone(candidates[0]).fit(fold.X, fold.y, fold.sample_weight)
    ks = _shared_ks(candidates, fitted._index.n_candidates, fold)
    known = Known(list(fitted._search(fold.X_test, max(ks)))) if ks else None
    for number, candidate in enumerate(candidates):
        model = copy.copy(fitted)
        vars(model).update(vars(candidate))
        yield Fitted(number, model, known if candidate.n_neighbors in ks else None)


def _shared_ks(candidates: list[Any], n_rows: int, fold: Fold) -> set[int]:
    """Return the values of k that one search serves. Any other searches, or fails, as if alone."""
    if fold.X_test is None:
        return set()
    most = min(n_rows, fold.spare_bytes / (_NEIGHBOR_BYTES * np.shape(fold.X_test)[0]))
    return {k for own in candidates if (k := own.n_neighbors) is not None and k <= most}


# No part of a group is faster than the whole, so the first parameter is one that seldom varies.
SHARING = Sharing(
    ("algorithm", "leaf_size", "n_neighbors", "weights"),
    "one search for the largest number of neighbours",
    _fit_fold,
)
