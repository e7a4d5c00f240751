"""The Hopfield classifier: real-valued rows, classified by the pattern that they recall."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .._base import constraints, labels
from .._base.blocks import open_table
from .._base.classifier import Classifier
from .._base.inputs import check_table
from .._base.memory import require_memory
from .._base.progress import no_progress, progress
from .._base.queries import in_blocks
from .._base.state import fitting, require_fitted, require_shapes
from .._base.weights import check_weights, class_weights, require_some_weight
from .._core.jit import Array
from .._core.rows import Matrix
from ._dense import DenseMemory, pack_bits
from ._kernels.dynamics import Dynamics
from ._matrix import MatrixMemory
from ._projection import N_PROJECTIONS, column_weights, projected_spins, suits_projection
from ._recall import CONSTRAINTS, RULES, Memory, recall, warn_if_not_converged
from ._thermometer import quantile_thresholds, thermometer_spins

# With the bits that most prototypes share, Hebb's rule merges them all into one memory.
_MOST_AGREEMENT = 0.6


class HopfieldClassifier(Classifier):
    """A classifier that recalls each row's bits in a Hopfield memory.

    A row gets the class of the stored pattern that is nearest to its final state. Patterns that
    are equally near vote, each with its weight.

    Parameters
    ----------
    rule : {"dense", "hebb", "storkey", "pseudo_inverse"}, default="dense"
        "dense" stores every row. The others store one prototype a class, the majority of each bit.
    encoding : {"auto", "thermometer", "projection"}, default="auto"
        How a row becomes bits: by thresholds on each column, or as the signs of 4,096 random
        projections. "auto" projects rows that are mostly zeros, such as text.
    n_thresholds : int, default=4
        The thermometer's bits for a column, at evenly spaced quantiles.
    beta : float, default=1.0
        How sharply the "dense" energy favours the nearest rows. At most 10.
    max_sweeps : int, default=100
        The most times that recall updates each unit.
    class_weight : dict or "balanced", default=None
        Factors on the rows' weights, by class. "balanced" gives all classes the same total.
    verbose : int, default=0
        Whether to show a progress bar in `fit`.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    encoding_ : {"thermometer", "projection"}
    thresholds_ : ndarray of shape (n_features, n_thresholds)
        Under "projection", it has no columns.
    n_memories_ : int
        The distinct pairs of a pattern and a class that are stored.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    HopfieldNetwork : The memory itself, for rows of bits.
    KNeighborsClassifier : A vote of the nearest rows, without bits or recall.

    References
    ----------
    - Hopfield, "Neural networks and physical systems with emergent collective computational
      abilities", 1982.
    - Demircigil, Heusel, Löwe, Upgang and Vermet, "On a model of associative memory with huge
      storage capacity", 2017.
    - Charikar, "Similarity estimation techniques from rounding algorithms", 2002.

    Examples
    --------
    >>> from fastclf import HopfieldClassifier
    >>> X = [[1, 9], [2, 8], [3, 7], [7, 3], [8, 2], [9, 1]]
    >>> HopfieldClassifier().fit(X, ["a", "a", "a", "b", "b", "b"]).predict([[0, 10]]).tolist()
    ['a']
    """

    classes_: Array
    _memory: Memory
    _patterns: DenseMemory  # which vote. Under the dense rule, they are the memory.
    _pattern_codes: Array  # their classes
    _column_weights: Array | None  # of the projection
    _kept_units: Array | None  # of the code, if not all

    _constraints: ClassVar[dict[str, constraints.Constraint]] = CONSTRAINTS | {
        "rule": constraints.one_of(*RULES),
        "encoding": constraints.one_of("auto", "thermometer", "projection"),
        "n_thresholds": constraints.integer(1),
    }

    def __init__(
        self,
        rule: str = "dense",
        *,
        encoding: str = "auto",
        n_thresholds: int = 4,
        beta: float = 1.0,
        max_sweeps: int = 100,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.rule = rule
        self.encoding = encoding
        self.n_thresholds = n_thresholds
        self.beta = beta
        self.max_sweeps = max_sweeps
        self.class_weight = class_weight
        self.verbose = verbose
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the encoding, and store the rows' bits or each class's prototype.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A row's weight counts as that many copies of it. None means 1 for all.

        Returns
        -------
        self
            The fitted classifier.
        """
        X = open_table(self, X, reset=True)
        self.classes_, codes = labels.encode_labels(y, X.shape[0])
        weights = check_weights(sample_weight, X.shape[0])
        weights *= class_weights(self.class_weight, self.classes_, codes, weights)[codes]
        require_some_weight(weights)
        rows = np.flatnonzero(weights)
        codes, weights = codes[rows], weights[rows] / weights.max()
        self._fit_encoding(X, rows, weights)
        self._thresholds_shape, self._n_classes = self.thresholds_.shape, len(self.classes_)
        self._kept_units = None
        if self.rule == "dense":
            self._store_rows(X, rows, codes, weights)
        else:
            self._store_prototypes(X, rows, codes, weights)
        self.n_memories_ = len(self._pattern_codes)
        return self

    @in_blocks
    def predict(self, X: Any) -> Array:
        """Return the class of the patterns nearest to each row's final state.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        predictions = self._vote_shares(X).argmax(axis=1)
        return self.classes_[predictions]

    @in_blocks
    def predict_proba(self, X: Any) -> Array:
        """Return each class's share of the vote of those patterns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The shares, in the order of `classes_`: mostly 0 or 1, and not calibrated.
        """
        return self._vote_shares(X)

    @property
    def encoding_(self) -> str:
        """The encoding in use, which is never "auto"."""
        require_fitted(self)
        return "thermometer" if self._column_weights is None else "projection"

    def _fit_encoding(self, X: Matrix, rows: Array, weights: Array) -> None:
        """Choose the encoding, and find its thresholds or its columns' weights."""
        n_columns, n_thresholds = X.shape[1], int(self.n_thresholds)
        is_projected = self.encoding == "projection" or (
            self.encoding == "auto" and suits_projection(X, rows, weights)
        )
        n_units = N_PROJECTIONS if is_projected else n_columns * n_thresholds
        n_bytes = 32 * n_columns + n_units * (8 + len(rows) / 2)
        require_memory(n_bytes, "The rows' bits", "Use fewer rows, columns or thresholds.")
        with progress(self.verbose, "HopfieldClassifier", n_columns, "columns") as advance:
            if is_projected:
                self.thresholds_ = np.empty((n_columns, 0))
                self._column_weights = column_weights(X, rows, weights)
                advance(n_columns)
            else:
                self.thresholds_ = quantile_thresholds(X, rows, weights, n_thresholds, advance)
                self._column_weights = None

    def _spins(self, X: Matrix, rows: Array) -> Iterator[tuple[slice, Array]]:
        """Yield each slice of `rows`, and the int8 spins of the units that are kept."""
        if self._column_weights is None:
            blocks = thermometer_spins(X, rows, self.thresholds_)
        else:
            blocks = projected_spins(X, rows, self._column_weights, self.n_jobs)
        for span, spins in blocks:
            yield span, spins if self._kept_units is None else spins.take(self._kept_units, axis=1)

    def _store_rows(self, X: Matrix, rows: Array, codes: Array, weights: Array) -> None:
        """Store each distinct pair of a pattern and a class, with its rows' summed weight."""
        words = np.vstack([pack_bits(spins) for _, spins in self._spins(X, rows)])
        pairs = np.column_stack([words, codes])
        _, firsts, inverse = np.unique(pairs.view(f"V{pairs[0].nbytes}").ravel(), True, True)
        words, self._pattern_codes = np.ascontiguousarray(words[firsts].T), codes[firsts]
        # A probe stops at the first pattern that it meets. Neighbouring rows may be one bit apart,
        # and the heavier would draw in all the others.
        n_units = self.thresholds_.size or N_PROJECTIONS
        self._memory = self._patterns = DenseMemory(
            words, np.bincount(inverse, weights), stop_overlap=n_units
        )

    def _store_prototypes(self, X: Matrix, rows: Array, codes: Array, weights: Array) -> None:
        """Store one pattern for each class that has weight: the weighted majority of each bit."""
        weight_sums = np.bincount(codes, weights)
        indicators = sparse.csc_array((weights, (codes, np.arange(len(rows)))))
        sums = sum(indicators[:, span] @ spins for span, spins in self._spins(X, rows))
        self._pattern_codes = seen = np.flatnonzero(weight_sums)
        # An even split is off, whatever the rounding of the weights.
        prototypes = np.where(sums > 1e-12 * weight_sums[:, None], 1, -1)[seen].astype(np.int8)
        is_split = np.abs(prototypes.mean(axis=0)) <= _MOST_AGREEMENT
        if self.rule == "hebb" and is_split.any():
            self._kept_units, prototypes = np.flatnonzero(is_split), prototypes[:, is_split]
        memory = MatrixMemory.empty(self.rule, prototypes.shape[1])
        self._memory = memory.with_patterns(prototypes, self.n_jobs, no_progress)
        words = np.ascontiguousarray(pack_bits(prototypes).T)
        self._patterns = DenseMemory(words, weight_sums[seen])

    def _vote_shares(self, X: Any) -> Array:
        """Check the rows, recall them, and return the classes' shares of each vote."""
        require_fitted(self)
        constraints.check_parameters(self)  # those of recall may have been set since the fit
        require_shapes(self, thresholds_=self._thresholds_shape, classes_=(self._n_classes,))
        X = check_table(self, X, reset=False)
        votes, outcomes = np.zeros((X.shape[0], len(self.classes_))), np.empty(X.shape[0], np.intp)
        dynamics = Dynamics(int(self.max_sweeps))
        for span, spins in self._spins(X, np.arange(X.shape[0])):
            result = recall(self._memory, spins, dynamics, beta=self.beta, n_jobs=self.n_jobs)
            outcomes[span] = result.outcomes
            self._patterns.add_votes(self._pattern_codes, result.states, votes[span], self.n_jobs)
        warn_if_not_converged(outcomes, self.max_sweeps, stacklevel=3)
        return votes / votes.sum(axis=1, keepdims=True)
