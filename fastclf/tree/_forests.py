"""The two forests, which differ in their trees and in one default."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._classifier import DecisionTreeClassifier
from ._extra_tree import ExtraTreeClassifier
from ._forest import Forest


class RandomForestClassifier(Forest):
    """A random forest: trees of exact splits, each on its own sample and a few columns at a time.

    It takes the parameters of :class:`sklearn.ensemble.RandomForestClassifier`, and one more.
    NaN is a missing value. Limits on rows count the distinct ones in a tree's sample.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower. "log_loss" is the entropy.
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
    max_leaf_nodes : int or None, default=None
        Grow the best split first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The least gain of a split: the node's share of all weight, times its fall in impurity.
    bootstrap : bool, default=True
        Whether each tree has its own sample, drawn with replacement in proportion to the weights.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that lack it. A callable takes the true and the
        predicted positions in `classes_`, and replaces the accuracy. It needs `bootstrap`.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.
    random_state : int, RandomState or None, default=None
        The seed of the trees' seeds.
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that there are, and adds more up to `n_estimators`.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
        A factor on the weights of each class's rows. The last balances each tree's own sample.
    ccp_alpha : float, default=0.0
        Prune the subtrees that gain at most this much for each leaf.
    max_samples : int, float or None, default=None
        The draws of a bootstrap sample. A float is a share of the summed weight, and None is as
        many as there are rows of any weight but 0.
    monotonic_cst : None
        Not supported.
    count_constant_features : bool, default=True
        Whether columns that are constant in a node count toward `max_features`. False draws until
        that many vary, which can be more accurate where most columns are one-hot codes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list with one for each tag
    estimators_ : sequence of DecisionTreeClassifier
        The trees. Each is unpacked when it is read, and can't be changed in place.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    estimator_ : DecisionTreeClassifier
        An unfitted tree.
    feature_importances_ : ndarray of shape (n_features,)
    oob_score_ : float
        Under `oob_score`, the score of the rows that have weight, and that some tree lacks.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Under `oob_score`, each row's mean vote from those trees, or zeros if there are none.
    n_classes_, n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    ExtraTreesClassifier : The same with random thresholds.
    DecisionTreeClassifier : One of its trees.

    References
    ----------
    - Breiman, "Random forests", 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import RandomForestClassifier
    >>> model = RandomForestClassifier(random_state=0).fit(*load_iris(return_X_y=True))
    >>> model.predict([[5.0, 3.4, 1.5, 0.2]]).tolist(), len(model.estimators_)
    ([0], 100)
    """

    _tree_class = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
        count_constant_features: bool = True,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.count_constant_features = count_constant_features


class ExtraTreesClassifier(Forest):
    """A forest of extremely randomised trees, whose nodes draw their columns and thresholds.

    It takes the parameters of :class:`sklearn.ensemble.ExtraTreesClassifier`, and one more.
    NaN is a missing value. Limits on rows count the distinct ones in a tree's sample.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower. "log_loss" is the entropy.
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
    max_leaf_nodes : int or None, default=None
        Grow the best split first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The least gain of a split: the node's share of all weight, times its fall in impurity.
    bootstrap : bool, default=False
        Whether each tree has its own sample, drawn with replacement in proportion to the weights.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that lack it. A callable takes the true and the
        predicted positions in `classes_`, and replaces the accuracy. It needs `bootstrap`.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.
    random_state : int, RandomState or None, default=None
        The seed of the trees' seeds.
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that there are, and adds more up to `n_estimators`.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
        A factor on the weights of each class's rows. The last balances each tree's own sample.
    ccp_alpha : float, default=0.0
        Prune the subtrees that gain at most this much for each leaf.
    max_samples : int, float or None, default=None
        The draws of a bootstrap sample. A float is a share of the summed weight, and None is as
        many as there are rows of any weight but 0.
    monotonic_cst : None
        Not supported.
    count_constant_features : bool, default=True
        Whether columns that are constant in a node count toward `max_features`. False draws until
        that many vary, which can be more accurate where most columns are one-hot codes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list with one for each tag
    estimators_ : sequence of ExtraTreeClassifier
        The trees. Each is unpacked when it is read, and can't be changed in place.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    estimator_ : ExtraTreeClassifier
        An unfitted tree.
    feature_importances_ : ndarray of shape (n_features,)
    oob_score_ : float
        Under `oob_score`, the score of the rows that have weight, and that some tree lacks.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Under `oob_score`, each row's mean vote from those trees, or zeros if there are none.
    n_classes_, n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    RandomForestClassifier : The same with the best thresholds.
    ExtraTreeClassifier : One of its trees.

    References
    ----------
    - Geurts, Ernst and Wehenkel, "Extremely randomized trees", 2006.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import ExtraTreesClassifier
    >>> model = ExtraTreesClassifier(random_state=0).fit(*load_iris(return_X_y=True))
    >>> model.predict([[5.0, 3.4, 1.5, 0.2]]).tolist(), len(model.estimators_)
    ([0], 100)
    """

    _tree_class = ExtraTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
        count_constant_features: bool = True,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.count_constant_features = count_constant_features
