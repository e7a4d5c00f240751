"""Comparing a model with its counterpart on a few rows."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_array

from ..._core.jit import Array
from ...svm._gram.user_kernels import count_samples, pick_samples
from .conversion import Conversion, refusal
from .copying import with_attributes, without_column_names

# The first of these that a model has tells which of its predictions are close calls.
_SCORES = "decision_function", "predict_proba", "predict_joint_log_proba", "transform"
_TIE = 1e-6  # distances this near in ratio may change places in scikit-learn's arithmetic


def check(conversion: Conversion) -> None:
    """Refuse a counterpart whose outputs differ, other than as the conversion has noted."""
    ours, theirs = map(without_column_names, (conversion.ours, conversion.theirs))
    conversion = dataclasses.replace(conversion, ours=ours, theirs=theirs)  # shares its notes
    for rows in _rows(conversion):
        if hasattr(conversion.ours, "kneighbors"):
            rows = rows[~_compare_neighbors(conversion, rows)]
        if count_samples(rows):
            _compare_labels(conversion, rows, _compare_scores(conversion, rows))


def _rows(conversion: Conversion) -> Iterator[Any]:
    """Yield the made-up rows, and then some of any given ones, as float64."""
    yield conversion.rows
    if (given := conversion.given) is None:
        return
    rows = conversion.draws(count_samples(given))
    if callable(getattr(conversion.ours, "kernel", None)):
        yield pick_samples(given, rows)
    else:
        given = check_array(given, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        yield given[rows].astype(float)


def _compare_scores(conversion: Conversion, rows: Any) -> Array:
    """Return which rows' predictions are close calls."""
    # A machine's scores by class count votes, which rounding may change by a whole one.
    ours, theirs = (
        with_attributes(model, decision_function_shape="ovo")
        for model in (conversion.ours, conversion.theirs)
    )
    are_close = []
    for method in (method for method in _SCORES if hasattr(ours, method)):
        if method == "transform" and not hasattr(type(theirs), method):
            continue
        expected = _as_matrix(getattr(ours, method)(rows))
        tolerance = conversion.tolerance * abs(expected[np.isfinite(expected)]).max(initial=0)
        are_close.append(_margins(conversion.ours, expected) < 2 * tolerance)
        if method not in conversion.unchecked:
            tolerance += conversion.errors.get(method, 0)
            found = _as_matrix(_output(ours, theirs, method, rows))
            _require_close(ours, method, found, expected, tolerance)
    return are_close[0] if are_close else np.zeros(count_samples(rows), bool)


def _compare_labels(conversion: Conversion, rows: Any, is_close: Array) -> None:
    ours, theirs = conversion.ours, conversion.theirs
    if hasattr(ours, "predict") and "predict" not in conversion.unchecked:
        differs = _output(ours, theirs, "predict", rows) != ours.predict(rows)
        if differs[~is_close].any():
            raise refusal(ours, "on a few rows, scikit-learn's predict gives other labels.")


def _compare_neighbors(conversion: Conversion, rows: Any) -> Array:
    """Compare the distances. Return the rows whose last neighbour ties with the next."""
    ours, theirs = conversion.ours, conversion.theirs
    k = min(ours.n_neighbors or 1, theirs.n_samples_fit_)
    count = min(k + 1, theirs.n_samples_fit_)
    expected, found = ours.kneighbors(rows, count), _output(ours, theirs, "kneighbors", rows, count)
    distances = expected[0]
    tolerance = conversion.tolerance * distances.max() + _TIE * (not distances.any())
    _require_close(ours, "kneighbors", found[0], distances, tolerance)

    is_tied = (distances[:, k:] <= (1 + _TIE) * distances[:, [k - 1]]).any(axis=1)
    tied = rows[is_tied]
    if is_tied.any() and not np.allclose(_outcome(ours, tied, k), _outcome(theirs, tied, k)):
        conversion.differs(
            "Some training rows are equally far from a query. We take the first of them as "
            "neighbours, and it takes others, so such queries may get other results."
        )
    return is_tied


def _outcome(model: Any, rows: Any, k: int) -> Array:
    if hasattr(model, "predict_proba"):
        return _as_matrix(model.predict_proba(rows))
    return np.sort(model.kneighbors(rows, k)[1])


def _as_matrix(result: Any) -> Array:
    """Put the probabilities of each tag side by side."""
    return np.hstack(result) if isinstance(result, list) else np.asarray(result)


def _output(ours: Any, theirs: Any, method: str, *arguments: Any) -> Any:
    try:
        return getattr(theirs, method)(*arguments)
    except (ValueError, TypeError, IndexError) as error:
        raise refusal(ours, f"on a few rows, scikit-learn's {method} fails: {error}") from error


def _require_close(ours: Any, method: str, found: Array, expected: Array, tolerance: float) -> None:
    if np.shape(found) != expected.shape or not np.allclose(found, expected, 0, tolerance):
        raise refusal(
            ours,
            f"on a few rows, scikit-learn's {method} gives other values. If columns lie far from 0 "
            "or differ widely in size, standardise them and fit again.",
        )


def _margins(model: Any, scores: Array) -> Array:
    """Return how far each row's scores are from giving another prediction."""
    scores = scores.reshape(len(scores), -1)
    if scores.shape[1] == 1 or hasattr(model, "decision_function_shape"):
        return abs(scores).min(axis=1)
    if getattr(model, "_is_multilabel", False):
        return abs(scores - 0.5).min(axis=1)
    return np.diff(np.sort(scores)[:, -2:])[:, 0]
