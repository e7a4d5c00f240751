"""Trees and forests. scikit-learn rounds each value to float32, and then compares it.

So the values that round to the same number as a threshold must all go one way, and no others are in
doubt. A threshold in the middle of two training values keeps those on their sides, unless they
round to one number, and then none can: a fit notes those splits. Of a random threshold, only given
rows can show it for certain.
"""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array

from ..._core.jit import Array
from ...tree._tree import Tree
from . import private
from .conversion import Conversion

_LAST_WHOLE = 2**24  # beyond which float32 lacks some whole numbers
_LARGEST = float(np.finfo(np.float32).max)
_CURE = "Subtract an offset from such columns, or fit on float32."


def tree(conversion: Conversion) -> None:
    """Convert DecisionTreeClassifier or ExtraTreeClassifier."""
    (conversion.theirs.tree_,) = _converted(conversion, [conversion.ours])


def forest(conversion: Conversion) -> None:
    """Convert RandomForestClassifier or ExtraTreesClassifier."""
    theirs, estimators = conversion.theirs, conversion.ours.estimators_
    theirs.estimator_ = clone(theirs.estimator)
    template = {name: getattr(theirs, name) for name in theirs.estimator_params}
    theirs.estimators_ = []
    for ours, nodes in zip(estimators, _converted(conversion, estimators), strict=True):
        own = {"random_state": ours.random_state, "criterion": ours.criterion}
        theirs.estimators_.append(estimator := type(theirs.estimator)(**template | own))
        fitted = {name: value for name, value in vars(ours).items() if name.endswith("_")}
        vars(estimator).update(fitted, tree_=nodes)


def _converted(conversion: Conversion, estimators: Any) -> list[Any]:
    """Return scikit-learn's `Tree` of each estimator, and note where float32 falls short."""
    converted, moved, merged, coarse = [], [], set[int](), set[int]()
    if (X := conversion.given) is not None:
        X = check_array(X, accept_sparse="csr", dtype=float, ensure_all_finite="allow-nan")
        rounded = X.astype(np.float32)
    for own in (estimator.tree_ for estimator in estimators):
        thresholds = _for_decimals(own.threshold)
        if X is None:
            merged.update(own.feature[[*own.float64_splits, *_repeats_an_ancestor(own)]].tolist())
            is_large = np.isfinite(thresholds) & (abs(thresholds) > _LAST_WHOLE)
            coarse.update(own.feature[is_large].tolist())
        elif (own.apply(X) != dataclasses.replace(own, threshold=thresholds).apply(rounded)).any():
            thresholds, is_merged = _for_rows(thresholds, own, X)
            merged.update(own.feature[is_merged].tolist())
        moved.append(own.threshold[thresholds != own.threshold])
        converted.append(private.new_tree(own, thresholds))
    rows = _rows_near_splits(conversion, estimators[0].tree_)
    # The number that a moved threshold rounds to has changed sides, as it was meant to.
    conversion.rows = np.where(np.isin(rows, np.hstack(moved).astype(np.float32)), np.nan, rows)
    if merged:
        conversion.given = None
        conversion.differs(
            f"It rounds X to float32, in which no threshold parts some rows that we part in the "
            f"columns {_named(conversion, merged)}. Those reach other leaves. {_CURE}"
        )
    elif coarse:
        conversion.differs(
            f"It rounds X to float32, which lacks whole numbers as large as the thresholds in the "
            f"columns {_named(conversion, coarse)}. Rows next to those may reach other leaves: "
            f"pass X to find out. {_CURE}"
        )
    return converted


def _for_decimals(thresholds: Array) -> Array:
    """Send a short decimal that lies on a threshold our way, as 0.3 between 0.2 and 0.4."""
    sizes = abs(thresholds).clip(1e-15, 1e6)
    scales = 10.0 ** (6 - np.floor(np.log10(sizes)))  # to seven digits
    decimals = np.round(thresholds * scales) / scales
    is_on = (sizes == abs(thresholds)) & np.isclose(decimals, thresholds, 1e-14, 0)
    rounded, is_left = decimals.astype(np.float32), decimals <= thresholds
    moved = np.where(is_left, rounded, np.nextafter(rounded, np.float32(-np.inf)))
    return np.where(is_on & (is_left != (rounded <= thresholds)), moved, thresholds)


def _for_rows(thresholds: Array, tree: Tree, X: Any) -> tuple[Array, Array]:
    """Move each threshold just enough to keep the rounded rows on their sides, or mark it."""
    paths = tree.decision_path(X)
    rows = np.repeat(np.arange(X.shape[0]), np.diff(paths.indptr))
    steps = np.flatnonzero(tree.children_left[paths.indices] >= 0)
    nodes = paths.indices[steps]
    values = X[rows[steps], tree.feature[nodes]]
    values = (np.asarray(values).ravel() if sparse.issparse(X) else values).astype(np.float32)
    is_left = paths.indices[steps + 1] == tree.children_left[nodes]

    highest, lowest = (np.full(tree.node_count, own, np.float32) for own in (-np.inf, np.inf))
    np.fmax.at(highest, nodes[is_left], values[is_left])
    np.fmin.at(lowest, nodes[~is_left], values[~is_left])
    is_merged = highest >= lowest
    below = np.where(np.isinf(lowest), np.inf, np.nextafter(lowest, np.float32(-np.inf)))
    is_kept = is_merged | ((highest <= thresholds) & (thresholds < lowest))
    return np.where(is_kept, thresholds, np.clip(thresholds, highest, below)), is_merged


def _repeats_an_ancestor(tree: Tree) -> Array:
    """Return the splits that float32 can't tell from one above them, and that so part nothing."""
    splits = np.flatnonzero(tree.children_left >= 0)
    parents = np.full(tree.node_count, -1)
    parents[tree.children_left[splits]] = parents[tree.children_right[splits]] = splits
    nodes = splits[np.isfinite(tree.threshold[splits])]
    floors, above, found = _float32_below(tree.threshold), parents[nodes], [nodes[:0]]
    while len(nodes := nodes[above >= 0]):
        above = above[above >= 0]
        same = np.flatnonzero(floors[nodes] == floors[above])
        same = same[tree.feature[nodes[same]] == tree.feature[above[same]]]
        found.append(nodes[same[tree.threshold[nodes[same]] != tree.threshold[above[same]]]])
        above = parents[above]
    return np.concatenate(found)


def _float32_below(values: Array) -> Array:
    """Round down to float32, within its range."""
    rounded = values.clip(-_LARGEST, _LARGEST).astype(np.float32)
    return np.where(rounded > values, np.nextafter(rounded, np.float32(-_LARGEST)), rounded)


def _rows_near_splits(conversion: Conversion, ours: Tree) -> Array:
    """Draw float32 rows whose values lie just beside thresholds, or are missing."""
    rows, random = conversion.noise().astype(np.float32), conversion.random
    splits = np.flatnonzero((ours.children_left >= 0) & (abs(ours.threshold) < _LARGEST / 2))
    for row in rows if len(splits) else ():
        nodes = random.choice(splits, min(len(splits), 4 * len(row)))
        steps = random.choice([-1e-7, 1e-7], len(nodes))
        row[ours.feature[nodes]] = ours.threshold[nodes] * (1 + steps)
    return np.where(random.random(rows.shape) < 0.05, np.nan, rows)


def _named(conversion: Conversion, columns: set[int]) -> list[Any]:
    names = getattr(conversion.ours, "feature_names_in_", range(conversion.ours.n_features_in_))
    return [names[column] for column in sorted(columns)[:10]]
