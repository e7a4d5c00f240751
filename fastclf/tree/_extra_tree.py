"""The tree that `ExtraTreesClassifier` is made of."""

from typing import Any

import numpy as np

from ._classifier import DecisionTreeClassifier


class ExtraTreeClassifier(DecisionTreeClassifier):
    """An extremely randomised tree: each node draws a few columns, and a threshold in each.

    It is a `DecisionTreeClassifier` with other defaults, and is meant for ensembles. It takes the
    parameters of :class:`sklearn.tree.ExtraTreeClassifier`, and two more.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower. "log_loss" is the entropy.
    splitter : {"best", "random"}, default="random"
        Try every threshold, or draw one in each column and take the best of those.
    max_depth : int or None, default=None
        The most splits above any leaf.
    min_samples_split : int or float, default=2
        The fewest rows of a node that may be split.
    min_samples_leaf : int or float, default=1
        The fewest rows of a leaf.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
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
    ExtraTreesClassifier : A forest of these.

    References
    ----------
    - Geurts, Ernst and Wehenkel, "Extremely randomized trees", 2006.

    Examples
    --------
    >>> from fastclf import ExtraTreeClassifier
    >>> ExtraTreeClassifier().fit([[0], [1], [2]], [0, 1, 0]).predict([[1]]).tolist()
    [1]
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        count_constant_features: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            criterion=criterion,
            splitter=splitter,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_features=max_features,
            random_state=random_state,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            class_weight=class_weight,
            ccp_alpha=ccp_alpha,
            monotonic_cst=monotonic_cst,
            count_constant_features=count_constant_features,
            n_jobs=n_jobs,
        )
