"""The oracle of a shared search: scikit-learn's own, which fits each candidate by itself."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose
from sklearn import model_selection

import fastclf
from fastclf.search import _trials


@contextlib.contextmanager
def separate_fits(*, hides_errors=False):
    """Yield the list of models that a search fits one by one. A group's errors get through."""
    alone, clone = [], _trials.clone
    strict = SimpleNamespace(
        suppress=lambda *_: contextlib.nullcontext(), nullcontext=contextlib.nullcontext
    )
    with (
        mock.patch.object(_trials, "clone", lambda model: alone.append(model) or clone(model)),
        mock.patch.object(_trials, "contextlib", contextlib if hides_errors else strict),
    ):
        yield alone


def split_scores(search):
    results = search.cv_results_
    return np.array([results[name] for name in sorted(results) if name.startswith("split")])


def assert_as_separate_fits(estimator, grid, X, y, *, atol=0, n_alone=0, params=None, **options):
    """Compare each split's scores, and check that all but `n_alone` fits were shared."""
    plain = model_selection.GridSearchCV(estimator, grid, **options).fit(X, y, **params or {})
    with separate_fits(hides_errors=bool(n_alone)) as alone:
        ours = fastclf.GridSearchCV(estimator, grid, **options).fit(X, y, **params or {})
    assert len(alone) == n_alone
    assert ours.cv_results_.keys() == plain.cv_results_.keys()
    assert_allclose(split_scores(ours), split_scores(plain), rtol=0, atol=atol)
    return ours


def mean_response(model, X, y):
    """A user's own scorer, which gets whole models and real rows, and moves with any error."""
    method = getattr(model, "decision_function", None) or model.predict_proba
    values = method(X)
    return float(np.mean(values * np.cos(np.arange(values.size)).reshape(values.shape)))
