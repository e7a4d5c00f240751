"""The Bayesian network classifier: P(x, class) = P(class) Π P(xᵢ | parents of i, class).

See Friedman, Geiger and Goldszmidt, "Bayesian network classifiers" (1997).
"""

import functools
import operator
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from .._base import constraints
from .._base.columns import check_columns
from .._base.generative import VECTOR, Generative, log_priors, priors_of
from .._base.mapped import is_large_map
from .._base.source import Block, LocalSource, MapSource, RowSource, in_blocks, merge
from .._core.jit import Array, read_only
from . import _structure, _tables
from ._columns import Column, as_table
from ._discretizer import Discretizer, discretize, extend_discretizers, fit_discretizers
from ._inference import VariableElimination
from ._kernels.tables import TableLayout
from ._sketch import Sketch, sample_rows

_BY_COLUMN = constraints.instance(Mapping, "a dict")
# The share of a bin by which an edge may lag, where moving it blurs the tables of several columns.
_SLACK = 0.25


class BayesNetClassifier(Generative):
    """A Bayesian network over discrete columns, of which the class is a parent of every one.

    Text, booleans, pandas categoricals, and whole numbers that look like codes are categories.
    Other numbers are binned. Missing and unseen values are summed out exactly.

    Parameters
    ----------
    structure : {"naive", "tree"} or dict, default="naive"
        "tree" gives each column up to one more parent, by conditional mutual information.
        A dict maps a column to its parents, by name or position, and must have no cycle.
    alpha : float, default=0.1
        What is added to every count.
    n_bins : int, default=8
        The most bins of a column. They hold about equal weight.
    categories : dict, default=None
        Maps a column to all its categories, or to "auto" for those in the data.
    bin_edges : dict, default=None
        Maps a column to the rising edges between its bins.
    priors : array of shape (n_classes,), default=None
        None means each class's share of the weight.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    edges_ : list of (parent, child)
        By name if X had column names, else by position. Those from the class aren't listed.
    categories_, bin_edges_ : dict of ndarray
        Every column is in one of them. `partial_fit` adds categories, and moves the bins.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    BernoulliNB : Naive Bayes for many columns that are on or off.
    fastclf.plot.network_graph : Draws the graph.

    References
    ----------
    - Friedman, Geiger and Goldszmidt, "Bayesian network classifiers", 1997.
    - Chow and Liu, "Approximating discrete probability distributions with dependence trees", 1968.

    Examples
    --------
    >>> from fastclf import BayesNetClassifier
    >>> X = [["up", "up"], ["up", "down"], ["down", "up"], ["down", "down"]]
    >>> model = BayesNetClassifier("tree").fit(X + X, ["off", "on", "on", "off"] * 2)
    >>> model.edges_, model.predict([["up", "down"]]).tolist()
    ([(0, 1)], ['on'])
    >>> model.predict_proba([[None, "down"]]).round(3).tolist()
    [[0.5, 0.5]]
    """

    _discretizers: list[Discretizer]
    _sketches: list[Sketch | None]  # of the columns whose bins may yet change
    _parents: _tables.Parents
    _is_tree: bool
    _counts: list[Array]  # as `count_tables` returns them: by entry, by level and by class
    _log_probs: Array  # the conditional probability tables, as (entries, classes)

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "structure": constraints.one_of("naive", "tree") | _BY_COLUMN,
        "alpha": constraints.POSITIVE,
        "n_bins": constraints.integer(2),
        "categories": _BY_COLUMN | constraints.NONE,
        "bin_edges": _BY_COLUMN | constraints.NONE,
        "priors": VECTOR | constraints.NONE,
    }

    def __init__(
        self,
        structure: str | Mapping[Any, Any] = "naive",
        *,
        alpha: float = 0.1,
        n_bins: int = 8,
        categories: Mapping[Any, Any] | None = None,
        bin_edges: Mapping[Any, Any] | None = None,
        priors: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.structure = structure
        self.alpha = alpha
        self.n_bins = n_bins
        self.categories = categories
        self.bin_edges = bin_edges
        self.priors = priors
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @in_blocks
    def predict_joint_log_proba(self, X: Any) -> Array:
        """Return log P(the row's known values, class).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify. Missing and unseen values are summed out.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of `classes_`.
        """
        return self._scores(X)

    @property
    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _open(self, X: Any, *, reset: bool) -> LocalSource:
        X = self._checked(X, reset=reset)
        if is_large_map(X):
            return MapSource(X, self.n_jobs, X.dtype)
        return LocalSource(X, self.n_jobs)

    def _checked(self, X: Any, *, reset: bool) -> Any:
        X = as_table(X)
        check_columns(self, X, reset=reset)
        return X

    @property
    def _n_levels(self) -> Array:
        return np.array([discretizer.n_levels for discretizer in self._discretizers])

    def _seen_levels(self) -> list[Array]:
        """Return for each column which of its codes some row has had."""
        return self._by_column(self._counts[1] > 0)

    def _by_column(self, levels: Array) -> list[Array]:
        return np.split(levels, self._n_levels.cumsum()[:-1])

    def _learn(self, source: RowSource, *, is_first: bool) -> None:
        names, is_tree = self._names, self.structure == "tree"
        structure = self.structure if isinstance(self.structure, Mapping) else {}
        given = _structure.given_parents(structure, names)
        if is_first:
            self._is_tree, self._parents = is_tree, given
            n_bins = int(self.n_bins)
            discretizers, unsettled = fit_discretizers(
                source, names, n_bins, self.categories, self.bin_edges
            )
            self._set_discretizers(discretizers)
            self._sketches = [None] * len(names)
            for at, may_be_codes in unsettled.items():
                self._sketches[at] = Sketch.empty(source.n_classes, n_bins, may_be_codes)
        elif is_tree != self._is_tree or not (is_tree or given == self._parents):
            raise ValueError("structure has changed since training began. Start afresh with fit.")

        layout, batch, sketches = self._count(source)
        if not is_first and self._has_uncoded_values(batch) and self._add_categories(source):
            layout, batch, sketches = self._count(source)
        past, added = self._sketches, iter(sketches)
        self._sketches = [own and own.merged(next(added)) for own in past]
        if not is_first and self._move_bins(layout, past):
            layout, batch, _ = self._count(source)
        self._counts = batch if is_first else merge(self._counts, batch)
        counts, _, class_counts = self._counts
        if is_tree:
            self._parents, tables = _structure.chow_liu_tree(layout, counts, self.n_jobs)
        else:
            tables = [_tables.view_table(layout, column, counts) for column in range(len(names))]

        smooth = functools.partial(_tables.smoothed_log_probs, alpha=float(self.alpha))
        self._log_probs = np.concatenate(list(map(smooth, tables, self._seen_levels())))
        edges = _structure.edges_of(self._parents)
        self.edges_ = [(names[parent], names[child]) for parent, child in edges]
        self.class_count_ = class_counts.copy()
        self.class_prior_ = priors_of(self.priors, class_counts)

    def _counting_layout(self) -> TableLayout:
        if self._is_tree:  # a later batch may change the tree, so all pairs stay counted
            return _tables.pairwise_layout(self._n_levels, len(self.classes_))
        return _tables.conditional_layout(self._parents, self._n_levels, len(self.classes_))

    def _count(self, source: RowSource) -> tuple[TableLayout, list[Array], list[Sketch]]:
        """Return the layout, the rows' counts in it, and their sketches of the sketched columns."""
        layout = self._counting_layout()
        counts, sketches = source.reduce(functools.partial(self._count_block, layout))
        return layout, counts, sketches

    def _category_weights(self, level_counts: Array) -> dict[int, Array]:
        """Return the levels' weights in each column of categories that has no sketch."""
        return {
            at: weights
            for at, weights in enumerate(self._by_column(level_counts))
            if self._discretizers[at].edges is None and self._sketches[at] is None
        }

    def _has_uncoded_values(self, batch: list[Array]) -> bool:
        """Tell from a batch's counts whether a column of categories had missing or unseen ones."""
        _, level_counts, class_counts = batch
        least = (1 - 1e-12) * class_counts.sum()
        return any(own.sum() < least for own in self._category_weights(level_counts).values())

    def _add_categories(self, source: RowSource) -> bool:
        """Make room in the counts for a later batch's categories. Return whether any are new."""
        old, layout = self._discretizers, self._counting_layout()
        weights, n_bins = self._category_weights(self._counts[1]), int(self.n_bins)
        new = extend_discretizers(source, self._names, n_bins, self.categories, old, weights)
        if all(map(operator.is_, old, new)):
            return False
        self._set_discretizers(new)
        self._sketches = list(self._sketches)
        for at in weights:
            if new[at].edges is not None:
                values, had_rows = old[at].categories, weights[at].any()
                sketch = Sketch.empty(source.n_classes, n_bins, may_be_codes=not had_rows)
                if values is not None and had_rows:
                    by_class = _tables.levels_by_class(layout, self._counts, at)
                    sketch = sketch._replace(values=values, weights=by_class)
                self._sketches[at] = sketch
        recodings = list(map(Discretizer.recode, old, new))
        self._counts = _tables.recoded_counts(
            self._counts, layout, self._counting_layout(), recodings
        )
        return True

    def _move_bins(self, layout: TableLayout, past: list[Sketch | None]) -> bool:
        """Fit the bins to the sketches, dividing counts by the `past` ones. Tell if any moved."""
        slack = _SLACK if self._is_tree or any(self._parents) else 0
        new, shares = list(self._discretizers), {}
        for at, old in enumerate(self._discretizers):
            if (sketch := self._sketches[at]) and (earlier := past[at]):
                new[at] = sketch.discretizer(old, int(self.n_bins), slack)
                if new[at] is not old:
                    shares[at] = earlier.shares(old, new[at])
        if shares:
            self._set_discretizers(new)
            self._counts = _tables.divided_counts(
                self._counts, layout, self._counting_layout(), shares
            )
        return bool(shares)

    def _set_discretizers(self, discretizers: list[Discretizer]) -> None:
        self._discretizers = discretizers
        self.categories_, self.bin_edges_ = {}, {}
        for name, (categories, edges) in zip(self._names, discretizers, strict=True):
            if categories is not None:
                self.categories_[name] = categories.copy()
            if edges is not None:
                self.bin_edges_[name] = edges.copy()

    def _count_block(self, layout: TableLayout, block: Block) -> list[Any]:
        sketches: list[Sketch] = []
        sample = functools.cache(functools.partial(sample_rows, block))

        def add_sketch(at: int, column: Column) -> None:
            if own := self._sketches[at]:
                is_exact = own.n_rows is not None
                rows, weights = (
                    (block.weights.nonzero()[0], block.weights) if is_exact else sample()
                )
                sketches.append(own.of_rows(column, rows, block.codes, weights))

        codes = discretize(block.X, self._names, self._discretizers, add_sketch)
        return [_tables.count_tables(layout, codes, block), sketches]

    def _log_scores(self, X: Any) -> Array:
        names, log_probs = self._names, read_only(self._log_probs)
        codes = discretize(X, names, self._discretizers)
        for column, is_seen in zip(codes, self._seen_levels(), strict=True):
            if not is_seen.all():
                column[~is_seen[column]] = -1
        layout = _tables.conditional_layout(self._parents, self._n_levels, len(self.classes_))
        scores = _tables.observed_log_likelihoods(layout, log_probs, codes, self.n_jobs)
        if self.edges_ and codes.min() < 0:
            tables = [_tables.view_table(layout, at, log_probs) for at in range(len(names))]
            VariableElimination(self._parents, tables, names).add_marginals(codes, scores)
        return scores + log_priors(self.class_prior_, self.class_count_)
