"""Conjugate gradients on the support vectors, for the squared hinge's dual where descent stalls.

Like rows with unlike labels need α that grow together up to about C, and a step on one α moves them
only by about 1. Such directions are few, so conjugate gradients find them all in a few passes.
"""

import threading

import numpy as np

from .._base.normal import conjugate_gradients, dot
from .._base.slicing import slices
from .._core.jit import Array
from ._kernels.dual import DualData, OneVsRestDual, add_rows, score_rows

_MOST_STEPS, _TOL = 30, 0.03
_STEP_LENGTHS = 1, 1 / 3, 1 / 9, 1 / 27


def add_all_rows(examples: DualData, factors: Array, coefs: Array) -> None:
    """Add Σ factor [x, constant] to `coefs`."""
    for span in slices(len(factors), 20 * examples.X.size / len(factors)):
        add_rows(examples, span.start, span.stop, factors, coefs)


class Support:
    """The dual in the α that are above 0, where it is quadratic."""

    def __init__(self, examples: DualData, dual: OneVsRestDual, stop: threading.Event) -> None:
        self._examples, self._dual, self._stop = examples, dual, stop
        self._rows = rows = np.flatnonzero(dual.alphas)
        is_positive = examples.codes[rows] == dual.label
        self._signs = np.where(is_positive, 1.0, -1.0)
        self._ridges = 0.5 / (examples.costs[rows] * np.where(is_positive, dual.positive_weight, 1))
        self._n_visits = 0

    def improve(self, most_visits: int) -> int:
        """Step toward its minimum, with no α below 0. Return the visits to rows that it took."""
        dual, rows, ridges = self._dual, self._rows, self._ridges
        alphas, diagonal = dual.alphas[rows], self._examples.norms[rows] + ridges
        slopes = 1 - self._margins(dual.coefs) - ridges * alphas
        n_steps = min(_MOST_STEPS, most_visits // max(len(rows), 1))
        direction, _ = conjugate_gradients(
            self._product, slopes, lambda own: own / diagonal, _TOL, n_steps
        )
        for length in _STEP_LENGTHS:
            changes = np.maximum(length * direction, -alphas)
            shift = self._sum(changes)
            if dot(changes, 2 * slopes - ridges * changes) > dot(shift, shift):
                dual.alphas[rows] += changes
                dual.coefs[:] += shift
                break
        return self._n_visits

    def _product(self, vector: Array) -> Array:
        if self._stop.is_set():
            return 0 * vector  # which ends the iteration
        return self._margins(self._sum(vector)) + self._ridges * vector

    def _sum(self, alphas: Array) -> Array:
        """Return Σ α y z."""
        factors, coefs = np.zeros_like(self._dual.alphas), np.zeros_like(self._dual.coefs)
        factors[self._rows] = self._signs * alphas
        add_all_rows(self._examples, factors, coefs)
        return coefs

    def _margins(self, coefs: Array) -> Array:
        X, scores = self._examples.X, np.empty(len(self._rows))
        for span in slices(len(scores), 20 * X.size / X.shape[0]):
            score_rows(self._examples, self._rows[span], coefs, scores[span])
        self._n_visits += len(scores)
        return self._signs * scores
