"""The classifiers of one tree."""

import math
import threading
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.metadata_routing import UNUSED

from .._base import constraints, multilabel
from .._base.inputs import check_table
from .._base.memory import require_memory
from .._base.queries import in_blocks
from .._base.sharing import Sharing
from .._base.source import Block
from .._base.state import fitting, on_snapshot, require_fitted
from .._core.jit import Array
from ._growth import Grower, ranked
from ._kernels.packed import PackedTree
from ._model import CONSTRAINTS, TreeModel, root_seed, unit_of, weighted_rows
from ._pruning import prune
from ._ranking import Ranking
from ._sharing import TREE_SHARING
from ._tree import Tree, decision_paths, find_leaves, unpacked


class DecisionTreeClassifier(TreeModel):
    """A classification tree (CART), with exact splits. NaN is a missing value.

    It takes the parameters of :class:`sklearn.tree.DecisionTreeClassifier`, and two more.
    Limits on rows count only those that have weight, and a float is a share of them.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower. "log_loss" is the entropy.
    splitter : {"best", "random"}, default="best"
        Try every threshold, or draw one in each column and take the best of those.
    max_depth : int or None, default=None
        The most splits above any leaf.
    min_samples_split : int or float, default=2
        The fewest rows of a node that may be split.
    min_samples_leaf : int or float, default=1
        The fewest rows of a leaf.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns each node draws. It draws more until one varies.
    random_state : int, RandomState or None, default=None
        The seed of those draws, and of the choice between equally good columns.
    max_leaf_nodes : int or None, default=None
        Grow the best split first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The least gain of a split: the node's share of all weight, times its fall in impurity.
    class_weight : dict, list of dict or "balanced", default=None
        A factor on the weights of each class's rows.
    ccp_alpha : float, default=0.0
        Prune the subtrees that gain at most this much for each leaf.
    monotonic_cst : None
        Not supported.
    count_constant_features : bool, default=True
        Whether columns that are constant in a node count toward `max_features`. False draws until
        that many vary, which can be more accurate where most columns are one-hot codes.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list with one for each tag
    tree_ : object
        scikit-learn's arrays: `children_left`, `children_right`, `feature`, `threshold`,
        `missing_go_to_left`, `impurity`, `n_node_samples`, `weighted_n_node_samples` and `value`.
    feature_importances_ : ndarray of shape (n_features,)
    max_features_, n_classes_, n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    export_text : Writes a tree's rules as text.
    fastclf.plot.tree : Draws a tree.

    References
    ----------
    - Breiman, Friedman, Olshen and Stone, "Classification and Regression Trees", 1984.

    Examples
    --------
    >>> from fastclf import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    >>> model.get_depth(), model.predict([[0.9, 0.1]]).tolist()
    (2, [1])
    """

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    _constraints: ClassVar[dict[str, constraints.Constraint]] = CONSTRAINTS | {
        "splitter": constraints.one_of("best", "random"),
        "class_weight": multilabel.CLASS_WEIGHT,
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        count_constant_features: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.count_constant_features = count_constant_features
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree, and prune it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. NaN is a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_tags)
            Their labels, or a matrix of 0 and 1 with a column for each tag.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. None means 1.
        check_input : bool, default=True
            Has no effect: input is always checked.

        Returns
        -------
        self
            The fitted model.
        """
        block = weighted_rows(self._with_class_weights(self._open_rows(X, y, sample_weight)))
        nodes = self._grow(block, ranked(block))  # whose ranks go before the arrays are allocated
        self._keep(self._unpacked(nodes))
        return self

    @in_blocks
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Return the class with the most weight in each row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN is a missing value.
        check_input : bool, default=True
            Has no effect: input is always checked.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_tags)
            The labels.
        """
        leaves, shares = self.apply(X), self.tree_.value[:, 0]
        if self._is_multilabel:
            return multilabel.predicted_tags(self.tree_.value[leaves, :, 1], self.classes_)
        if len(leaves) < len(shares):
            return self.classes_[shares.take(leaves, axis=0).argmax(axis=1)]
        return self.classes_[shares.argmax(axis=1)].take(leaves)

    @on_snapshot
    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return each class's share of the weight in each row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN is a missing value.
        check_input : bool, default=True
            Has no effect: input is always checked.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one for each tag
            The shares, in the order of `classes_`.
        """
        leaves, value = self.apply(X), self.tree_.value
        require_memory(len(leaves) * value[0].nbytes, "The result", "Pass fewer rows at once.")
        values = value.take(leaves, axis=0)
        return self._probabilities(values[..., 1] if self._is_multilabel else values[:, 0])

    @in_blocks
    def apply(self, X: Any, check_input: bool = True) -> Array:
        """Return the number of each row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN is a missing value.
        check_input : bool, default=True
            Has no effect: input is always checked.

        Returns
        -------
        ndarray of shape (n_samples,)
            Positions in the arrays of `tree_`.
        """
        require_fitted(self)
        return find_leaves(self.tree_, check_table(self, X, reset=False, finite=False), self.n_jobs)

    @on_snapshot
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Mark the nodes that each row passes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN is a missing value.
        check_input : bool, default=True
            Has no effect: input is always checked.

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
            A 1 for each node from the root to the leaf, as CSR.
        """
        leaves = self.apply(X)
        return decision_paths(self.tree_, leaves)

    @on_snapshot
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned copy of the tree, and list the steps of pruning it to its root.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. NaN is a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_tags)
            Their labels, or a matrix of 0 and 1 with a column for each tag.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. None means 1.

        Returns
        -------
        Bunch
            Two arrays of shape (n_steps,): the `ccp_alphas` at which the tree loses a subtree,
            and the weighted `impurities` of its leaves after that.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_
        alphas, impurities = prune(unpruned, math.inf)[1]
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @on_snapshot
    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        int
            The most splits above any leaf.
        """
        require_fitted(self)
        return self.tree_.max_depth

    @on_snapshot
    def get_n_leaves(self) -> int:
        """Count the leaves.

        Returns
        -------
        int
            Their number.
        """
        require_fitted(self)
        return self.tree_.n_leaves

    @property
    @on_snapshot
    def feature_importances_(self) -> Array:
        """Each column's share of the decrease in weighted impurity, of shape (n_features,)."""
        require_fitted(self)
        return self.tree_.compute_feature_importances()

    @property
    def _is_random(self) -> bool:
        return self.splitter == "random"

    def _sharing(self) -> Sharing:
        return TREE_SHARING

    def _grow(
        self, block: Block, ranking: Ranking, stop: threading.Event | None = None
    ) -> PackedTree:
        """Grow the unpruned tree, on rows that all have weight."""
        weights = block.weights / (unit := unit_of(block.weights))
        params = self._tree_params(block.X.shape[1], len(weights), float(weights.sum()))
        columns = ranking.columns(params.max_features)
        grower = Grower(ranking.pool.size, block, columns, params, stop)
        grower.weights[:], seed = weights, root_seed(check_random_state(self.random_state))
        return grower.grow(seed, self._most_leaves, unit)

    def _unpacked(self, nodes: PackedTree) -> Tree:
        shape, is_entropy = (self.n_features_in_, len(self.classes_)), self.criterion != "gini"
        return unpacked(nodes, *shape, is_entropy, self._is_multilabel)

    def _keep(self, tree: Tree) -> None:
        """Prune the tree, and set the fitted attributes, with `classes_` already set."""
        self._count_classes()
        self.max_features_ = self._resolve_max_features(self.n_features_in_)
        self.tree_ = prune(tree, float(self.ccp_alpha))[0] if self.ccp_alpha else tree
