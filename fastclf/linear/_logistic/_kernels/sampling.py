"""A sample of the terms h zzᵀ of a Hessian, whose sum is close to that of all."""

import math

from ...._core.jit import Array, kernel

# Of the mean curvature. A row with a rare column is then drawn even if it has little curvature,
# since that may be all that the column has.
_FLOOR = 0.1


@kernel
def draw_terms(curvatures: Array, leverages: Array, count: float, rows: Array, roots: Array) -> int:
    """List up to `count` + 1 rows, each with the root of its curvature over its chance.

    The chances follow curvature times leverage, and the draw is systematic. Return its size.
    """
    curvature_sum = leverage_sum = importance_sum = 0.0
    for row in range(len(curvatures)):
        curvature_sum += curvatures[row]
        leverage_sum += leverages[row]
        importance_sum += curvatures[row] * leverages[row]
    floor = _FLOOR * curvature_sum / len(curvatures)
    rate = count / (importance_sum + floor * leverage_sum)
    takes_all, size, due = count >= len(curvatures), 0, 0.5
    for row in range(len(curvatures)):
        if curvatures[row] > 0:
            chance = (
                1.0 if takes_all else min(1.0, rate * (curvatures[row] + floor) * leverages[row])
            )
            due += chance
            if due >= 1:
                rows[size], roots[size] = row, math.sqrt(curvatures[row] / chance)
                size, due = size + 1, due - 1
    return size
