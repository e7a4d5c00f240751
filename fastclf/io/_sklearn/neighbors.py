"""The models that keep their training rows, or their centroids."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from ..._base.inputs import as_dense
from ..._core.jit import Array
from . import private
from .bayes import possible_classes
from .conversion import Conversion, refusal

_FEW_QUERIES, _MOST_QUERIES, _SEARCH_WORK = 4, 1000, 2**26


def search(conversion: Conversion) -> None:
    """Convert KNeighborsClassifier or NearestNeighbors, by letting scikit-learn index the rows."""
    ours, theirs = conversion.ours, conversion.theirs
    X, codes = _voters(conversion)
    names = vars(theirs).pop("feature_names_in_", None)
    try:
        theirs.fit(X, np.zeros(len(codes), int))
    except ValueError as error:
        raise refusal(ours, f"scikit-learn doesn't take its metric: {error}") from error
    if names is not None:
        theirs.feature_names_in_ = names
    if hasattr(ours, "classes_"):
        codes = ours._tags.sets[codes].astype(np.intp) if ours._tags else codes
        private.set_neighbor_classes(theirs, copy.deepcopy(ours.classes_), codes)

    if ours.effective_metric_ == "precomputed":
        conversion.rows = abs(conversion.noise())
    else:
        conversion.rows = _queries(conversion, X)


def _queries(conversion: Conversion, X: Any) -> Any:
    """Draw rows between training rows, and some of those, which show whether distances tie."""
    if callable(conversion.ours.metric):  # which is called for each pair
        return conversion.between(X)[:_FEW_QUERIES]
    count = np.clip(_SEARCH_WORK // max(X.size, 1), conversion.n_rows, _MOST_QUERIES)
    stack = sparse.vstack if sparse.issparse(X) else np.vstack
    return stack([conversion.between(X), X[conversion.random.permutation(X.shape[0])[:count]]])


def _voters(conversion: Conversion) -> tuple[Any, Array]:
    """Copy the training rows that have weight, and their class codes."""
    ours = conversion.ours
    X, codes, weights = ours._index.in_memory().training
    rows = np.flatnonzero(weights)
    is_lacking = len(rows) < len(codes)
    tags = getattr(ours, "_tags", None)
    is_weighted = np.ptp(weights[rows]) or (tags and np.ptp(tags.factors, axis=1).any())
    if is_weighted or (is_lacking and ours.effective_metric_ == "precomputed"):
        raise refusal(ours, "scikit-learn's neighbours vote without sample_weight or class_weight.")
    if is_lacking:
        conversion.differs("It lacks the rows of weight 0, so kneighbors numbers the others anew.")
    X = X[rows].astype(np.float32 if X.dtype == np.float32 else float, copy=False)
    if sparse.issparse(X) and callable(ours.metric):  # which expects dense rows
        X = as_dense(X)
    return X if sparse.issparse(X) else np.asarray(X), codes[rows].astype(np.intp)


def centroids(conversion: Conversion) -> None:
    """Convert NearestCentroid."""
    theirs = conversion.theirs
    priors, stds = theirs.class_prior_, theirs.within_class_std_dev_
    if np.allclose(priors, 1 / len(priors)):
        # Plain distances decide, and our scores measure all columns in one unit to agree.
        theirs.within_class_std_dev_ = np.full(len(stds), np.sqrt(np.mean(stds**2)))
    theirs.class_prior_ = priors * possible_classes(conversion)
    theirs.centroids_ = np.ascontiguousarray(theirs.centroids_)
    conversion.rows = conversion.between(theirs.centroids_) + stds * conversion.noise()
