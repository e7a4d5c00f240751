"""Mending the solution of normal equations whose rounding has hidden a column.

Sums of squares lose the difference of two columns once it is about 1e-7 of their spread, as with
the start and the end of a short event. Products with the rows themselves still have it. So
conjugate gradients run on those, preconditioned by the factor, and need a step or two for each
hidden column.
"""

import functools
import warnings

import numpy as np
from scipy import linalg

from ..._base import symmetric
from ..._base.normal import conjugate_gradients, dot
from ..._base.source import RowSource
from ..._core.jit import Array
from .systems import LinearProblem, NormalEquations
from .wide import ShiftedRows, class_signs

# A pivot over its column's squares, below which fewer than six of its digits are right, or four.
_ROUGH, _LOST = 1e-10, 1e-12
_TOL, _MOST_STEPS = 1e-7, 50


def needs_refining(equations: NormalEquations, factor: Array) -> bool:
    """Tell whether a column is nearly a combination of those before it, by the `factor`."""
    return bool((factor.diagonal() ** 2 < _ROUGH * equations.squares).any())


def warn_of_lost_columns(equations: NormalEquations, factor: Array) -> None:
    """Warn a stream, which has no rows to refine on."""
    if len(lost := np.flatnonzero(factor.diagonal() ** 2 < _LOST * equations.squares)):
        warnings.warn(
            f"partial_fit keeps only sums, in which column {lost[0]} is within rounding of a "
            "combination of those before it. If the difference matters, pass that in its place, "
            "or use fit. If not, drop the column.",
            linalg.LinAlgWarning,
            stacklevel=6,
        )


def refine(
    source: RowSource,
    equations: NormalEquations,
    factor: Array,
    problem: LinearProblem,
    coef: Array,
) -> tuple[Array, Array]:
    """Return w and b, from the `coef` that the `factor` of the source's `equations` gave."""
    mean, variances = equations.mean, equations.squares / source.weight_sums.sum()
    rows = ShiftedRows.of(source, mean, variances)
    centre, signs = mean - rows.shift, class_signs(source)
    mean_signs = np.average(signs, axis=1, weights=source.weight_sums) * problem.has_intercept

    def gradient(vector: Array, targets: Array) -> Array:
        sums, totals = rows.sum_multiples(vector[None], -targets[:, None] - dot(vector, centre))
        return sums[0] - totals[0] * centre + vector / problem.C

    product = functools.partial(gradient, targets=np.zeros(source.n_classes))
    precondition, coef = functools.partial(symmetric.solve, factor), coef.copy()
    for own, targets in zip(coef, signs - mean_signs[:, None], strict=True):
        rhs = gradient(own, targets)
        own -= conjugate_gradients(product, rhs, precondition, _TOL, _MOST_STEPS)[0]
    return coef, mean_signs - dot(coef, mean)
