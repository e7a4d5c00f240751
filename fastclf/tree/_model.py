"""What a tree and a forest share: the parameters of growth, and the rows that it is given."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._base import constraints, labels, multilabel
from .._base.blocks import open_table
from .._base.classifier import Classifier
from .._base.inputs import require_finite
from .._base.source import Block
from .._base.state import on_snapshot
from .._base.weights import check_weights, class_weights, require_some_weight
from .._core.jit import Array
from ._kernels.state import TreeParams
from ._tags import set_weights

_FRACTION = constraints.Constraint(
    lambda value: (
        constraints.FRACTION.accepts(value) and value > 0 and not isinstance(value, Integral)
    ),
    "a float above 0 and up to 1",
)
_UNLIMITED = 2**62

CONSTRAINTS = {
    "criterion": constraints.one_of("gini", "entropy", "log_loss"),
    "max_depth": constraints.integer(1) | constraints.NONE,
    "min_samples_split": constraints.integer(2) | _FRACTION,
    "min_samples_leaf": constraints.integer(1) | _FRACTION,
    "min_weight_fraction_leaf": constraints.number(
        lambda value: 0 <= value <= 0.5, "from 0 to 0.5"
    ),
    "max_features": constraints.integer(1)
    | _FRACTION
    | constraints.one_of("sqrt", "log2")
    | constraints.NONE,
    "max_leaf_nodes": constraints.integer(2) | constraints.NONE,
    "min_impurity_decrease": constraints.NON_NEGATIVE,
    "ccp_alpha": constraints.NON_NEGATIVE,
    "count_constant_features": constraints.BOOLEAN,
    "monotonic_cst": constraints.UNSUPPORTED,
}


class TreeModel(Classifier):
    """A model of one tree or of many."""

    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    count_constant_features: bool
    class_weight: Any
    n_jobs: int | None
    classes_: Any  # an array, or for tags a list with one for each
    _least_classes = 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _is_multilabel(self) -> bool:
        return isinstance(self.classes_, list)

    @property
    def _is_random(self) -> bool:
        """Whether thresholds are drawn."""
        raise NotImplementedError

    @property
    def _most_leaves(self) -> int | None:
        return self.max_leaf_nodes and int(self.max_leaf_nodes)

    def _open_rows(self, X: Any, y: Any, sample_weight: Any, *, is_warm: bool = False) -> Block:
        """Check the arguments of `fit`, and record their columns and classes."""
        X = open_table(self, X, reset=not is_warm, finite=False)
        require_finite(X, self.n_jobs, allow_nan=True)
        classes: Any
        if multilabel.has_tags(y):
            classes, sets, codes = multilabel.encode_sets(y, X.shape[0])
        else:
            classes, codes = labels.encode_labels(y, X.shape[0], self._least_classes, self.n_jobs)
            sets = None
        if is_warm:
            labels.require_same_classes(self.classes_, classes)
        self.classes_, n_classes = classes, len(classes if sets is None else sets)
        weights = check_weights(sample_weight, len(codes))
        return Block(X, codes, weights, n_classes, self.n_jobs, label_sets=sets)

    def _count_classes(self) -> None:
        """Set the attributes that follow from `classes_`."""
        self.n_classes_: Any = len(self.classes_)
        self.n_outputs_ = 1
        if self._is_multilabel:
            self.n_classes_, self.n_outputs_ = np.array([*map(len, self.classes_)]), self.n_classes_

    @property
    def _common_class_weight(self) -> Any:
        """The `class_weight` that holds for all trees alike."""
        return self.class_weight

    def _class_factors(self, codes: Array, weights: Array, sets: Array | None = None) -> Array:
        if sets is None:
            return class_weights(self._common_class_weight, self.classes_, codes, weights)
        return set_weights(self._common_class_weight, self.classes_, sets, codes, weights)

    def _with_class_weights(self, block: Block) -> Block:
        factors = self._class_factors(block.codes, block.weights, block.label_sets)
        require_some_weight(weights := block.weights * factors[block.codes])
        return block._replace(weights=weights)

    def _probabilities(self, shares: Array) -> Any:
        """Shape the leaves' shares (rows, classes or tags) as `predict_proba` does."""
        if self._is_multilabel:
            return multilabel.tag_probabilities(shares, self.classes_)
        return shares

    @on_snapshot
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN is a missing value.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one for each tag
            The logarithms, which are -inf for a class that all of a row's leaves lack.
        """
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [*map(np.log, shares)] if self._is_multilabel else np.log(shares)

    def _resolve_max_features(self, n_columns: int) -> int:
        """Turn `max_features` into a number of columns."""
        given: Any = self.max_features
        if isinstance(given, Integral):
            return int(given)
        named = {None: n_columns, "sqrt": math.isqrt(n_columns), "log2": math.log2(n_columns)}
        return max(1, int(named[given] if given in named else given * n_columns))

    def _tree_params(self, n_columns: int, n_weighted: int, total: float) -> TreeParams:
        """Translate the parameters for the kernels, with shares as rows and weights."""

        def n_rows(limit: float) -> int:
            count = limit if isinstance(limit, Integral) else math.ceil(limit * n_weighted)
            return min(int(count), n_weighted + 1)

        min_leaf = n_rows(self.min_samples_leaf)
        max_features = min(self._resolve_max_features(n_columns), n_columns)
        return TreeParams(
            is_entropy=self.criterion != "gini",
            is_random=self._is_random,
            max_depth=min(int(self.max_depth or _UNLIMITED), _UNLIMITED),
            min_samples_split=max(n_rows(self.min_samples_split), 2 * min_leaf),
            min_samples_leaf=min_leaf,
            min_weight_leaf=float(self.min_weight_fraction_leaf) * total,
            min_gain=float(self.min_impurity_decrease) * total,
            max_features=max_features,
            least_varying=1 if self.count_constant_features else max_features,
        )


def unit_of(weights: Array) -> float:
    """Return a unit that keeps the weights' squares in range, and that rounds nothing."""
    return float(2.0 ** (math.frexp(np.max(weights))[1] - 1))


def weighted_rows(block: Block) -> Block:
    """Drop the rows that have no weight in that unit. If there are none, return `block` itself."""
    weights = block.weights / unit_of(block.weights)
    return block if weights.all() else block.take(np.flatnonzero(weights))


def root_seed(random: np.random.RandomState) -> int:
    """Draw the seed of a tree's root."""
    return int(random.randint(2**31 - 1))
