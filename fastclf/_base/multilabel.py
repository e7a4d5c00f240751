"""Several labels a row: a matrix of 0 and 1, with a column for each tag."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._core.jit import Array
from . import constraints, label_checks
from .memory import require_memory
from .weights import class_weights

CLASS_WEIGHT = constraints.CLASS_WEIGHT | constraints.Constraint(
    lambda value: isinstance(value, list) and all(isinstance(own, Mapping) for own in value),
    "a list with a dict for each tag",
)


class LabelSets(NamedTuple):
    """The distinct rows of such a matrix. A model may then treat each as one class."""

    classes: list[Array]  # the values that each column has, which may be only one
    sets: Array  # (sets, tags) of booleans: the position among those
    codes: Array  # (rows,): each one's set


def has_tags(y: Any) -> bool:
    """Tell whether `y` has several columns."""
    if label_checks.is_list(y):
        return len(y) > 0 and np.asarray(y[0], dtype=object).size > 1
    shape = getattr(y, "shape", None) or np.asarray(y, dtype=object).shape
    return len(shape) == 2 and shape[1] > 1


def check_tags(y: Any, n_rows: int) -> tuple[Array, Any]:
    """Return the matrix as booleans, and the type that it had."""
    label_checks.refuse_masked(y, "y")
    label_checks.refuse_dask(y, "y")
    if (
        label_checks.is_list(y)
        and len({len(row) if isinstance(row, Sized) else 1 for row in y}) > 1
    ):
        raise ValueError(f"The rows of y differ in length. {label_checks.FOR_NAMES}")
    matrix = check_array(y, accept_sparse="csr", dtype=None, input_name="y")
    label_checks.require_same_rows(n_rows, matrix.shape[0])
    require_memory(3.0 * n_rows * matrix.shape[1], "The tags", "Drop the rarest.")
    indicators = matrix == 1
    if indicators.sum() != (matrix != 0).sum():
        raise ValueError(
            "Unknown label type: a y of several columns must hold only 0 and 1, a column for each "
            "tag. For several multiclass outputs, use sklearn.multioutput.MultiOutputClassifier. "
            + label_checks.FOR_NAMES
        )
    indicators = indicators.toarray() if sparse.issparse(indicators) else indicators
    return np.ascontiguousarray(indicators), int if matrix.dtype == object else matrix.dtype


def encode_sets(y: Any, n_rows: int) -> LabelSets:
    """Check the matrix, and find its distinct rows."""
    indicators, dtype = check_tags(y, n_rows)
    keys = np.packbits(indicators, axis=1)
    _, firsts, codes = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
    sets = indicators[firsts]
    ends = np.array([sets.all(axis=0), sets.any(axis=0)])
    return LabelSets([np.unique(own).astype(dtype) for own in ends.T], sets & ~ends[0], codes)


def tag_weights(class_weight: Any, classes: Sequence[Array], codes: Array, weights: Array) -> Array:
    """Return the factors (tags, 2) on each tag's classes, whose `codes` are (rows, tags)."""
    given = class_weight if isinstance(class_weight, list) else [class_weight] * len(classes)
    if isinstance(class_weight, Mapping) or len(given) != len(classes):
        raise ValueError(
            f"For {len(classes)} tags, class_weight must be 'balanced', or a list with a dict "
            "such as {0: 1, 1: 5} for each tag."
        )
    factors = np.ones((len(classes), 2))
    for tag, own in enumerate(classes if class_weight is not None else ()):
        factors[tag, : len(own)] = class_weights(given[tag], own, codes[:, tag], weights)
    return factors


def tag_probabilities(shares: Array, classes: Sequence[Array]) -> list[Array]:
    """Turn the shares (rows, tags) of each tag's second class into an array for each tag."""
    columns = zip(shares.clip(0, 1).T, classes, strict=True)
    return [np.column_stack([1 - share, share][: len(own)]) for share, own in columns]


def predicted_tags(shares: Array, classes: Sequence[Array]) -> Array:
    """Turn those shares into a matrix like `y`. A tie is the first class."""
    ends = np.array([(own[0], own[-1]) for own in classes])
    return np.where(shares > 0.5, ends[:, 1], ends[:, 0])
