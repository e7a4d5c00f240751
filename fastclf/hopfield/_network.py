"""The Hopfield network: the estimator that stores patterns and recalls them."""

from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state

from .._base import constraints
from .._base.progress import Advance, progress
from .._base.state import fitting, on_snapshot, require_fitted, require_unchanged
from .._core.jit import Array
from ._auto import best_memory
from ._dense import DenseMemory
from ._encoding import SpinEncoding, to_spins
from ._kernels.dynamics import FIXED_POINT, Dynamics, Probes
from ._matrix import MatrixMemory
from ._recall import (
    CONSTRAINTS,
    RULES,
    Memory,
    RecallTrace,
    empty_memory,
    recall,
    warn_if_not_converged,
)


class HopfieldNetwork(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A content-addressable memory: it completes and corrects the patterns that it has stored.

    Patterns are rows of ±1, of 0/1 or of booleans. Probes and results use the same encoding.

    Parameters
    ----------
    rule : {"auto", "hebb", "storkey", "pseudo_inverse", "dense"}, default="auto"
        "auto" is "hebb" if all stored patterns are then fixed points, or else "pseudo_inverse" if
        that gives them wide basins, or else "dense". The rest are in the order of their capacity.
        "dense" keeps the patterns, and has no weights.
    beta : float, default=1.0
        How sharply the "dense" energy favours the nearest patterns. At most 10.
    update : {"asynchronous", "synchronous"}, default="asynchronous"
        Whether a sweep updates the units one after another, in order, or all at once.
    temperature : float, default=0.0
        Above 0, a unit takes each value with its Boltzmann probability, and all sweeps run.
    max_sweeps : int, default=100
        The most times that recall updates each unit.
    random_state : int, RandomState or None, default=None
        The seed of the thermal noise.
    verbose : int, default=0
        Whether to show a progress bar while storing.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    rule_ : str
        The rule in use. Under "auto", `partial_fit` may change it.
    weights_ : ndarray of shape (n_units, n_units)
        Symmetric, with a zero diagonal. Not for the "dense" rule.
    patterns_ : ndarray of shape (n_patterns, n_units)
        Under the "dense" and "auto" rules only.
    n_patterns_ : int
    n_features_in_ : int
        The number of units.
    feature_names_in_ : ndarray of str, if the patterns had column names

    See Also
    --------
    HopfieldClassifier : Classifies real-valued rows with such a memory.

    References
    ----------
    - Hopfield, "Neural networks and physical systems with emergent collective computational
      abilities", 1982.
    - Personnaz, Guyon and Dreyfus, "Information storage and retrieval in spin-glass like neural
      networks", 1985.
    - Storkey, "Increasing the capacity of a Hopfield network without sacrificing functionality",
      1997.
    - Demircigil, Heusel, Löwe, Upgang and Vermet, "On a model of associative memory with huge
      storage capacity", 2017.

    Examples
    --------
    >>> from fastclf import HopfieldNetwork
    >>> memory = HopfieldNetwork().fit([[1, 1, 1, 1, 0, 0, 0, 0], [1, 0, 1, 0, 1, 0, 1, 0]])
    >>> memory.recall([[0, 1, 1, 1, 0, 0, 0, 0]]).tolist()
    [[1, 1, 1, 1, 0, 0, 0, 0]]
    """

    _memory: Memory
    _patterns: DenseMemory | None  # those that "auto" keeps beside weights
    _encoding: SpinEncoding
    n_patterns_: int

    _constraints: ClassVar[dict[str, constraints.Constraint]] = CONSTRAINTS | {
        "rule": constraints.one_of("auto", *RULES),
        "update": constraints.one_of("asynchronous", "synchronous"),
        "temperature": constraints.NON_NEGATIVE,
    }

    def __init__(
        self,
        rule: str = "auto",
        *,
        beta: float = 1.0,
        update: str = "asynchronous",
        temperature: float = 0.0,
        max_sweeps: int = 100,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.rule = rule
        self.beta = beta
        self.update = update
        self.temperature = temperature
        self.max_sweeps = max_sweeps
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @fitting
    def fit(self, patterns: Any, y: Any = None) -> Self:
        """Store these patterns, forgetting any earlier ones.

        Parameters
        ----------
        patterns : {array-like, sparse matrix} of shape (n_patterns, n_units)
            Rows of ±1, of 0/1 or of booleans.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted memory.
        """
        return self._store(patterns, reset=True)

    @fitting
    def partial_fit(self, patterns: Any, y: Any = None) -> Self:
        """Store more patterns, which gives the memory of `fit` on all patterns so far.

        Parameters
        ----------
        patterns : {array-like, sparse matrix} of shape (n_patterns, n_units)
            Rows in the encoding of the earlier ones.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted memory.
        """
        return self._store(patterns, reset=not hasattr(self, "n_patterns_"))

    @on_snapshot
    def recall(self, probes: Any, clamp: Any = False) -> Array:
        """Return the state that each probe converges to.

        Parameters
        ----------
        probes : {array-like, sparse matrix} of shape (n_probes, n_units)
            The starting states, in the encoding of the patterns. NaN marks an unknown unit.
        clamp : bool or array-like of shape (n_units,) or (n_probes, n_units), default=False
            True holds all known units as they are. A boolean mask holds those that it marks.

        Returns
        -------
        ndarray of shape (n_probes, n_units)
            The final states, in that encoding. They are floats if any unit was unknown.
        """
        states, result = self._run(probes, clamp, traces=False)
        if not self.temperature:
            warn_if_not_converged(result.outcomes, self.max_sweeps, stacklevel=2)
        return states

    @on_snapshot
    def transform(self, X: Any) -> Array:
        """Return `recall(X)`, so that the memory can clean up rows in a pipeline.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_probes, n_units)
            Rows in the encoding of the patterns. NaN marks an unknown unit.

        Returns
        -------
        ndarray of shape (n_probes, n_units)
            The state that each converges to.
        """
        return self.recall(X)

    @on_snapshot
    def recall_trace(self, probes: Any, clamp: Any = False) -> RecallTrace:
        """Recall the probes, and report how each one converged instead of warning.

        Parameters
        ----------
        probes : {array-like, sparse matrix} of shape (n_probes, n_units)
            The starting states, in the encoding of the patterns. NaN marks an unknown unit.
        clamp : bool or array-like of shape (n_units,) or (n_probes, n_units), default=False
            True holds all known units as they are. A boolean mask holds those that it marks.

        Returns
        -------
        RecallTrace
            Each probe's final state, number of sweeps, outcome and energies.
        """
        states, result = self._run(probes, clamp, traces=True)
        converged = result.outcomes == FIXED_POINT
        return RecallTrace(states, result.n_sweeps, converged, result.energies[:, 1:])

    @on_snapshot
    def energy(self, states: Any) -> Array:
        """Return the energy of each state.

        Parameters
        ----------
        states : {array-like, sparse matrix} of shape (n_states, n_units)
            Rows in the encoding of the patterns. NaN counts as a spin of 0.

        Returns
        -------
        ndarray of shape (n_states,)
            For the spins s of each row, -½ sᵀWs, or under "dense" -log(Σ exp(β ξ·s)) / β.
        """
        spins, no_sweeps = self._check_probes(states)[0], Dynamics(n_sweeps=0)
        result = recall(
            self._memory, spins, no_sweeps, beta=self.beta, n_jobs=self.n_jobs, traces=True
        )
        return result.energies[:, 0]

    @property
    def rule_(self) -> str:
        """The rule in use, which is never "auto"."""
        require_fitted(self, "n_patterns_")
        return self._memory.rule if isinstance(self._memory, MatrixMemory) else "dense"

    @property
    @on_snapshot
    def weights_(self) -> Array:
        """The weight matrix, of shape (n_units, n_units)."""
        require_fitted(self, "n_patterns_")
        if not isinstance(self._memory, MatrixMemory):
            raise AttributeError(
                "The dense rule keeps patterns_, and no weights_. For weights, though they may "
                "correct fewer errors, use rule='pseudo_inverse'."
            )
        return self._memory.weights()

    @property
    @on_snapshot
    def patterns_(self) -> Array:
        """The stored patterns, of shape (n_patterns, n_units)."""
        require_fitted(self, "n_patterns_")
        if not isinstance(patterns := self._patterns or self._memory, DenseMemory):
            raise AttributeError(f"rule={self.rule_!r} keeps weights_, and no patterns_.")
        return self._encoding.from_spins(patterns.spins(self.n_features_in_), self.n_jobs)

    def _store(self, patterns: Any, *, reset: bool) -> Self:
        """Check the patterns, and add them to the memory, or with `reset` to an empty one."""
        require_unchanged(self, "rule", reset=reset)
        spins, self._encoding = to_spins(self, patterns, None if reset else self._encoding)
        if reset:
            self._memory = empty_memory(self.rule, spins.shape[1])
            self._patterns, self.n_patterns_ = None, 0
        with progress(self.verbose, "HopfieldNetwork", len(spins), "patterns") as advance:
            if self.rule == "auto":
                self._store_by_best_rule(spins, advance)
            else:
                self._memory = self._memory.with_patterns(spins, self.n_jobs, advance)
        self.n_patterns_ += len(spins)
        return self

    def _store_by_best_rule(self, spins: Array, advance: Advance) -> None:
        """Add the patterns by the rule that suits all so far, and keep them for a later change."""
        earlier = self._patterns or cast(DenseMemory, self._memory)
        patterns = earlier.with_patterns(spins, self.n_jobs, advance)
        self._memory = best_memory(self._memory, patterns, spins, self.n_jobs)
        self._patterns = None if self._memory is patterns else patterns

    def _check_probes(self, probes: Any) -> tuple[Array, SpinEncoding]:
        """Return the probes' spins, and the encoding for their results."""
        require_fitted(self, "n_patterns_")
        constraints.check_parameters(self)  # those of recall may have been set since the fit
        return to_spins(self, probes, self._encoding, allow_nan=True)

    def _run(self, probes: Any, clamp: Any, *, traces: bool) -> tuple[Array, Probes]:
        """Recall the probes. Return their final states in the user's encoding, and the details."""
        spins, encoding = self._check_probes(probes)
        has_unknowns, clamped = not spins.all(), _clamped_units(clamp, spins)
        key = check_random_state(self.random_state).randint(2**31 - 1) if self.temperature else 0
        is_synchronous = self.update == "synchronous"
        result = recall(
            self._memory,
            spins,
            Dynamics(int(self.max_sweeps), is_synchronous, float(self.temperature), int(key)),
            beta=self.beta,
            n_jobs=self.n_jobs,
            clamped=clamped,
            traces=traces,
        )
        return encoding.from_spins(spins, self.n_jobs, as_floats=has_unknowns), result


def _clamped_units(clamp: Any, spins: Array) -> Array | None:
    """Check `clamp`, and return which known units it holds, or None if it marks none."""
    mask = np.asarray(clamp)
    if mask.dtype != bool or mask.shape not in ((), spins.shape[1:], spins.shape):
        raise ValueError(
            f"clamp must be a bool, or booleans of shape {spins.shape[1:]} or {spins.shape}. "
            f"Got {mask.dtype} of shape {mask.shape}."
        )
    return np.ascontiguousarray((spins != 0) & mask) if mask.any() else None
