"""The linear problem with w ≥ 0, by L-BFGS-B. All units share each pass over the rows."""

import numpy as np
from scipy import optimize

from ..._base.inputs import require_finite_squares
from ..._base.memory import require_memory
from ..._base.normal import dot
from ..._base.progress import Advance
from ..._base.source import RowSource
from ..._base.wide import column_moments
from ..._core.jit import Array
from .systems import LinearProblem
from .wide import ShiftedRows, class_signs, origin_of

_MOST_STEPS = 15000
_LEAST_TOL = 1e-7  # below which the objective's rounding hides any gain


def solve_positive(
    source: RowSource, problem: LinearProblem, advance: Advance
) -> tuple[Array, Array, float]:
    """Return w, b, and the projected gradient as a share of the first, or 0 if it is rounding."""
    signs, ridge, total = class_signs(source), 1 / problem.C, source.weight_sums.sum()
    require_memory(400 * len(signs) * source.shape[1], "L-BFGS-B", "Drop the empty columns.")
    mean, squares, at_mean = origin_of(source, source.reduce(column_moments), problem.has_intercept)
    require_finite_squares(squares)
    rows = ShiftedRows.of(source, mean, squares / total)
    centre, targets = mean - rows.shift, signs.T - at_mean
    # In these units the Hessian of the mean loss has a diagonal of 1.
    units = np.sqrt(total / np.where(squares > 0, squares + ridge, np.inf))

    def gradient(scaled: Array) -> Array:
        coef = scaled.reshape(len(signs), -1) * units
        sums, totals = rows.sum_multiples(coef, -targets - dot(coef, centre))
        return ((sums - totals[:, None] * centre + ridge * coef) * units / total).ravel()

    def loss_and_gradient(scaled: Array) -> tuple[float, Array]:
        slopes = gradient(scaled)
        return float(dot(scaled, slopes + first)) / 2, slopes

    first = gradient(start := np.zeros(len(signs) * len(mean)))
    size, most = np.abs(first).max() or 1.0, problem.max_iter or _MOST_STEPS
    options = {"gtol": problem.tol * size, "ftol": 0, "maxiter": most, "maxfun": 20 * most}
    bounds = optimize.Bounds(0, np.inf)
    found = optimize.minimize(
        loss_and_gradient, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options
    )
    residual = float(np.abs(np.minimum(found.jac, found.x)).max() / size)
    advance(source.shape[0], residual=residual)
    coef = found.x.reshape(len(signs), -1) * units
    return coef, at_mean - dot(coef, mean), residual if residual > _LEAST_TOL else 0.0
