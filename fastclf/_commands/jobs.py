"""Fits, searches and predictions on made-up data, which compile the kernels that they meet."""

import contextlib
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from .._base import inputs, labels
from .._base.source import LocalSource
from .._base.threads import pool_for
from .._base.weights import MANY_WEIGHTS, check_weights, weight_sums
from .._core.pool.workers import offering
from .._models import MODELS, Model
from ..search import GridSearchCV
from .routes import Route, routes_of
from .samples import BOOLEANS, BYTES, DENSE, FLOATS, INTEGERS, Form, Shape

_METHODS = (
    *("predict", "predict_proba", "decision_function", "transform", "apply"),
    *("kneighbors", "radius_neighbors", "recall", "energy", "reconstruction_error"),
)
_BATCHES = 1, 20, 300, 3000  # of queries
_MOST_VALUES = 2**19  # in a batch


def of_model(entry: Model) -> Iterator[Callable[[], None]]:
    """Yield jobs that between them take all of a model's routes."""
    for route in routes_of(entry.name):
        for form in route.forms or _forms_of(entry):
            yield partial(take_route, entry, route, form)


def _forms_of(entry: Model) -> tuple[Form, ...]:
    if entry.takes == "bits":
        return *DENSE, INTEGERS, BOOLEANS
    return DENSE if entry.takes == "sequences" else FLOATS + (BYTES,) * entry.keeps_bytes


def take_route(entry: Model, route: Route, form: Form) -> None:
    model = entry.cls(**route.parameters)
    for name, value in ("n_jobs", 2), ("random_state", 0):
        if hasattr(model, name):
            setattr(model, name, value)
    for shape in route.shapes:
        X, y = shape.table()
        X, y = _as_taken(entry, form, X), y[:, None] == [0, 1] if route.has_tags else y
        with _as_large(X.size // 2) if route.is_in_place else contextlib.nullcontext():
            if route.grid:
                _search(model, route.grid, X, y)
            elif not route.is_streamed:
                _predict(model.fit(X, y), X)
            elif hasattr(model, "partial_fit"):
                _stream(clone(model), X, y)


def _as_taken(entry: Model, form: Form, X: Any) -> Any:
    if entry.takes == "bits":
        return (DENSE[0].of(X) > 1).astype(form.dtype)
    return np.stack([form.of(X)] * 2, axis=1) if entry.takes == "sequences" else form.of(X)


@contextlib.contextmanager
def _as_large(n_values: int) -> Iterator[None]:
    """Take the routes of large tables from that size on."""
    large, inputs.LARGE_VALUES = inputs.LARGE_VALUES, n_values
    try:
        yield
    finally:
        inputs.LARGE_VALUES = large


def _search(model: Any, grid: dict[str, Any], X: Any, y: Any) -> None:
    """Behind a transformer, each fold is shared on its own."""
    piped = make_pipeline(FunctionTransformer(), model)
    in_step = {f"{piped.steps[-1][0]}__{name}": values for name, values in grid.items()}
    for estimator, candidates in (model, grid), (piped, in_step):
        search = GridSearchCV(estimator, candidates, cv=3, n_jobs=2, error_score="raise")
        _predict(search.fit(X, y).best_estimator_, X)


def _stream(model: Any, X: Any, y: Any) -> None:
    options = {"classes": np.unique(y)} if is_classifier(model) else {}
    for rows in np.array_split(np.arange(len(y)), 3):
        model.partial_fit(X[rows], y[rows], **options)
    _predict(model, X)


def _predict(model: Any, X: Any) -> None:
    most = max(1, _MOST_VALUES * X.shape[0] // max(X.size, 1))
    for n_rows in _BATCHES:
        queries = X[np.arange(min(n_rows, most)) % X.shape[0]]
        for name in _METHODS:
            if hasattr(model, name) and (name != "radius_neighbors" or n_rows < _BATCHES[-1]):
                getattr(model, name)(queries)


def models_in(stored: Any) -> list[Any]:
    """List our fitted models within a pipeline, a search or any other holder."""
    ours, found, seen, holders = {model.name for model in MODELS}, [], set(), [stored]
    for holder in holders:
        if id(holder) in seen or isinstance(holder, type):
            continue
        seen.add(id(holder))
        if type(holder).__name__ in ours and type(holder).__module__.startswith("fastclf."):
            found += [holder] if hasattr(holder, "n_features_in_") else []
        elif isinstance(holder, list | tuple):
            holders += holder
        elif isinstance(holder, dict):
            holders += holder.values()
        elif not isinstance(holder, types.ModuleType):
            holders += getattr(holder, "__dict__", {}).values()
    return found


def of_fitted(model: Any) -> Iterator[Callable[[], None]]:
    """Yield jobs that between them compile a fitted model's predictions."""
    entry = next(entry for entry in MODELS if entry.name == type(model).__name__)
    for form in _forms_of(entry):
        yield partial(predict_with, entry, model, form)


def predict_with(entry: Model, model: Any, form: Form) -> None:
    for density in 1, 0.02:
        # Values below 1 are the first category, and a bit of 1 is one in any encoding.
        X = Shape(20, model.n_features_in_, density=density).table()[0] / 2
        X = _as_taken(entry, form, X)
        _predict(model, np.ones_like(X) if entry.takes == "bits" else X)


def start_threads() -> None:
    with offering(pool_for(2), lambda: None):
        pass


def prepare_many_rows() -> None:
    for dtype in "u1", "u2", "u4", "u8":
        codes = labels.encode_labels(np.arange(n := MANY_WEIGHTS).astype(dtype) % 2, n)[1]
    weight_sums(codes, check_weights(None, n), 2, 1)
    LocalSource(codes).shuffled(np.arange(n), np.random.RandomState(0))
