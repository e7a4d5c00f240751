"""Class moments that may cover only the used columns."""

import numpy as np

from ..._base.classwise import ClassMoments
from .._schema import Sizes, both, doubles, indices, non_negative, optional, record
from .shared import Layout


def _n_kept(sizes: Sizes) -> int:
    return int(sizes["used"]) + 1 if "used" in sizes else int(sizes["d"])


USED_MOMENTS: Layout = {
    "_used_columns": optional(
        both(
            indices("used", below=lambda sizes: sizes["d"]),
            lambda value, sizes: len(value) < sizes["d"] and bool((np.diff(value) > 0).all()),
        )
    ),
    "_moments": record(
        ClassMoments,
        weights=non_negative("c"),
        means=doubles("c", _n_kept),
        squares=non_negative("c", _n_kept),
    ),
}
