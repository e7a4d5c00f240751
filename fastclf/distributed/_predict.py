"""A fitted model's results for a Dask array or frame, chunk by chunk."""

import functools
import math
from typing import Any

import numpy as np
import pandas as pd
from dask import array as da
from dask.delayed import delayed
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base.inputs import NotFiniteError
from .._base.sparse_interface import in_sparse_interface
from .._base.state import is_ours
from .._base.weights import check_weights, require_some_weight
from .._core.jit import Array
from ..svm import OneClassSVM, QuadraticFeatures
from ._alignment import feature_columns, require_dask_table
from ._chunks import Chunks
from ._composites import steps_of
from ._copies import broadcast_holding_rows, copy_for_workers, with_output_setting
from ._index import has_index
from ._lineage import lineage_of
from ._reading import take_rows
from ._step_input import for_step
from ._text import refuse_text


def predict(model: Any, X: Any) -> Any:
    """Predict each row's class, lazily.

    Parameters
    ----------
    model : estimator
        A fitted model of a table, or a pipeline.
    X : Dask array or frame of shape (n_samples, n_features)
        The rows. Each chunk is one task.

    Returns
    -------
    Dask array or series of shape (n_samples,)
        The labels: an array for an array, and for a frame a series with its index.
    """
    return _map_chunks(model, "predict", X)


def predict_proba(model: Any, X: Any) -> Any:
    """Compute each class's probability, lazily.

    Parameters
    ----------
    model : estimator
        A fitted model of a table, or a pipeline, that has `predict_proba`.
    X : Dask array or frame of shape (n_samples, n_features)
        The rows. Each chunk is one task.

    Returns
    -------
    Dask array or frame of shape (n_samples, n_classes)
        The probabilities. A frame has the classes as its column names.
    """
    return _map_chunks(model, "predict_proba", X)


def decision_function(model: Any, X: Any) -> Any:
    """Compute the decision scores, lazily.

    Parameters
    ----------
    model : estimator
        A fitted model of a table, or a pipeline, that has `decision_function`.
    X : Dask array or frame of shape (n_samples, n_features)
        The rows. Each chunk is one task.

    Returns
    -------
    Dask array, series or frame of shape (n_samples,) or (n_samples, n_scores)
        The model's own scores: an array for an array, else a series or a frame.
    """
    return _map_chunks(model, "decision_function", X)


def transform(model: Any, X: Any) -> Any:
    """Transform the rows, lazily.

    Parameters
    ----------
    model : estimator
        A fitted model of a table, or a pipeline, that has `transform`.
    X : Dask array or frame of shape (n_samples, n_features)
        The rows. Each chunk is one task.

    Returns
    -------
    Dask array or frame of shape (n_samples, n_features_out)
        The new features. A frame has the model's names for them.
    """
    return _map_chunks(model, "transform", X)


def score(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Compute a classifier's accuracy, matching rows and labels as `fit` does.

    Parameters
    ----------
    model : estimator
        A fitted classifier of a table, or a pipeline.
    X : Dask array or frame of shape (n_samples, n_features)
        The rows. Each chunk is one task.
    y : column name, or Dask or local array or series of shape (n_samples,)
        Their labels.
    sample_weight : column name, or array or series of shape (n_samples,), default=None
        Each row's weight. None means 1.

    Returns
    -------
    float
        The weighted share of the rows that are predicted right.
    """
    if not is_classifier(model):
        raise TypeError(f"{type(model).__name__} is no classifier, so it has no accuracy.")
    check_is_fitted(model)
    refuse_text(model, feature_columns(model, X, y, sample_weight))
    count_right = functools.partial(_count_right, copy_for_workers(model))
    right, total = Chunks(X, y, sample_weight).reduce(with_output_setting(count_right))
    require_some_weight(np.atleast_1d(total))
    return float(right / total)


def _count_right(model: Any, X: Any, y: Any, sample_weight: Any) -> Array:
    """Return the weight of the rows that are predicted right, and that of all."""
    weights = check_weights(sample_weight, X.shape[0])
    given = {} if sample_weight is None else {"sample_weight": weights}
    accuracy = model.score(_input_of(model, X), y, **given) if weights.any() else 0
    return np.array([accuracy, 1]) * weights.sum()


def _input_of(model: Any, chunk: Any) -> Any:
    return chunk if is_ours(model) else for_step(chunk)


class _ChunkMethod:
    """Applies the method to a chunk."""

    def __init__(self, model: Any, method: str, X: Any) -> None:
        self._model = model = copy_for_workers(model)
        if is_ours(model):
            vars(model).pop("_sklearn_output_config", None)
        if method == "predict_proba" and _lists_tags(model):
            raise ValueError(
                "For tags, this model's predict_proba is a list of arrays, which no Dask array "
                "can hold. Use predict, or wrap the model in OneVsRestClassifier."
            )
        self._method = with_output_setting(getattr(model, method))
        self._is_frame = not isinstance(X, da.Array)
        if getattr(model, method).__module__.startswith("fastclf."):
            self.empty = _empty_result(model, method, X)
        else:
            self.empty = self._apply(_first_row(X))[:0]
        is_text = method == "predict" and isinstance(
            next(iter(getattr(model, "classes_", [])), 0), str
        )
        self._name, self._dtype, self._names = method, "string" if is_text else None, None
        if method == "transform":
            self._names = model.get_feature_names_out() if self._is_frame else None
        elif not _is_by_pair(model, method) and not _lists_tags(model):
            self._names = getattr(model, "classes_", None)

    def __call__(self, chunk: Any) -> Any:
        result = self._apply(chunk) if chunk.shape[0] else self.empty
        result = result.astype(self.empty.dtype, copy=False) if result.dtype.kind == "f" else result
        if not self._is_frame:
            return result
        if result.ndim == 1:
            return pd.Series(result, chunk.index, self._dtype, self._name)
        return pd.DataFrame(result, chunk.index, self._names)

    def _apply(self, chunk: Any) -> Any:
        try:
            result = self._method(_input_of(self._model, chunk))
        except NotFiniteError as error:
            raise ValueError(f"In one chunk, whose own rows are counted here: {error}") from None
        if not sparse.issparse(result):
            return np.asarray(result)
        return result.toarray() if self._is_frame else result


def _lists_tags(model: Any) -> bool:
    return isinstance(getattr(model, "classes_", None), list)


def _is_by_pair(model: Any, method: str) -> bool:
    shape = getattr(steps_of(model)[-1], "decision_function_shape", "")
    return method == "decision_function" and shape == "ovo"


def _empty_result(model: Any, method: str, X: Any) -> Any:
    """Return what one of our models would for no rows, once it has accepted the columns."""
    check_is_fitted(model)
    if not np.isnan(X.shape[1]):
        columns = X._meta if has_index(X) else np.empty((0, X.shape[1]))
        validate_data(model, columns, reset=False, skip_check_array=True)
    if method == "transform":
        dtype = np.result_type(_float_dtype(X._meta), *getattr(model, "coefs_", ()))
        empty = np.empty((0, len(model.get_feature_names_out())), dtype)
        if sparse.issparse(X._meta) and isinstance(model, QuadraticFeatures):
            return in_sparse_interface(sparse.csr_array(empty))
        return empty
    if isinstance(model, OneClassSVM):
        return np.empty(0, int if method == "predict" else float)
    n_classes = len(model.classes_)
    if method == "predict":
        if getattr(model, "_is_multilabel", False):
            return np.empty((0, n_classes), model.classes_[0].dtype)
        return model.classes_[:0]
    if method == "decision_function" and n_classes == 2:
        return np.empty(0)
    return np.empty((0, math.comb(n_classes, 2) if _is_by_pair(model, method) else n_classes))


def _float_dtype(table: Any) -> Any:
    """Return the precision that `check_table` gives this array or frame."""
    types = table.dtypes if has_index(table) else [table.dtype]
    return np.float32 if all(own == np.float32 for own in types) else np.float64


def _first_row(X: Any) -> Any:
    """Fetch a row, since nothing else shows the type and the width of a pipeline's result."""
    for chunk in X.to_delayed().ravel() if isinstance(X, da.Array) else X.to_delayed():
        if (row := delayed(take_rows)(chunk, slice(1)).compute()).shape[0]:
            return row
    raise ValueError("X has no rows.")


def _apply(chunk: Any, task: Any) -> Any:
    return task(chunk)


def _map_chunks(model: Any, method: str, X: Any) -> Any:
    require_dask_table(model, X)
    if is_ours(model) and not get_tags(model).input_tags.two_d_array:
        raise ValueError(f"{type(model).__name__} takes no table, so it can't take a Dask one.")
    refuse_text(model, X._meta)
    X = X.rechunk({1: -1}) if isinstance(X, da.Array) and X.ndim == 2 else X
    task = _ChunkMethod(model, method, X)
    shared = broadcast_holding_rows(task, model)
    if not isinstance(X, da.Array):
        return X.map_partitions(_apply, shared, meta=task(X._meta))
    widths = task.empty.shape[1:]
    chunks = list(X.to_delayed(optimize_graph=False).ravel())
    if lineage_of(chunks, asks_scheduler=False).is_unrepeatable:
        raise ValueError(
            "X comes from a shuffle (as in merge, set_index or sort_values) that orders its rows "
            "anew in each computation, so the results would line up with nothing. Pass the frame "
            "itself, or call persist() on the whole frame before taking arrays from it."
        )
    return X.map_blocks(
        _apply,
        shared,
        chunks=(X.chunks[0], *zip(widths)),
        drop_axis=[1] if X.ndim > task.empty.ndim else [],
        new_axis=[1] if X.ndim < task.empty.ndim else None,
        meta=task.empty,
    )
