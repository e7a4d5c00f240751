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
from .._base.blocks import RawBlockSource, has_blocks
from .._base.columns import check_columns
from .._base.generative import VECTOR, Generative, log_priors, priors_of
from .._base.queries import in_blocks
from .._base.source import Block, LocalSource, RowSource, merge
from .._core.jit import Array, read_only
from . import _structure, _tables
from ._columns import as_table
from ._discretizer import Discretizer, discretize, extend_discretizers, fit_discretizers
from ._inference import VariableElimination
from ._kernels.tables import TableLayout
from ._sketch import Sketch, sketch_columns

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

    _takes_any_columns = True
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
        return RawBlockSource(X, self.n_jobs) if has_blocks(X) else LocalSource(X, self.n_jobs)

    def _checked(self, X: Any, *, reset: bool) -> Any:
        X = as_table(X)
        check_columns(self, X, reset=reset)
        return X

    @property
    def _n_levels(self) -> Array:
        return np.array([discretizer.n_levels for discretizer in self._discretizers])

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

        if is_first:
            self._counts, sketches = self._count(source, self._sketched)
            self._add_sketches(self._sketched, sketches)
        else:
            self._add_batch(source)
        counts, level_counts, class_counts = self._counts
        if is_tree:
            pairs = self._counting_layout()
            self._parents, counts = _structure.chow_liu_tree(pairs, counts, self.n_jobs)
        layout = _tables.conditional_layout(self._parents, self._n_levels, len(self.classes_))
        is_seen, alpha = level_counts > 0, float(self.alpha)
        self._log_probs = _tables.smoothed_log_probs(layout, counts, is_seen, alpha)
        edges = _structure.edges_of(self._parents)
        self.edges_ = [(names[parent], names[child]) for parent, child in edges]
        self.class_count_ = class_counts.copy()
        self.class_prior_ = priors_of(self.priors, class_counts)

    def _counting_layout(self) -> TableLayout:
        if self._is_tree:  # a later batch may change the tree, so all pairs stay counted
            return _tables.pairwise_layout(self._n_levels, len(self.classes_))
        return _tables.conditional_layout(self._parents, self._n_levels, len(self.classes_))

    @property
    def _sketched(self) -> dict[int, Sketch]:
        return {at: sketch for at, sketch in enumerate(self._sketches) if sketch}

    def _count(self, source: RowSource, sketched: dict[int, Sketch]) -> list[Any]:
        """Return the rows' counts, and from the same pass their sketches of those columns."""
        layout = self._counting_layout()
        return source.reduce(functools.partial(self._count_block, layout, sketched))

    def _add_sketches(self, past: dict[int, Sketch], batch: list[Sketch]) -> None:
        self._sketches = list(self._sketches)
        for (at, earlier), later in zip(past.items(), batch, strict=True):
            self._sketches[at] = earlier.merged(later)

    def _add_batch(self, source: RowSource) -> None:
        """Fit the bins and the categories to a later batch, and add its counts."""
        sketched = self._sketched
        self._move_bins(source, sketched)
        batch = self._count(source, {})[0]
        if self._has_uncoded_values(batch) and self._add_categories(source):
            binned = {at: own for at, own in self._sketched.items() if at not in sketched}
            self._move_bins(source, binned)
            batch = self._count(source, {})[0]
        self._counts = merge(self._counts, batch)

    def _category_weights(self, level_counts: Array) -> dict[int, Array]:
        """Return the levels' weights in each column of categories that has no sketch."""
        stops = self._n_levels.cumsum()
        return {
            at: level_counts[stops[at] - own.n_levels : stops[at]]
            for at, own in enumerate(self._discretizers)
            if own.edges is None and self._sketches[at] is None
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
        self._sketches, stops = list(self._sketches), layout.n_levels.cumsum()
        by_class = np.split(_tables.levels_by_class(layout, self._counts), stops[:-1])
        for at in weights:
            if new[at].edges is not None:
                values, had_rows = old[at].categories, weights[at].any()
                sketch = Sketch.empty(source.n_classes, n_bins, may_be_codes=not had_rows)
                if values is not None and had_rows:
                    sketch = sketch._replace(values=values, weights=by_class[at].copy())
                self._sketches[at] = sketch
        recodings = list(map(Discretizer.recode, old, new))
        self._counts = _tables.recoded_counts(
            self._counts, layout, self._counting_layout(), recodings
        )
        return True

    def _move_bins(self, source: RowSource, past: dict[int, Sketch]) -> None:
        """Add the rows to those columns' sketches, refit their bins, and divide the old counts."""
        if not past:
            return
        batch = source.reduce(functools.partial(sketch_columns, self._names, past))
        self._add_sketches(past, batch)
        slack, sketches = _SLACK if self._is_tree or any(self._parents) else 0, self._sketched
        old, new, shares = self._discretizers, list(self._discretizers), {}
        for at, earlier in past.items():
            new[at] = sketches[at].discretizer(old[at], int(self.n_bins), slack)
            if new[at] is not old[at]:
                shares[at] = earlier.shares(old[at], new[at])
        if shares:
            layout = self._counting_layout()
            self._set_discretizers(new)
            self._counts = _tables.divided_counts(
                self._counts, layout, self._counting_layout(), shares
            )

    def _set_discretizers(self, discretizers: list[Discretizer]) -> None:
        self._discretizers = discretizers
        self.categories_, self.bin_edges_ = {}, {}
        for name, (categories, edges) in zip(self._names, discretizers, strict=True):
            if categories is not None:
                self.categories_[name] = categories.copy()
            if edges is not None:
                self.bin_edges_[name] = edges.copy()

    def _count_block(
        self, layout: TableLayout, sketched: dict[int, Sketch], block: Block
    ) -> list[Any]:
        names = self._names
        codes = discretize(block.X, names, self._discretizers)
        return [_tables.count_tables(layout, codes, block), sketch_columns(names, sketched, block)]

    def _log_scores(self, X: Any) -> Array:
        names, log_probs = self._names, read_only(self._log_probs)
        codes = discretize(X, names, self._discretizers)
        n_levels, is_seen = self._n_levels, self._counts[1] > 0
        if not is_seen.all():
            firsts = n_levels.cumsum() - n_levels
            for at in np.flatnonzero(~np.logical_and.reduceat(is_seen, firsts)):
                codes[at, ~is_seen[firsts[at] + codes[at]]] = -1
        layout = _tables.conditional_layout(self._parents, n_levels, len(self.classes_))
        scores = _tables.observed_log_likelihoods(layout, log_probs, codes, self.n_jobs)
        if self.edges_ and codes.min() < 0:
            tables = [_tables.view_table(layout, at, log_probs) for at in range(len(names))]
            VariableElimination(self._parents, tables, names).add_marginals(codes, scores)
        return scores + log_priors(self.class_prior_, self.class_count_)
