"""What a forest does: grow its trees, let them vote, and show them."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from .._base import constraints, multilabel
from .._base.inputs import check_table, require_finite
from .._base.memory import require_memory
from .._base.progress import Advance, progress
from .._base.queries import in_blocks
from .._base.scores import argmax_scores
from .._base.sharing import Sharing
from .._base.slicing import slices
from .._base.source import Block
from .._base.sparse_interface import in_sparse_interface
from .._base.state import derived, fitting, on_snapshot, require_fitted
from .._core.jit import Array
from .._core.rows import Matrix
from ._bootstrap import Bootstrap, by_tree, count_of_draws, extended
from ._classifier import DecisionTreeClassifier
from ._ensemble import Recipe, grow_trees
from ._estimators import Estimators, unpacker
from ._extra_tree import ExtraTreeClassifier
from ._kernels.packed import PackedTree
from ._model import CONSTRAINTS, TreeModel, unit_of
from ._out_of_bag import are_right, has_votes, votes
from ._sharing import FOREST_SHARING
from ._tree import decision_paths, packed
from ._trees import Shape, Trees, add_votes, leaves_of

_BY_SAMPLE = "balanced_subsample"
_MOST_VOTES = 2**22  # that `predict` holds at once
_CALLER = 4


class Forest(TreeModel):
    """Trees that are grown apart, and whose leaves' shares are averaged."""

    n_estimators: int
    bootstrap: bool
    oob_score: bool | Callable[..., float]
    max_samples: float | None
    warm_start: bool
    ccp_alpha: float
    random_state: Any
    verbose: int
    _tree_class: ClassVar[type[DecisionTreeClassifier]]
    _trees: Trees
    _bootstraps: list[Bootstrap]

    _constraints: ClassVar[dict[str, constraints.Constraint]] = CONSTRAINTS | {
        "n_estimators": constraints.integer(1),
        "bootstrap": constraints.BOOLEAN,
        "oob_score": constraints.BOOLEAN | constraints.CALLABLE,
        "warm_start": constraints.BOOLEAN,
        "max_samples": constraints.POSITIVE | constraints.NONE,
        "class_weight": multilabel.CLASS_WEIGHT | constraints.one_of(_BY_SAMPLE),
    }

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, or under `warm_start` those that are still lacking.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. NaN is a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_tags)
            Their labels, or a matrix of 0 and 1 with a column for each tag.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, which under `bootstrap` is its chance to be drawn. None means 1.

        Returns
        -------
        self
            The fitted model.
        """
        is_warm = self.warm_start and hasattr(self, "_trees")
        seeds = self._new_seeds(len(self._trees.seeds) if is_warm else 0)
        block = self._with_class_weights(self._open_rows(X, y, sample_weight, is_warm=is_warm))
        with self._bar(len(seeds)) as advance:
            if len(seeds):
                recipe = self._recipe(block, len(seeds))
                grown = grow_trees(block._replace(advance=advance), recipe, seeds)
                self._keep(grown, seeds, recipe.bootstrap, is_warm)
        if self.oob_score:
            self._score_out_of_bag(block, votes(self._trees, self._bootstraps, block))
        return self

    @in_blocks
    def predict(self, X: Any) -> Array:
        """Return the class with the largest mean share over the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN is a missing value.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_tags)
            The labels.
        """
        X = self._check_queries(X)
        if X.shape[0] * len(self.classes_) <= _MOST_VOTES:
            return self._winners(X)
        require_finite(X, self.n_jobs, allow_nan=True)  # while it can name the row
        spans = slices(X.shape[0], most=_MOST_VOTES / len(self.classes_))
        return np.concatenate([self._winners(X[span]) for span in spans])

    @on_snapshot
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the weight in each row's leaves, averaged over the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN is a missing value.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one for each tag
            The shares, in the order of `classes_`.
        """
        return self._probabilities(self._shares(X))

    @in_blocks
    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN is a missing value.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            Positions in the arrays of each estimator's `tree_`.
        """
        X = self._check_queries(X)
        return leaves_of(derived(self, Trees.for_kernels, self._trees), X, self.n_jobs)

    @on_snapshot
    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """Mark the nodes that each row passes, in all trees.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN is a missing value.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            A 1 for each node from a root to a leaf, as CSR.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Each tree's first column, and the end.
        """
        leaves = self.apply(X).T
        paths = [
            decision_paths(own.tree_, at) for own, at in zip(self.estimators_, leaves, strict=True)
        ]
        return in_sparse_interface(sparse.hstack(paths, "csr")), self._trees.starts[:, 0].copy()

    @property
    @on_snapshot
    def feature_importances_(self) -> Array:
        """The trees' mean importances, of shape (n_features,). They sum to 1, or are all 0."""
        require_fitted(self)
        return derived(self, _importances, self._trees).copy()

    @property
    @on_snapshot
    def estimator_(self) -> DecisionTreeClassifier:
        """An unfitted tree, with the forest's parameters of growth."""
        require_fitted(self)
        names = {*CONSTRAINTS, "n_jobs"}
        return self._tree_class(**{name: getattr(self, name) for name in names})

    @property
    def estimators_(self) -> Sequence[DecisionTreeClassifier]:
        """The trees. A list of fitted ones may be assigned, as to join or to cut forests."""
        return self._estimators()

    @estimators_.setter
    def estimators_(self, estimators: Sequence[DecisionTreeClassifier]) -> None:
        require_fitted(self)
        estimators, shape = list(estimators), self._shape
        if {_shape_of(own) for own in estimators} != {shape}:
            raise ValueError(
                f"estimators_ takes one or more of fastclf's trees, fitted to {shape[0]} columns "
                f"and {shape[1]} {'tags' if self._is_multilabel else 'classes'}."
            )
        seeds = np.array(
            [own.random_state if type(own.random_state) is int else 0 for own in estimators]
        )
        by_entropy = np.array([own.criterion != "gini" for own in estimators])
        trees = Trees.of([packed(own.tree_) for own in estimators], seeds, by_entropy, shape)
        unknown = Bootstrap.unknown(len(seeds))
        self.__dict__ = vars(self) | {"_trees": trees, "_bootstraps": [unknown]}

    @property
    @on_snapshot
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, which are drawn again from its seed."""
        require_fitted(self)
        if not all(own.n_rows for own in self._bootstraps):
            raise AttributeError(
                "estimators_samples_ is unknown for trees that were assigned to estimators_, or "
                "that drew by weight from more rows than a worker of their cluster could hold."
            )
        need = sum(4 * own.n_trees * (own.n_draws or own.n_rows) for own in self._bootstraps)
        require_memory(need, "estimators_samples_", "Use fewer trees.")
        samples = zip(by_tree(self._bootstraps), self._trees.seeds, strict=True)
        return [bootstrap.draws(seed) for bootstrap, seed in samples]

    @property
    def _is_random(self) -> bool:
        return issubclass(self._tree_class, ExtraTreeClassifier)

    def __dir__(self) -> list[str]:
        # A notebook's display reads every attribute that is listed, and this one is dear.
        names = {*object.__dir__(self)} - {"estimators_samples_"}
        return [name for name in names if hasattr(self, name)]

    def __len__(self) -> int:
        require_fitted(self)
        return len(self._trees.seeds)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[DecisionTreeClassifier]:
        return iter(self.estimators_)

    @on_snapshot
    def _estimators(self) -> Estimators:
        require_fitted(self)
        template = self.estimator_
        # As in scikit-learn, a forest's trees predict positions in its classes.
        positions = [np.arange(count, dtype=float) for count in np.atleast_1d(self.n_classes_)]
        template.classes_ = positions if self._is_multilabel else positions[0]
        return Estimators(self._trees, template, derived(self, unpacker, self._trees))

    @property
    def _shape(self) -> Shape:
        return self.n_features_in_, len(self.classes_), self._is_multilabel

    def _sharing(self) -> Sharing:
        return FOREST_SHARING

    def _bar(self, n_trees: int) -> AbstractContextManager[Advance]:
        return progress(self.verbose, type(self).__name__, n_trees, "trees")

    def _new_seeds(self, n_kept: int) -> Array:
        """Check that the parameters go together, and return the seeds of the trees to grow."""
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples needs bootstrap=True. Set that, or max_samples=None.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {n_kept} trees that "
                "warm_start keeps. Raise it, or pass warm_start=False."
            )
        if self.n_estimators == n_kept:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=_CALLER)
        random = check_random_state(self.random_state)
        return random.randint(2**31 - 1, size=int(self.n_estimators))[n_kept:]

    @property
    def _common_class_weight(self) -> Any:
        if self.class_weight == _BY_SAMPLE:
            return None if self.bootstrap else "balanced"
        return self.class_weight

    def _recipe(self, block: Block, n_trees: int) -> Recipe:
        """Translate the parameters, for that many trees on the `block`."""
        weights, n_draws = block.weights, 0
        n_weighted, total = int(np.count_nonzero(weights)), float(weights.sum())
        if self.bootstrap:
            n_draws = count_of_draws(self.max_samples, n_weighted, total)
        bootstrap = Bootstrap.of(n_trees, weights, n_draws)
        return self._recipe_for(bootstrap, n_weighted, n_draws or total / unit_of(weights))

    def _recipe_for(self, bootstrap: Bootstrap, n_weighted: int, tree_weight: float) -> Recipe:
        params = self._tree_params(self.n_features_in_, n_weighted, tree_weight)
        balances = self.class_weight == _BY_SAMPLE
        return Recipe(params, self._most_leaves, float(self.ccp_alpha), bootstrap, balances)

    def _keep(
        self, grown: list[PackedTree], seeds: Array, bootstrap: Bootstrap, is_warm: bool
    ) -> None:
        bootstraps = extended(self._bootstraps if is_warm else [], bootstrap)
        self._set_trees(self._joined(grown, seeds, is_warm), bootstraps)

    def _joined(self, grown: list[PackedTree], seeds: Array, is_warm: bool) -> Trees:
        """Put new trees one after another, behind those that a warm start keeps."""
        by_entropy = np.full(len(seeds), self.criterion != "gini")
        if is_warm:
            by_entropy = np.append(self._trees.by_entropy, by_entropy)
            grown = [*map(self._trees.tree, range(len(self._trees.seeds))), *grown]
            seeds = np.append(self._trees.seeds, seeds)
        return Trees.of(grown, seeds, by_entropy, self._shape)

    def _set_trees(self, trees: Trees, bootstraps: list[Bootstrap]) -> None:
        """Set the fitted attributes, with `classes_` already set."""
        self._trees, self._bootstraps = trees, bootstraps
        self._count_classes()
        for name in "oob_score_", "oob_decision_function_":
            self.__dict__.pop(name, None)

    def _score_out_of_bag(self, block: Block, sums: Array) -> None:
        totals, is_scored = sums.sum(axis=1, keepdims=True), has_votes(sums)
        self.oob_decision_function_ = sums / np.where(totals, totals, 1)
        rows = np.flatnonzero(is_scored & (block.weights > 0))
        if n_lacking := np.count_nonzero(~is_scored):
            warnings.warn(
                f"Some inputs do not have OOB scores: {n_lacking:,} rows are in every tree's "
                "sample, and so are left out of oob_score_. Use more trees.",
                stacklevel=_CALLER,
            )
        truth, shares = block.codes[rows], self.oob_decision_function_[rows]
        if block.label_sets is not None:
            truth = block.label_sets[truth].astype(np.intp)
        if not len(rows):
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            self.oob_score_ = self.oob_score(truth, shares.argmax(axis=1))
        else:
            self.oob_score_ = float(np.mean(are_right(shares, truth)))

    def _check_queries(self, X: Any) -> Matrix:
        require_fitted(self)
        X = check_table(self, X, reset=False, finite=False)
        if X.shape[1] != self._trees.n_columns:  # as where `n_features_in_` was assigned
            raise ValueError(f"X has {X.shape[1]} columns, and the trees {self._trees.n_columns}.")
        return X

    def _mean_votes(self, X: Matrix, *, may_settle: bool) -> Array:
        sums = np.zeros((X.shape[0], self._trees.n_classes))
        forest = derived(self, Trees.for_kernels, self._trees)
        add_votes(forest, X, sums, self.n_jobs, may_settle=may_settle)
        sums /= len(self._trees.seeds)
        return sums

    @in_blocks
    def _shares(self, X: Any) -> Array:
        return self._mean_votes(self._check_queries(X), may_settle=False)

    def _winners(self, X: Matrix) -> Array:
        if self._is_multilabel:
            return multilabel.predicted_tags(self._mean_votes(X, may_settle=False), self.classes_)
        return self.classes_.take(argmax_scores(self._mean_votes(X, may_settle=True), self.n_jobs))


def _shape_of(estimator: Any) -> Shape | None:
    """Return that of one of our trees, if it is fitted."""
    if isinstance(estimator, DecisionTreeClassifier) and hasattr(estimator, "tree_"):
        tree, has_tags = estimator.tree_, estimator.tree_.n_outputs > 1
        return tree.n_features, tree.n_outputs if has_tags else tree.max_n_classes, has_tags
    return None


def _importances(trees: Trees) -> Array:
    sums = np.zeros(trees.n_columns)
    for number in range(len(trees.seeds)):
        sums += trees.unpacked(number).compute_feature_importances()
    return sums / (sums.sum() or 1)
