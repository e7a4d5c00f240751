"""What both routes to a pair's solution are told."""

from typing import NamedTuple

from ..._base.progress import Advance
from ..._core.jit import Array
from .problem import SmoParams


class OneVsOneOptions(NamedTuple):
    """How to solve the pairs."""

    settings: SmoParams
    start: Array | None  # dual coefficients (classes - 1, rows) to start from
    fold_seed: int | None  # None where no probabilities are wanted
    n_jobs: int | None
    advance: Advance  # by pairs
    nu: float | None = None  # for the problem of `NuSVC`, which takes no start
