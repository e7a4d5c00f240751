"""Naive Bayes on counts, where N is a column's weighted total within a class.

    multinomial  log P(x | class) = Σ x log p,  p = (N + alpha) / Σ (N + alpha)
    Bernoulli    log P(x | class) = Σ x log p + (1 - x) log(1 - p),
                 p = (N + alpha) / (the class's weight + 2 alpha)

Both are linear in x. See McCallum and Nigam, "A comparison of event models for naive Bayes text
classification" (1998).
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .._base import constraints
from .._base.classwise import ClassRows, most_runs, sum_by_class
from .._base.generative import linear_log_scores, log_priors
from .._base.inputs import as_rows, in_chunks, is_large, require_finite
from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.source import Block, RowSource
from .._base.state import derived, require_shapes, seed_derived
from .._base.table import Table
from .._base.threads import pool_for
from .._core.classwise import PADDING
from .._core.jit import Array, Kernel, read_only
from .._core.rows import Matrix
from ._discrete import LEAST_ALPHA, DiscreteNB
from ._kernels.counts import (
    LOG_ZERO,
    NO_THRESHOLD,
    BernoulliTables,
    add_counts,
    bernoulli_log_probs,
    mark_above,
    multinomial_log_probs,
)

_CHUNK_VALUES = 2**18
_SHORT_ROW = 4096
_LOG_WORK = 20  # of one logarithm
_MOST_LOGS = 2**24  # in one call, for Ctrl-C


class CountingNB(DiscreteNB):
    """A model of each class's column totals."""

    feature_count_: Array
    feature_log_prob_: Array

    def _count_block(self, block: Block) -> Array:
        """Return one block's totals (classes, columns). The same pass checks its values."""
        X, by_class = block.X, ClassRows.of(block)
        extremes = np.zeros((most_runs(block), 2))
        # Short rows of counts would share cache lines between threads.
        shape = (X.shape[1] + PADDING * (X.shape[1] < _SHORT_ROW),)
        counts = sum_by_class(add_counts, block, by_class, shape, self._threshold, extremes)
        if len(by_class.rows) < X.shape[0]:  # the rest are checked all the same
            rest = block._replace(codes=0 * block.codes, weights=1.0 * (block.weights == 0))
            rest = rest._replace(n_classes=1)
            extremes = np.vstack([extremes, np.zeros((most_runs(rest), 2))])
            sum_by_class(add_counts, rest, ClassRows.of(rest), shape, self._threshold, extremes)
        if not np.isfinite(extremes).all():
            require_finite(X, block.n_jobs)
        self._require_range(extremes.min(), extremes.max())
        return np.ascontiguousarray(counts[:, : X.shape[1]])

    @property
    def _threshold(self) -> float:
        return NO_THRESHOLD

    def _require_range(self, lowest: float, highest: float) -> None:
        """Refuse values that the model has no meaning for."""
        if lowest < 0:
            raise ValueError(
                f"Negative values in data passed to {type(self).__name__} (input X), which takes "
                "counts. Use GaussianNB for measurements, or shift them with MinMaxScaler."
            )

    def _sum(self, source: RowSource) -> Array:
        n_bytes = 24 * source.n_classes * source.shape[1]
        require_memory(n_bytes, "The counts", "Use fewer classes or columns.")
        return source.reduce(self._count_block, in_place=True)

    def _update_counts(self, source: RowSource, is_first: bool, counts: Array | None) -> None:
        """Add the rows to `feature_count_`. Those of a first batch may have their `counts`."""
        counts = self._sum(source) if counts is None else counts
        if not is_first:
            require_shapes(self, feature_count_=counts.shape)
            counts += self.feature_count_
        self.feature_count_ = counts

    @property
    def _chunk_columns(self) -> int:
        return 1 + _CHUNK_VALUES // len(self.classes_)

    def _smooth(self, kernel: Kernel, alphas: Array, *arguments: Any) -> None:
        """Run a `kernel` that turns the counts into log-probabilities, over all columns."""
        counts, size = self.feature_count_, self._chunk_columns
        pool = pool_for(self.n_jobs, _LOG_WORK * counts.size)
        for span in slices(counts.shape[1], most=_MOST_LOGS / len(counts), multiple=size):
            kernel(pool, span.stop - span.start, size, span.start, counts, alphas, *arguments)

    def _log_totals(self, sums: Array, alphas: Array) -> Array:
        """Return the logarithms of `sums` over the columns, with each column's alpha added."""
        if not np.isfinite(sums + alphas.max()).all():
            raise ValueError("X holds values so large that their sums overflow. Scale it.")
        unit = max(alphas.max(), 1)  # in which no sum of alphas overflows
        totals = sums / unit + (alphas / unit).sum() * (self.feature_count_.shape[1] // len(alphas))
        return np.log(np.where(totals, totals, 1)) + np.log(unit)

    def _checked_log_probs(self, X: Matrix) -> Array:
        """Return `feature_log_prob_`, which users may have set by hand."""
        shape = len(self.classes_), X.shape[1]
        require_shapes(self, feature_log_prob_=shape, class_log_prior_=shape[:1])
        return np.asarray(self.feature_log_prob_)

    def _is_smoothing_alone(self, log_probs: Array) -> bool:
        """Return whether a class's log-probabilities are those that it has without any rows."""
        return np.allclose(log_probs, log_probs[0], 1e-12)

    def _log_priors(self, log_probs: Array) -> Array:
        is_known, counts = np.ones(len(log_probs), bool), getattr(self, "class_count_", ())
        if len(counts) == len(log_probs):
            for code in np.flatnonzero(np.equal(counts, 0)):
                is_known[code] = not self._is_smoothing_alone(log_probs[code])
        return log_priors(np.exp(self.class_log_prior_), is_known)


class MultinomialNB(CountingNB):
    """Naive Bayes for counts, such as those of words.

    Each class is a distribution over the columns, from which a row's counts were drawn.
    It takes the parameters of :class:`sklearn.naive_bayes.MultinomialNB`, and `n_jobs`.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        What is added to every count.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Whether the priors are the classes' shares of the weight, or else equal.
    class_prior : array of shape (n_classes,), default=None
        The priors themselves.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    BernoulliNB : The same for whether a word occurs.
    GaussianNB : The same for measurements.

    References
    ----------
    - McCallum and Nigam, "A comparison of event models for naive Bayes text classification", 1998.

    Examples
    --------
    >>> from fastclf import MultinomialNB
    >>> MultinomialNB().fit([[3, 0], [1, 4]], ["ham", "spam"]).predict([[0, 2]]).tolist()
    ['spam']
    """

    _takes_tables = True

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _learn(self, source: RowSource, *, is_first: bool, sums: Any = None) -> None:
        self._update_counts(source, is_first, sums)
        self._update_priors(source, is_first)
        counts, alphas = self.feature_count_, self._alphas(source.shape[1])
        with np.errstate(over="ignore"):
            log_totals = self._log_totals(counts.sum(axis=1), alphas)
        out = np.empty(counts.shape[::-1])  # laid out as sparse rows read it
        self._smooth(multinomial_log_probs, alphas, log_totals, out)
        self.feature_log_prob_, self._has_zero_alpha = out.T, not alphas.all()

    def _is_smoothing_alone(self, log_probs: Array) -> bool:
        if not np.ndim(self.alpha):
            return super()._is_smoothing_alone(log_probs)
        alphas = np.maximum(self.alpha, 0 if self.force_alpha else LEAST_ALPHA)
        alphas = alphas / max(alphas.max(), 1)
        return np.allclose(np.exp(log_probs) * alphas.sum(), alphas, atol=0)

    def _log_scores(self, X: Matrix) -> Array:
        coef = log_probs = self._checked_log_probs(X)
        if getattr(self, "_has_zero_alpha", True):
            coef = np.maximum(coef, LOG_ZERO)
        return linear_log_scores(X, coef, self._log_priors(log_probs), self.n_jobs)


class BernoulliNB(CountingNB):
    """Naive Bayes for columns that are on or off, such as the presence of words.

    Each class has, for each column, a probability that it is on. Absent words count too.
    It takes the parameters of :class:`sklearn.naive_bayes.BernoulliNB`, and `n_jobs`.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        What is added to the counts of both on and off.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that.
    binarize : float or None, default=0.0
        A value above this is on. With None, the values must already lie from 0 to 1.
    fit_prior : bool, default=True
        Whether the priors are the classes' shares of the weight, or else equal.
    class_prior : array of shape (n_classes,), default=None
        The priors themselves.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    MultinomialNB : The same for how often a word occurs.
    BayesNetClassifier : The same for any categories, which may depend on each other.

    References
    ----------
    - McCallum and Nigam, "A comparison of event models for naive Bayes text classification", 1998.

    Examples
    --------
    >>> from fastclf import BernoulliNB
    >>> BernoulliNB().fit([[3, 0], [1, 4]], ["ham", "spam"]).predict([[9, 0]]).tolist()
    ['ham']
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = CountingNB._constraints | {
        "binarize": constraints.NON_NEGATIVE | constraints.NONE
    }

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs

    @property
    def _threshold(self) -> float:
        return NO_THRESHOLD if self.binarize is None else float(self.binarize)

    def _require_range(self, lowest: float, highest: float) -> None:
        if self.binarize is None and (lowest < 0 or highest > 1):
            raise ValueError("With binarize=None, X must lie from 0 to 1. Pass a threshold.")

    def _learn(self, source: RowSource, *, is_first: bool, sums: Any = None) -> None:
        self._update_counts(source, is_first, sums)
        self._update_priors(source, is_first)
        n_classes, n_columns = self.feature_count_.shape
        alphas, chunk_size = self._alphas(n_columns), self._chunk_columns
        log_probs, log_odds = np.empty((2, n_columns, n_classes))  # as sparse rows read them
        off_sums = np.zeros((-(-n_columns // chunk_size), 3, n_classes))
        out = BernoulliTables(log_probs, log_odds, off_sums)
        self._smooth(bernoulli_log_probs, alphas, self.class_count_, out)
        self.feature_log_prob_, self._log_odds = read_only(log_probs).T, log_odds.T
        self._log_prob_all_off = off_sums[:, 0].sum(axis=0)
        form = _LinearForm(self.feature_log_prob_, self._log_odds, self._log_prob_all_off)
        seed_derived(self, form, _LinearForm.of, *form)

    def _log_scores(self, X: Matrix) -> Array:
        require_finite(X, self.n_jobs)
        values = X.data if sparse.issparse(X) else X
        if self.binarize is None:
            self._require_range(values.min(initial=0), values.max(initial=0))
        elif isinstance(X, Table) or is_large(X):
            X = self._bits_of(X)
        else:
            bits = np.empty(values.shape, np.float32)
            np.greater(values, _rounded_down(self._threshold, values.dtype), out=bits)
            X = sparse.csr_array((bits, X.indices, X.indptr), X.shape) if values is not X else bits
        log_probs = self._checked_log_probs(X)
        fitted = getattr(self, "_log_odds", None), getattr(self, "_log_prob_all_off", None)
        form = derived(self, _LinearForm.of, self.feature_log_prob_, *fitted)
        if form.log_probs is not log_probs and not np.array_equal(form.log_probs, log_probs):
            form = _LinearForm.of(log_probs, *fitted)  # they were changed in place
        offsets = form.all_off + self._log_priors(log_probs)
        return linear_log_scores(X, form.log_odds, offsets, self.n_jobs)

    @property
    def _takes_tables(self) -> bool:
        return self.binarize is not None

    def _bits_of(self, X: Matrix) -> Table:
        """Binarize many dense rows, on all threads and to a byte each."""
        bits, pool = np.empty(X.shape, np.uint8), pool_for(self.n_jobs, X.size)
        for span in slices(len(bits), 10 * X.shape[1]):
            rows, size = in_chunks(as_rows(X[span]), pool, 1 + _CHUNK_VALUES // X.shape[1])
            mark_above(pool, span.stop - span.start, size, rows, self._threshold, bits[span])
        return Table(bits, self.n_jobs)


class _LinearForm(NamedTuple):
    """Bernoulli log-probabilities, with the weights and intercepts of their scores."""

    log_probs: Array
    log_odds: Array
    all_off: Array

    @classmethod
    def of(cls, log_probs: Any, log_odds: Any, all_off: Any) -> "_LinearForm":
        """Keep the fitted odds, which are exact near certainty, if `log_probs` agree with them."""
        if not isinstance(log_probs, np.ndarray) or log_probs.flags.writeable:
            log_probs = np.array(log_probs)
        log_on = np.maximum(log_probs, LOG_ZERO, dtype=float)
        if np.shape(log_odds) == log_on.shape:
            with np.errstate(over="ignore"):
                totals = np.exp(log_on) + np.exp(log_on - log_odds)
            if totals.min() > 1 - 1e-9 and totals.max() < 1 + 1e-9:
                return cls(log_probs, log_odds, all_off)
        if not log_on.max() <= 1e-12:
            raise ValueError("feature_log_prob_ must hold logarithms of probabilities, up to 0.")
        with np.errstate(divide="ignore"):
            log_off = np.maximum(np.log(-np.expm1(np.minimum(log_on, 0))), LOG_ZERO)
        return cls(log_probs, log_on - log_off, log_off.sum(axis=1))


def _rounded_down(threshold: float, dtype: Any) -> Any:
    """Return the number of that `dtype` which the same values exceed as exceed `threshold`."""
    rounded = dtype.type(min(threshold, float(np.finfo(dtype).max)))
    return np.nextafter(rounded, dtype.type(-1)) if float(rounded) > threshold else rounded
