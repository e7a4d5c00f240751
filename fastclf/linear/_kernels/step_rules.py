"""The losses of stochastic gradient descent, and their slopes.

Each is a function of the margin m = y s, for a score s and a target y = ±1, or of r = 1 - m:

    PERCEPTRON           max(0, -m)
    HINGE                max(0, r)
    SQUARED_HINGE        max(0, r)²
    MODIFIED_HUBER       that up to r = 2, and then its tangent
    DELTA                r² / 2
    HUBER                that up to |r| = ε, and then its tangent
    INSENSITIVE          max(0, |r| - ε)
    SQUARED_INSENSITIVE  max(0, |r| - ε)²
    SIGMOID              log(1 + exp(-m))
"""

import math

from ..._core.jit import inline

# Under those before DELTA, a row beyond the margin moves nothing.
PERCEPTRON, HINGE, SQUARED_HINGE, MODIFIED_HUBER = range(4)
DELTA, HUBER, INSENSITIVE, SQUARED_INSENSITIVE, SIGMOID = range(4, 9)


@inline
def error_and_loss(rule: int, margin: float, epsilon: float) -> tuple[float, float]:
    """Return the error, which is minus the loss's slope at this margin, and the loss."""
    if rule == PERCEPTRON:
        return 1.0 if margin <= 0 else 0.0, max(-margin, 0.0)
    residual = 1 - margin
    if rule == HINGE:
        return 1.0 if margin <= 1 else 0.0, max(residual, 0.0)
    if rule == SIGMOID:
        tail = math.exp(-abs(margin))
        return (tail if margin > 0 else 1.0) / (1 + tail), max(-margin, 0.0) + math.log1p(tail)
    if rule == MODIFIED_HUBER and margin < -1:
        return 4.0, -4 * margin
    if rule < DELTA:
        return 2 * max(residual, 0.0), max(residual, 0.0) ** 2
    sign, excess = math.copysign(1.0, residual), max(abs(residual) - epsilon, 0.0)
    if rule == DELTA or (rule == HUBER and not excess):
        return residual, 0.5 * residual**2
    if rule == HUBER:
        return sign * epsilon, epsilon * (excess + 0.5 * epsilon)
    if rule == INSENSITIVE:
        return sign if excess else 0.0, excess
    return 2 * sign * excess, excess**2
