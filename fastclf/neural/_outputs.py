"""From labels to an output layer's targets, and from its scores to probabilities."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import check_array

from .._base import label_checks
from .._base.inputs import as_dense
from .._core.jit import Array
from ._kernels.losses import Targets

NO_CODES, NO_INDICATORS = np.empty(0, np.intp), np.empty((0, 0), bool)


class EncodedLabels(NamedTuple):
    """Each row's class in `codes`, or its many labels in `indicators`, where its code is 0."""

    classes: Array
    codes: Array  # (rows,)
    indicators: Array | None = None  # (rows, labels) of booleans

    def targets(self, loss: int, weights: Array, n_outputs: int) -> Targets:
        """Return the targets of an output layer. A lone unit stands for the second class."""
        if self.indicators is not None:
            return Targets(loss, weights, NO_CODES, self.indicators)
        if n_outputs == 1:
            return Targets(loss, weights, NO_CODES, self.codes[:, None] == 1)
        return Targets(loss, weights, self.codes, NO_INDICATORS)


def encode_multilabel(y: Any, n_rows: int) -> EncodedLabels | None:
    """Read `y` as a matrix of 0 and 1 with a column for each label, if it has several columns."""
    shape = getattr(y, "shape", None) or np.asarray(y, dtype=object).shape
    if len(shape) != 2 or shape[1] < 2:
        return None
    label_checks.refuse_masked(y, "y")
    matrix = check_array(as_dense(y), dtype=None, input_name="y")
    indicators = np.ascontiguousarray(matrix == 1)
    if not (indicators | (matrix == 0)).all():
        raise ValueError(
            "Unknown label type: a y of several columns must hold only 0 and 1, a column for each "
            "label. For several multiclass outputs, use sklearn.multioutput.MultiOutputClassifier."
        )
    label_checks.require_same_rows(n_rows, len(indicators))
    return EncodedLabels(np.arange(shape[1]), np.zeros(n_rows, np.intp), indicators)


class RowCounts(NamedTuple):
    """The rows of nonzero weight that a model has met: their classes, number and summed weight."""

    seen: Array  # (classes,) of booleans
    n_rows: int = 0
    weight_sum: float = 0.0

    def after(self, codes: Array, weights: Array) -> "RowCounts":
        """Count some more rows."""
        seen = self.seen | (np.bincount(codes, weights, len(self.seen)) > 0)
        n_rows = self.n_rows + int(np.count_nonzero(weights))
        return RowCounts(seen, n_rows, self.weight_sum + weights.sum())

    def after_shard(self, start: "RowCounts", end: "RowCounts") -> "RowCounts":
        """Count the rows that another copy of the model met, between `start` and `end`."""
        return RowCounts(
            self.seen | end.seen,
            self.n_rows + (end.n_rows - start.n_rows),
            self.weight_sum + (end.weight_sum - start.weight_sum),
        )

    @property
    def mean_weight(self) -> float:
        """The unit in which rows are weighted, so that weights matter in a batch of one row too."""
        return float(self.weight_sum / self.n_rows) if self.n_rows else 1.0


def label_probabilities(outputs: Array) -> Array:
    """Return each label's own probability, which is above a half just where its score is over 0."""
    probabilities = expit(outputs.astype(np.float64))
    return np.where(outputs > 0, np.maximum(probabilities, np.nextafter(0.5, 1)), probabilities)
