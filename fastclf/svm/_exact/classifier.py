"""What `SVC` and `NuSVC` share: a machine for each pair of classes, the vote and probabilities."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from ..._base import constraints, labels
from ..._base.classifier import Classifier
from ..._base.progress import progress
from ..._base.queries import in_blocks
from ..._base.state import fitting, on_snapshot, require_fitted, require_shapes
from ..._base.weights import check_weights, class_weights
from ..._core.jit import Array
from .budget import extra_cache_bytes
from .decision import votes_and_scores
from .dual_coef import PairSolutions
from .machine import SupportVectorMachine
from .one_vs_one import fit_one_vs_one
from .pair_options import OneVsOneOptions
from .probability import couple
from .problem import SmoParams
from .training import (
    RowCosts,
    TrainingMatrix,
    in_bytes,
    in_local_order,
    refuse_too_many_classes,
    training_matrix,
    training_rows,
)


class PairwiseClassifier(Classifier, SupportVectorMachine):
    """A support vector classifier, one class against each other."""

    _support_weights: Array

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **SupportVectorMachine._constraints,
        # scikit-learn's default, which arrives with its `get_params()`.
        "probability": constraints.BOOLEAN | constraints.one_of("deprecated"),
        "decision_function_shape": constraints.one_of("ovr", "ovo"),
        "break_ties": constraints.BOOLEAN,
    }

    def _has_probability(self) -> bool:
        if self.probability in (False, "deprecated"):
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem of each pair of classes.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The training rows. For a precomputed kernel, their square Gram matrix. For a callable,
            any sequence of samples that it takes.
        y : array-like of shape (n_samples,)
            Each row's class.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's cost. None means 1.

        Returns
        -------
        self
            The fitted model.
        """
        X = self._begin_fit(X)
        n_rows = self.shape_fit_[0]
        self.classes_, codes = labels.encode_labels(y, n_rows, n_jobs=self.n_jobs)
        self._solve(X, codes, check_weights(sample_weight, n_rows))
        return self

    @in_blocks
    def decision_function(self, X: Any) -> Array:
        """Return a score for each class, or the decision of each pair.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            For two classes one decision, which favours the second. Otherwise each class's votes
            plus a tie-breaker or, under "ovo", decisions that favour each pair's first class.
        """
        require_fitted(self)
        if (n_classes := len(self.classes_)) == 2:
            return self._map_decisions(X, lambda decisions: decisions[0])
        if self.decision_function_shape == "ovo":
            return self._map_decisions(X, np.transpose)
        return self._map_decisions(X, lambda own: votes_and_scores(own, n_classes, self.n_jobs)[1])

    @in_blocks
    def predict(self, X: Any) -> Array:
        """Return the class that wins the most of its pairs, for each row.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            A label from `classes_` for each row.
        """
        require_fitted(self)
        return self.classes_[self._map_decisions(X, self._predictions)]

    @available_if(_has_probability)
    @in_blocks
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability. It needs a fit with `probability=True`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Rows that sum to 1. They follow the classes' real shares, whatever `class_weight` is,
            so the likeliest class may differ from what `predict` returns.
        """
        require_fitted(self)
        if self._sigmoids is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        require_shapes(self, classes_=self._present.shape, intercept_=(len(self._sigmoids),))
        sigmoids, present = self._sigmoids * [self._sign, 1], self._present
        return self._map_decisions(X, lambda own: couple(own, sigmoids, present, self.n_jobs))

    @available_if(_has_probability)
    @on_snapshot
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The natural logarithms, in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def _sign(self) -> int:
        """A pair's decision favours its first class, but scikit-learn's binary one the second."""
        return -1 if len(self.classes_) == 2 else 1

    @property
    def _nu(self) -> float | None:
        """The ν of each pair's problem, if it has one."""
        return None

    def _cost(self, codes: Array, weights: Array) -> float:
        """Return the cost of a unit of weight, given each row's weight with its class's."""
        raise NotImplementedError

    def _solve(self, X: Any, codes: Array, weights: Array, start: Array | None = None) -> None:
        """Solve all pairs, from zero or from the dual coefficients `start`, and keep the model."""
        settings, data = self._settings(), self._row_costs(codes, weights)
        has_begun = start is not None and start.any()
        earlier = self._kernel_params if has_begun and isinstance(self.gamma, str) else None
        matrix = training_matrix(self, X, weights, data.costs, earlier.gamma if earlier else None)
        # Under ν, `tol` is relative to a solution that isn't known yet.
        solved = matrix if self._nu else in_bytes(matrix, X, data, self)
        solved, data = in_local_order(solved, data, self.n_jobs)
        sizes = [len(rows) for rows in data.by_class]
        with (
            extra_cache_bytes(self, solved.float32 or solved.exact, sizes) as extra,
            self._solving(settings, start, self.verbose) as options,
        ):
            solved = solved._replace(cache_bytes=solved.cache_bytes + extra)
            solutions = fit_one_vs_one(solved, data, options)
        self._keep(self._reader(X), data, matrix, solutions)
        self._check_convergence(solutions.pairs)

    def _row_costs(self, codes: Array, weights: Array) -> RowCosts:
        """Set `class_weight_`, and return each row's cost."""
        refuse_too_many_classes(type(self).__name__, len(self.classes_), len(codes))
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes, weights)
        C = self._cost(codes, weights * self.class_weight_[codes])
        return training_rows(codes, self.class_weight_, weights, C)

    @contextlib.contextmanager
    def _solving(
        self, settings: SmoParams, start: Array | None, verbose: int
    ) -> Iterator[OneVsOneOptions]:
        """Yield how to solve the pairs, with a bar that lasts as long as the block."""
        seed, n_pairs = None, math.comb(len(self.classes_), 2)
        if hasattr(self, "predict_proba"):
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        with progress(verbose, type(self).__name__, n_pairs, "pairs") as advance:
            yield OneVsOneOptions(settings, start, seed, self.n_jobs, advance, self._nu)

    def _keep(
        self,
        read: Callable[[Array], Any],
        data: RowCosts,
        matrix: TrainingMatrix,
        solutions: PairSolutions,
    ) -> None:
        """Set the fitted attributes. `read` returns the training rows of some numbers."""
        self._present = np.array([len(rows) > 0 for rows in data.by_class])
        (self.support_, dual_coef), pairs = solutions.support(), solutions.pairs
        codes, self._support_weights = data.codes[self.support_], data.weights[self.support_]
        self.n_support_ = np.bincount(codes, minlength=len(self.classes_)).astype(np.int32)
        self._sigmoids = None
        if hasattr(self, "predict_proba"):
            self._sigmoids = np.stack([pairs["slope"], pairs["offset"]], 1)
        self.intercept_ = self._sign * pairs["intercept"]
        weights = {pair: self._sign * own for pair, own in solutions.weights.items()}
        self._keep_support(read, matrix, dual_coef if self._sign > 0 else -dual_coef, weights)

    def _predictions(self, decisions: Array) -> Array:
        """Return each row's class code, given the decisions (pairs, rows)."""
        if len(self.classes_) == 2:
            return (decisions[0] > 0).astype(np.intp)
        votes, scores = votes_and_scores(decisions, len(self.classes_), self.n_jobs)
        return (scores if self.break_ties else votes).argmax(axis=1)
