"""Naive Bayes on categories, where N is the weight of a class's rows that have one in a column.

log P(x | class) = Σ log p,  p = (N + alpha) / (the class's weight + alpha × categories)
"""

from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .._base import constraints
from .._base.classwise import ClassRows, most_runs, sum_by_class
from .._base.generative import VECTOR, log_priors
from .._base.inputs import as_dense, as_rows, in_chunks, require_finite
from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.source import Block, RowSource
from .._base.state import require_shapes
from .._base.threads import NJobs, pool_for
from .._core.classwise import PADDING
from .._core.jit import Array
from .._core.rows import Matrix, slice_rows
from ._discrete import DiscreteNB
from ._kernels.categories import count_categories, find_highest, replace_zeros
from ._kernels.counts import LOG_ZERO

_CHUNK_ROWS, _LOOKUP_WORK = 256, 20
_COLUMN_WORK = 200  # the categories that are joined in the time of NumPy's calls for a column


class CategoricalNB(DiscreteNB):
    """Naive Bayes for columns of categories, which are coded as 0, 1, 2 and so on.

    Each class has a distribution over each column's categories. A code above those of training
    tells nothing, and a fraction is rounded down. It takes the parameters of
    :class:`sklearn.naive_bayes.CategoricalNB`, and `n_jobs`.

    Parameters
    ----------
    alpha : float, default=1.0
        What is added to every count.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Whether the priors are the classes' shares of the weight, or else equal.
    class_prior : array of shape (n_classes,), default=None
        The priors themselves.
    min_categories : int or array of shape (n_features,), default=None
        How many categories a column has at least, though training may show fewer.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        One for each column.
    n_categories_ : ndarray of shape (n_features,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    BayesNetClassifier : Takes text, measurements and gaps as they are.

    References
    ----------
    - Domingos and Pazzani, "On the optimality of the simple Bayesian classifier under zero-one
      loss", 1997.

    Examples
    --------
    >>> from fastclf import CategoricalNB
    >>> model = CategoricalNB().fit([[0, 2], [1, 0], [2, 2]], ["ends", "middle", "ends"])
    >>> model.predict([[1, 0], [2, 1]]).tolist()
    ['middle', 'ends']
    """

    category_count_: list[Array]
    feature_log_prob_: list[Array]

    _takes_tables = True
    _after_sums = *DiscreteNB._after_sums, "min_categories"
    _constraints: ClassVar[dict[str, constraints.Constraint]] = DiscreteNB._constraints | {
        "alpha": constraints.NON_NEGATIVE,
        "min_categories": constraints.integer(1) | VECTOR | constraints.NONE,
    }

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.min_categories = min_categories
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags

    def _count_block(self, block: Block) -> "_Tables":
        """Count one block's categories, after a pass that checks them and finds the highest."""
        sizes = np.floor(_highest_values(block)) + 1
        _require_room(sizes, block.n_classes, most_runs(block))
        starts = _starts_of(sizes := sizes.astype(np.int64))
        shape = (starts[-1] + PADDING,)  # so that threads share no cache line
        counts = sum_by_class(count_categories, block, ClassRows.of(block), shape, starts)
        counts = counts[:, : starts[-1]]
        if sparse.issparse(block.X):  # which leaves its zeros out
            counts[:, starts[:-1]] += _unstored_weights(block, _Tables(counts, sizes).sums)
        return _Tables(counts, sizes)

    def _least_sizes(self, n_columns: int) -> Array:
        """Return `min_categories`, checked."""
        sizes = np.asarray(1 if self.min_categories is None else self.min_categories)
        if sizes.dtype.kind not in "iu" or sizes.shape not in ((), (n_columns,)):
            raise ValueError(
                f"'min_categories' should have shape ({n_columns},) and hold integers, or be one."
            )
        return sizes.astype(np.int64)

    def _sum(self, source: RowSource) -> "_Tables":
        return source.reduce(self._count_block, in_place=True)

    def _learn(self, source: RowSource, *, is_first: bool, sums: Any = None) -> None:
        least = self._least_sizes(source.shape[1])
        counts = sums or self._sum(source)
        if not is_first:
            counts = counts.merged(_Tables.of(self._tables("category_count_", source.shape[1])))
        counts = counts.padded(np.maximum(counts.sizes, least))
        self._update_priors(source, is_first)
        [alpha] = self._alphas(source.shape[1])
        unit = max(alpha, 1)  # in which no sum of alphas overflows
        smoothed = counts._replace(values=counts.values / unit + alpha / unit)
        totals = smoothed.sums
        with np.errstate(divide="ignore"):
            log_probs = np.log(smoothed.values, order="F")  # as the kernel reads them
        log_probs -= np.log(np.where(totals, totals, 1)).repeat(counts.sizes, axis=1)
        self.category_count_, self.n_categories_ = counts.split(), counts.sizes
        self.feature_log_prob_ = counts._replace(values=log_probs).split()

    def _tables(self, name: str, n_columns: int) -> list[Array]:
        """Check the tables of a fitted attribute, which users may have set by hand."""
        tables, n_classes = list(map(np.asarray, getattr(self, name))), len(self.classes_)
        are_valid = (own.ndim == 2 and len(own) == n_classes and own.size for own in tables)
        if len(tables) != n_columns or not all(are_valid):
            raise ValueError(
                f"{name} must hold {n_columns} arrays of the shape ({n_classes}, n_categories)."
            )
        return tables

    def _log_priors(self, tables: list[Array]) -> Array:
        """Rule out a class that has had no weight, unless it was given a model by hand."""
        require_shapes(self, class_log_prior_=(len(self.classes_),))
        is_known = np.ones(len(self.classes_), bool)
        if len(counts := getattr(self, "class_count_", ())) == len(is_known):
            for code in np.flatnonzero(np.equal(counts, 0)):
                is_known[code] = any((own[code] != own[code, 0]).any() for own in tables)
        return log_priors(np.exp(self.class_log_prior_), is_known)

    def _log_scores(self, X: Matrix) -> Array:
        tables = self._tables("feature_log_prob_", X.shape[1])
        n_categories = sum(own.shape[1] for own in tables)
        if n_categories > len(tables) * (_COLUMN_WORK + _LOOKUP_WORK * X.shape[0]):
            scores = self._scores_by_column(as_dense(X), tables)
        else:
            scores = self._scores_by_row(X, _Tables.of(tables))
        scores += self._log_priors(tables)
        return scores

    def _scores_by_column(self, X: Array, tables: list[Array]) -> Array:
        """Look up rows that are too few to pay for joining the tables."""
        _require_codes(X, (X < 0) | ~np.isfinite(X), self.n_jobs)
        is_known = np.less(X, [own.shape[1] for own in tables]).T
        codes = np.where(is_known, X.T, 0).astype(np.intp)
        terms = np.array([table.T[own] for table, own in zip(tables, codes, strict=True)], float)
        return np.maximum(terms, LOG_ZERO).sum(axis=0, where=is_known[..., None])

    def _scores_by_row(self, X: Matrix, log_probs: "_Tables") -> Array:
        """Start from the scores of a row of zeros, so that only stored values need a look-up."""
        values, starts = log_probs.values, log_probs.starts
        of_zeros = np.maximum(values[:, starts[:-1]], LOG_ZERO).sum(axis=1)
        scores = np.tile(of_zeros, (X.shape[0], 1))
        rows, model = as_rows(X), (starts, np.ascontiguousarray(values.T))
        work = (rows.size + len(scores)) * (_LOOKUP_WORK + len(values))
        pool = pool_for(self.n_jobs, work)
        for span in slices(len(scores), work / len(scores)):
            own, size = in_chunks(slice_rows(rows, span), pool, _CHUNK_ROWS)
            is_invalid = np.empty(-(-own.shape[0] // size), bool)
            replace_zeros(pool, own.shape[0], size, own, *model, scores[span], is_invalid)
            _require_codes(X, is_invalid, self.n_jobs)
        return scores


class _Tables(NamedTuple):
    """A table (classes, categories) for each column, side by side."""

    values: Array
    sizes: Array  # each column's number of categories

    @classmethod
    def of(cls, tables: list[Array]) -> "_Tables":
        sizes = np.array([own.shape[1] for own in tables])
        return cls(np.concatenate(tables, axis=1, dtype=np.float64), sizes)

    @property
    def starts(self) -> Array:
        return _starts_of(self.sizes)

    @property
    def sums(self) -> Array:
        """The sums over each column's categories, as (classes, columns)."""
        return np.add.reduceat(self.values, self.starts[:-1], axis=1)

    def split(self) -> list[Array]:
        return [self.values[:, start:stop] for start, stop in pairwise(self.starts.tolist())]

    def padded(self, sizes: Array) -> "_Tables":
        """Return the tables with that many categories, of which the new ones hold 0."""
        _require_room(sizes, len(self.values))
        starts, old = _starts_of(sizes), self.starts
        values = np.zeros((len(self.values), starts[-1]))
        values[:, np.arange(old[-1]) + (starts - old)[:-1].repeat(self.sizes)] = self.values
        return _Tables(values, sizes)

    def merged(self, other: "_Tables") -> "_Tables":
        """Add up the counts of two blocks."""
        sizes = np.maximum(self.sizes, other.sizes)
        return _Tables(self.padded(sizes).values + other.padded(sizes).values, sizes)


def _starts_of(sizes: Array) -> Array:
    return np.append(0, sizes.cumsum())


def _highest_values(block: Block) -> Array:
    """Return each column's highest value in the rows that have weight. All rows are checked."""
    rows, n_columns = as_rows(block.X), block.X.shape[1]
    pool = pool_for(block.n_jobs, 4 * rows.size)
    highest = np.zeros((pool.size, n_columns + PADDING))
    for span in slices(rows.shape[0], _LOOKUP_WORK * rows.size / max(rows.shape[0], 1)):
        own, size = in_chunks(slice_rows(rows, span), pool, _CHUNK_ROWS)
        is_invalid = np.empty(-(-own.shape[0] // size), bool)
        find_highest(pool, own.shape[0], size, own, block.weights[span], highest, is_invalid)
        _require_codes(block.X, is_invalid, block.n_jobs)
    return highest.max(axis=0)[:n_columns]


def _unstored_weights(block: Block, stored: Array) -> Array:
    """Return what each class's weight exceeds its `stored` (classes, columns) by, past rounding."""
    totals = np.bincount(block.codes, block.weights, block.n_classes)[:, None]
    rounding = 4 * np.finfo(float).eps * len(block.codes) ** 0.5 * totals
    return np.where(totals - stored > rounding, totals - stored, 0)


def _require_codes(X: Matrix, is_invalid: Array, n_jobs: NJobs) -> None:
    """Name the fault, if any part of `X` has one."""
    if is_invalid.any():
        require_finite(X, n_jobs)
        raise ValueError(
            "Negative values in data passed to CategoricalNB (input X). Give each category a code "
            "from 0 on, as OrdinalEncoder does, and unknown values one above the others."
        )


def _require_room(sizes: Array, n_classes: int, n_runs: int = 0) -> None:
    """Refuse codes so high that their tables, and those of each run of rows, can't be held."""
    with np.errstate(over="ignore"):
        n_bytes = 8 * (5 * n_classes + n_runs) * sizes.sum(dtype=float)
    require_memory(
        n_bytes,
        f"The tables of categories, of which column {sizes.argmax()} has {sizes.max():,.9g},",
        "Number each column's categories from 0, as OrdinalEncoder does.",
    )
