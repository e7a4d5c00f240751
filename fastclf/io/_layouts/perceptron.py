"""The perceptron, and SGDClassifier."""

from ..._base.classwise import ClassMoments
from ..._base.scaling import Scaling
from ...linear import Perceptron, SGDClassifier
from ...linear._sgd import Average
from ...linear._sgd_units import Weights as UnitWeights
from .._schema import (
    NUMBER,
    NUMBERS,
    Sizes,
    array,
    both,
    doubles,
    floats,
    non_negative,
    or_none,
    record,
)
from .linear import linear_layout
from .shared import Header, Layout, Migrations, n_units


def _one_more(sizes: Sizes) -> int:
    return int(sizes["c"]) + 1


def _add_scaling(header: Header) -> None:
    """Older models trained on the columns as they were."""
    if header["state"]:
        header["state"] |= {"_scaling": None, "_columns": None}


_UNIT_WEIGHTS = record(UnitWeights, coef=floats(n_units, "d"), intercept=floats(n_units))
_TRAINED: Layout = {
    "t_": NUMBER,
    "loss_curve_": NUMBERS,
    "mistake_curve_": NUMBERS,
    "_max_squared_norm": NUMBER,
    "_scaling": or_none(
        record(Scaling, centre=doubles("d"), units=both(doubles("d"), lambda own, _: own.min() > 0))
    ),
    "_columns": or_none(
        record(
            ClassMoments,
            weights=non_negative(_one_more),
            means=doubles(_one_more, "d"),
            squares=non_negative(_one_more, "d"),
        )
    ),
    "_average": or_none(
        record(Average, last=_UNIT_WEIGHTS, sums=_UNIT_WEIGHTS, n_steps=array(None, n_units))
    ),
}

RECORDS: dict[str, type] = {"average": Average, "units": UnitWeights, "column_scaling": Scaling}
LAYOUTS: dict[type, Layout] = {
    Perceptron: linear_layout(_TRAINED),
    SGDClassifier: linear_layout(_TRAINED | {"_density": NUMBER}),
}
MIGRATIONS: Migrations = {(Perceptron, 2): _add_scaling}
RENAMED: dict[type, dict[str, str]] = {Perceptron: {"_longest_row": "_max_squared_norm"}}
