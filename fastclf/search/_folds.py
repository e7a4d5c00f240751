"""One fold's rows, before and behind a pipeline's earlier steps."""

import contextlib
import copy
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from .._base.sharing import Split
from .._core.jit import Array
from ._plan import Candidate


class Data(NamedTuple):
    """All that the search was given to split."""

    X: Any
    y: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    splits: list[Split]

    def rows(self, numbers: Array, columns: Array | None = None) -> Any:
        """Copy some rows of `X`. A matrix between rows keeps only the training rows' `columns`."""
        if columns is None:
            return _safe_indexing(self.X, numbers)
        if not hasattr(self.X, "shape") or self.X.shape[0] != self.X.shape[1]:
            raise ValueError(
                "X should be a square kernel matrix, as an array or a sparse matrix, since the "
                "estimator takes precomputed values between rows."
            )
        return _safe_indexing(_safe_indexing(self.X, numbers), columns, axis=1)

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


def count_rows(value: Any) -> int | None:
    """Return the length of anything like an array, and otherwise None."""
    if isinstance(value, str | dict):
        return None
    if hasattr(value, "shape"):
        return value.shape[0] if value.shape else None
    if hasattr(value, "__len__"):
        return len(value)
    return count_rows(np.asarray(value)) if hasattr(value, "__array__") else None


class FoldRows:
    """One split's rows as the last step meets them, for candidates with the same earlier steps."""

    def __init__(self, data: Data, split: Split, first: Candidate) -> None:
        self.data, self.split, self._first, self._pipeline = data, split, first, None
        self._columns = split.train if get_tags(first.estimator).input_tags.pairwise else None
        self.X, self.y = self.raw(split.train), data.labels(split.train)
        self.fit_params = data.metadata(data.fit_params, split.train)

    def fit_earlier_steps(self) -> None:
        """Let the pipeline itself fit them and route the metadata, up to a stand-in last step."""
        if self._first.is_pipeline:
            recorder = _Recorder(self._first.last)
            pipeline = _ending_in(clone(self._first.estimator), recorder)
            self._pipeline = pipeline.fit(self.X, self.y, **self.fit_params)
            self.X, self.y, self.fit_params = recorder.arguments_

    def raw(self, numbers: Array) -> Any:
        """Return a new copy of some rows, as the whole estimator takes them."""
        return self.data.rows(numbers, self._columns)

    def transformed(self, numbers: Array) -> Any:
        """Return those as the last step takes them. If that fails, scoring the whole will too."""
        if self._pipeline is None:
            return self.X if numbers is self.split.train else self.raw(numbers)
        with contextlib.suppress(Exception):
            return self._pipeline.predict(self.raw(numbers))
        return None

    def whole(self, last: Any) -> Any:
        """Return the fitted estimator that ends in `last`."""
        return last if self._pipeline is None else _ending_in(self._pipeline, last)


class _Recorder(BaseEstimator):
    """A last step that keeps what it is to fit, and predicts the rows that it gets."""

    def __init__(self, last: Any) -> None:
        self.last = last

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.last)

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self.arguments_ = X, y, params
        return self

    def predict(self, X: Any) -> Any:
        return X


def _ending_in(pipeline: Any, last: Any) -> Any:
    pipeline = copy.copy(pipeline)
    pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], last)]
    return pipeline
