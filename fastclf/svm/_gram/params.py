"""From an estimator's parameters to the `KernelParams` of a built-in kernel."""

from collections.abc import Callable
from typing import Any

from ..._base import constraints
from ..._base.source import RowSource
from ._kernels.blocks import EXPONENTIAL, LINEAR, POLY, RBF, SIGMOID, KernelParams
from .variance import Spread

KINDS = {"linear": LINEAR, "poly": POLY, "rbf": RBF, "sigmoid": SIGMOID, "exponential": EXPONENTIAL}

GAMMA = constraints.one_of("scale", "auto") | constraints.NON_NEGATIVE
KERNEL_CONSTRAINTS = {"degree": constraints.integer(0), "gamma": GAMMA, "coef0": constraints.FINITE}


def kernel_params(model: Any, n_columns: int, spread: Callable[[], Spread]) -> KernelParams:
    """Resolve the kernel of `model`. Only gamma="scale" calls for the rows' `spread`."""
    kind, gamma = KINDS[model.kernel], model.gamma
    if isinstance(gamma, str):
        scale = n_columns * (spread().variance(kind) if gamma == "scale" else 1)
        gamma = (scale or 1.0) ** (-0.5 if kind == EXPONENTIAL else -1.0)
    coef0, degree = getattr(model, "coef0", 0), getattr(model, "degree", 0)
    return KernelParams(kind, float(gamma), float(coef0), int(degree))


def kernel_params_on(model: Any, source: RowSource) -> KernelParams:
    """Resolve the kernel of `model`, with a pass over `source` if gamma needs one."""
    return kernel_params(
        model, source.shape[1], lambda: source.reduce(Spread.of_block, in_place=True)
    )
