"""One fold's rows, before and behind a pipeline's earlier steps."""

import contextlib
import copy
import sys
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from .._base.sharing import Split
from .._core.jit import Array
from ._plan import Candidate

Part = Literal["train", "test"]


@dataclass(frozen=True, eq=False)
class Data:
    """All that the search was given to split.

    It is no tuple, and it tells its size, so that Dask sends it to each worker only once.
    """

    X: Any
    y: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    splits: list[Split]

    @property
    def n_bytes(self) -> int:
        """About the size of `X`."""
        return table_bytes(self.X)

    def __sizeof__(self) -> int:
        return self.n_bytes + sum(part.nbytes for split in self.splits for part in split)

    @property
    def suits_groups(self) -> bool:
        """Whether it can be handed to a group as `Folds`."""
        has_repeats = any(np.bincount(own.train).max(initial=0) > 1 for own in self.splits)
        return takes_only_weights(self.fit_params) and not has_repeats

    def labels(self, numbers: Array) -> Any:
        return None if self.y is None else _safe_indexing(self.y, numbers)

    def metadata(self, params: dict[str, Any], numbers: Array) -> dict[str, Any]:
        """Cut each of the `params` that has a value for each row."""
        return {
            name: _safe_indexing(indexable(value)[0], numbers)
            if count_rows(value) == count_rows(self.X)
            else value
            for name, value in params.items()
        }


def takes_only_weights(fit_params: dict[str, Any]) -> bool:
    """Tell whether a group could be given all the arguments of `fit`."""
    return fit_params.keys() <= {"sample_weight"}


def count_rows(value: Any) -> int | None:
    """Return the length of anything like an array, and otherwise None."""
    if isinstance(value, str | dict):
        return None
    if hasattr(value, "shape"):
        return value.shape[0] if value.shape else None
    if hasattr(value, "__len__"):
        return len(value)
    return count_rows(np.asarray(value)) if hasattr(value, "__array__") else None


def table_bytes(X: Any) -> int:
    """Return about the bytes of a copy of `X`, which shares any text with it. It is never 0."""
    if sparse.issparse(X):
        return 1 + X.nnz * (X.dtype.itemsize + 4)
    if isinstance(X, np.ndarray):
        return 1 + X.nbytes
    return 1 + 8 * int(np.prod(X.shape)) if hasattr(X, "shape") else sys.getsizeof(X)


class Training(NamedTuple):
    """The arguments of a `fit`."""

    X: Any
    y: Any
    params: dict[str, Any]


class FoldRows:
    """The rows of the split of that `number`, for candidates with the earlier steps of `first`."""

    training: Training  # as the last step takes them

    def __init__(self, data: Data, first: Candidate, number: int) -> None:
        self._data, self._first, self.number = data, first, number
        self._split, self._is_pairwise = data.splits[number], first.is_pairwise
        self._pipeline: Any = None
        self._queries: dict[Part, Any] = {}
        if self._is_pairwise:
            _require_square(data.X)

    def prepare_training(self) -> None:
        """Set `training`. A pipeline itself fits and routes, up to a stand-in for its last step."""
        data, numbers = self._data, self._split.train
        y, params = data.labels(numbers), data.metadata(data.fit_params, numbers)
        if self._first.is_pipeline:
            recorder = _Recorder(self._first.last)
            pipeline = _ending_in(clone(self._first.estimator), recorder)
            self._pipeline = pipeline.fit(self.raw("train"), y, **params)
            self.training = recorder.training_
        else:
            self.training = Training(self.queries("train"), y, params)

    def raw(self, part: Part) -> Any:
        """Return a new copy of those rows, as the whole estimator takes them."""
        rows = _safe_indexing(self._data.X, getattr(self._split, part))
        return _safe_indexing(rows, self._split.train, axis=1) if self._is_pairwise else rows

    def queries(self, part: Part) -> Any:
        """Return them as the last step predicts them, or None if an earlier one fails on them.

        Even the training rows need `transform`, since `fit_transform` may cross-fit.
        """
        if part not in self._queries:
            self._queries[part] = self._transformed(self.raw(part))
        return self._queries[part]

    def targets(self, part: Part) -> tuple[Any, dict[str, Any]]:
        """Return their labels, and the scorer's other arguments."""
        data, numbers = self._data, getattr(self._split, part)
        return data.labels(numbers), data.metadata(data.score_params, numbers)

    def whole(self, last: Any) -> Any:
        """Return the fitted estimator that ends in `last`."""
        return last if self._pipeline is None else _ending_in(self._pipeline, last)

    def _transformed(self, rows: Any) -> Any:
        if self._pipeline is None:
            return rows
        with contextlib.suppress(Exception):  # which scoring the whole pipeline will report
            return self._pipeline.predict(rows)
        return None


class _Recorder(BaseEstimator):
    """A last step that keeps what it is to fit, and predicts the rows that it gets."""

    def __init__(self, last: Any) -> None:
        self.last = last

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.last)

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self.training_ = Training(X, y, params)
        return self

    def predict(self, X: Any) -> Any:
        return X


def _ending_in(pipeline: Any, last: Any) -> Any:
    pipeline = copy.copy(pipeline)
    pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], last)]
    return pipeline


def _require_square(X: Any) -> None:
    if getattr(X, "shape", None) != (count_rows(X),) * 2:
        raise ValueError(
            "X should be a square kernel matrix, as an array or a sparse matrix, since the "
            "estimator takes precomputed values between rows."
        )
