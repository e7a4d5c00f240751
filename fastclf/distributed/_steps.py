"""Fitting the transformers of a pipeline from the chunks.

Each fit is a generator. It yields the measures that it needs of all chunks, is sent their merged
results, and so lets the branches of a `ColumnTransformer` share their passes.
"""

import contextlib
import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from dask.sizeof import sizeof
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from .._base.weights import check_weights
from . import _encoders, _scalers
from ._chunks import Chunks
from ._composites import branches_of, is_step, selects_any
from ._copies import copy_for_workers
from ._graph import cluster_memory
from ._step_input import Measure, Samples, StepInput, for_step

Result = TypeVar("Result")
Fit = Generator[list[Measure], list[Any], Result]

_KEPT_SHARE = 0.25  # of the memory, for transformed chunks. Beyond it, each pass transforms anew.

# For each step that learns from all chunks: what measures one, and what fits it from the sums.
_EXACT: dict[type, tuple[Callable[..., Any], Callable[..., None]]] = {
    preprocessing.StandardScaler: (_scalers.measure_moments, _scalers.fit_standard_scaler),
    preprocessing.MinMaxScaler: (_scalers.measure_range, _scalers.fit_range_scaler),
    preprocessing.MaxAbsScaler: (_scalers.measure_range, _scalers.fit_range_scaler),
    preprocessing.OneHotEncoder: (_encoders.count_categories, _encoders.fit_encoder),
    preprocessing.OrdinalEncoder: (_encoders.count_categories, _encoders.fit_encoder),
    SimpleImputer: (_scalers.measure_means, _scalers.fit_mean_imputer),
    TfidfTransformer: (_scalers.measure_documents, _scalers.fit_tfidf),
}


def fit_transformers(
    steps: Sequence[Any], chunks: Chunks, sample_size: int
) -> contextlib.AbstractContextManager[Chunks]:
    """Fit each of the `steps` to what the one before gives. Return the chunks after them all."""
    if not any(map(is_step, steps)):
        return contextlib.nullcontext(chunks)
    rows = _run(_fit_in_turn(steps, StepInput(Samples(chunks, sample_size))), chunks)
    sample = rows.sample(is_large=False).X
    n_bytes = sizeof(sample) / sample.shape[0] * chunks.n_rows
    return chunks.prepared(rows.prepare, is_kept=n_bytes <= _KEPT_SHARE * cluster_memory())


def _run(fit: Fit[Result], chunks: Chunks) -> Result:
    results: Any = None
    while True:
        try:
            measures = fit.send(results)
        except StopIteration as end:
            return end.value
        results = chunks.reduce(functools.partial(_measure_all, measures))


def _fit_in_turn(steps: Sequence[Any], rows: StepInput) -> Fit[StepInput]:
    for step in filter(is_step, steps):
        yield from _fit(step, rows)
        rows = rows.then(functools.partial(_transform, copy_for_workers(step)))
    return rows


def _fit_side_by_side(fits: list[Fit[None]]) -> Fit[None]:
    """Advance all `fits` by one pass at a time."""
    results: dict[Any, Any] = dict.fromkeys(fits)
    while True:
        asked = {}
        for fit, own in results.items():
            with contextlib.suppress(StopIteration):
                asked[fit] = fit.send(own)
        if not asked:
            return
        found = iter((yield [measure for own in asked.values() for measure in own]))
        results = {fit: [next(found) for _ in own] for fit, own in asked.items()}


def _fit(step: Any, rows: StepInput) -> Fit[None]:
    if isinstance(step, Pipeline):
        yield from _fit_in_turn([own for _, own in step.steps], rows)
    elif isinstance(step, FeatureUnion):
        yield from _fit_union(step, rows)
    elif isinstance(step, ColumnTransformer):
        yield from _fit_columns(step, rows)
    elif type(step) in _EXACT and getattr(step, "strategy", "mean") == "mean":
        measure, fit = _EXACT[type(step)]
        weighted = functools.partial(_measure, measure, clone(step), _asks_for_weights(step))
        (sums,) = yield [rows.measuring(weighted)]
        fit(step, for_step(rows.sample(is_large=False).X), sums)
    else:
        X, y, weights = rows.sample(is_large=_learns(step))
        is_weighted = weights is not None and _asks_for_weights(step)
        step.fit(for_step(X), y, **({"sample_weight": weights} if is_weighted else {}))


def _fit_union(union: Any, rows: StepInput) -> Fit[None]:
    names, branches = zip(*union.transformer_list, strict=True)
    yield from _fit_side_by_side([_fit(own, rows) for own in filter(is_step, branches)])
    X, y, _ = rows.sample(is_large=False)
    given = union.transformer_list
    union.transformer_list = list(zip(names, map(_frozen, branches), strict=True))
    union.fit(for_step(X), y)
    union.transformer_list = [
        before if is_step(before[1]) else after
        for before, after in zip(given, union.transformer_list, strict=True)
    ]


def _fit_columns(step: Any, rows: StepInput) -> Fit[None]:
    """Fit the branches. The step's own `fit` then sees them frozen, and lays out their columns."""
    selectors = [columns for *_, columns in step.transformers if callable(columns)]
    reads_values = not all(isinstance(own, make_column_selector) for own in selectors)
    branches = branches_of(step, rows.sample(is_large=reads_values).X)
    fitted = {name: clone(own) if is_step(own) else own for name, own, _ in branches}
    inputs = {
        name: rows.then(functools.partial(_safe_indexing, indices=columns, axis=1))
        for name, own, columns in branches
        if is_step(own) and selects_any(columns)
    }
    yield from _fit_side_by_side([_fit(fitted[name], own) for name, own in inputs.items()])

    given = {name: getattr(step, name) for name in ("transformers", "remainder", "n_jobs")}
    frozen = fitted | {name: _frozen(fitted[name]) for name in inputs}
    step.remainder, step.n_jobs = frozen.get("remainder", step.remainder), 1
    step.transformers = [
        (name, frozen[name], own) for name, _, own in branches if name != "remainder"
    ]
    X, y, _ = rows.sample(is_large=False)
    step.fit(for_step(X), y)
    vars(step).update(given)
    step._remainder = "remainder", step.remainder, step._remainder[2]  # no public way resets this
    step.transformers_ = [
        (name, fitted[name] if name in inputs else own, columns)
        for name, own, columns in step.transformers_
    ]
    yield from _choose_sparse_output(step, fitted, inputs)


def _choose_sparse_output(
    step: Any, fitted: dict[str, Any], inputs: dict[str, StepInput]
) -> Fit[None]:
    """Choose by the density of all rows, where that of the sample is too close to tell."""
    n_columns = max(own.stop for own in step.output_indices_.values())
    row_sizes, measures, n_dense = 0, [], n_columns
    for name, rows in inputs.items():
        output = rows.then(functools.partial(_transform, fitted[name]))
        if sparse.issparse(X := output.sample(is_large=False).X):
            row_sizes, n_dense = row_sizes + np.diff(X.tocsr().indptr), n_dense - X.shape[1]
            measures.append(output.measuring(_count_stored))
    limit = step.sparse_threshold * n_columns - n_dense
    if measures and abs(np.mean(row_sizes) - limit) <= 5 * np.std(row_sizes) + 0.01 * abs(limit):
        counts = yield measures
        step.sparse_output_ = bool(sum(n_stored / n_rows for n_rows, n_stored in counts) < limit)


class _Fitted(FrozenEstimator):
    """A branch that its parent's `fit` leaves alone, even one that shows no sign of a fit."""

    def fit(self, X: Any, y: Any = None) -> Self:
        return self


def _frozen(step: Any) -> Any:
    return _Fitted(step) if is_step(step) else step


def _learns(step: Any) -> bool:
    if isinstance(step, FrozenEstimator | preprocessing.PolynomialFeatures):
        return False
    return not isinstance(step, BaseEstimator) or get_tags(step).requires_fit


def _asks_for_weights(step: Any) -> bool:
    """Tell whether a step has had `set_fit_request(sample_weight=True)`."""
    return bool(get_routing_for_object(step).consumes("fit", ["sample_weight"]))


def _transform(step: Any, X: Any) -> Any:
    return step.transform(for_step(X))


def _measure(measure: Any, step: Any, is_weighted: bool, X: Any, sample_weight: Any) -> Any:
    has_weights = is_weighted and sample_weight is not None
    return measure(step, X, check_weights(sample_weight, X.shape[0]) if has_weights else None)


def _measure_all(measures: list[Measure], X: Any, y: Any, sample_weight: Any) -> list[Any]:
    return [measure(X, sample_weight) for measure in measures]


def _count_stored(X: Any, sample_weight: Any) -> list[int]:
    return [X.shape[0], X.nnz]
