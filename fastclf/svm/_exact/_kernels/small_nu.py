"""The ν problem of a pair whose whole Gram matrix is at hand. See `nu_pair` for the problem."""

from ...._core.jit import Array, inline, inner
from .solve import set_coef, smo_steps_by_sign
from .state import Variables, split_by_sign
from .survey import snap_to_bounds, survey_signs

# Of the largest coefficient times the largest K(x, x). Such a margin is clear of its floor.
_SAFE_MARGIN = 1e-3
_ROUGH_CUT = 0.01  # of the violation, before the margin is looked at again


@inner
def solve_nu(
    variables: Variables,
    problem: tuple[Array, Array, Array, float],
    sign_bounds: Array,
    tol: float,
    most: int,
) -> tuple[int, bool, float, float]:
    """Solve from zero, given y, the Gram matrix, its diagonal and ν. `sign_bounds` is scratch.

    Returns the steps, whether they reach `tol` with a safe margin, the violation and the intercept.
    If they do, all is divided by the margin, which leaves the variables as those of an `SVC`.
    """
    (coef, neg_gradient, lower, upper), (y, gram, diagonal, nu) = variables, problem
    n, n_steps = len(y), 0
    least_margin = _SAFE_MARGIN * _start(variables, n, gram, nu)
    split_by_sign(variables, sign_bounds)
    while True:
        snap_to_bounds(variables, n)
        _, intercept, margin, Gmax, Gmin = survey_signs(variables, sign_bounds, n)
        if margin > least_margin and Gmax - Gmin < tol * margin:
            break
        own_tol = max(_ROUGH_CUT * (Gmax - Gmin), tol * margin)
        more = smo_steps_by_sign(variables, sign_bounds, n, gram, diagonal, own_tol, most - n_steps)
        n_steps += more
        if not more or margin + Gmax - Gmin < least_margin:
            return n_steps, False, 0.0, 0.0
    for i in range(n):
        coef[i], lower[i], upper[i] = coef[i] / margin, lower[i] / margin, upper[i] / margin
        neg_gradient[i] = y[i] + neg_gradient[i] / margin
    return n_steps, True, (Gmax - Gmin) / margin, intercept / margin


@inline
def _start(variables: Variables, n: int, gram: Array, nu: float) -> float:
    """Fill each sign's first variables. Return the most that one adds to a decision."""
    _, neg_gradient, lower, upper = variables
    positive, negative, cost, size = 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        positive, negative, neg_gradient[i] = positive + upper[i], negative - lower[i], 0.0
        cost, size = max(cost, upper[i] - lower[i]), max(size, abs(gram[i, i]))
    # A fold may have too little of one class for ν.
    each = min(nu * (positive + negative) / 2, positive, negative)
    for bounds, sign in (upper, 1.0), (lower, -1.0):
        left = each
        for i in range(n):
            alpha = min(sign * bounds[i], left)
            if alpha > 0:
                set_coef(variables, n, gram, i, sign * alpha)
                left -= alpha
    return min(cost, each) * size
