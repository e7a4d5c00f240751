"""What a model keeps between predictions is never stale, and never stored."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastclf import LSSVC, SVC, RBFFeatures
from fastclf.svm._gram.layout import GramLayout

from ..samples import clusters
from .test_forms import documents, pixels

pytestmark = pytest.mark.usefixtures("each_decision_route")

CASES = {
    "svc": (SVC, clusters),
    "svc-sparse": (SVC, lambda: documents(90)),
    "svc-bytes": (SVC, lambda: pixels(90)),
    "lssvc": (LSSVC, clusters),
    "lssvc-sparse": (LSSVC, lambda: documents(90)),
    "features": (RBFFeatures, clusters),
}


def outputs(model, X):
    return model.transform(X) if isinstance(model, RBFFeatures) else model.decision_function(X)


def name_of_rows(model):
    return "centers_" if isinstance(model, RBFFeatures) else "support_vectors_"


def values_of(matrix):
    return matrix.data if sparse.issparse(matrix) else matrix


@pytest.fixture(params=CASES)
def fitted(request):
    cls, make = CASES[request.param]
    X, y = make()
    return cls().fit(X, y), X


def assert_edit_takes_effect(model, X, edit):
    before = outputs(model, X)
    edit()
    after = outputs(model, X)
    assert not np.array_equal(after, before)
    assert_array_equal(after, outputs(copy.deepcopy(model), X))


@pytest.mark.usefixtures("early_tile")
def test_the_layout_is_built_once_and_never_pickled(fitted, monkeypatch):
    (model, X), build, builds = fitted, GramLayout.__init__, []
    monkeypatch.setattr(GramLayout, "__init__", lambda *a: builds.append(1) or build(*a))
    pickled = pickle.dumps(model)
    assert_array_equal(outputs(model, X), outputs(model, X))
    assert len(builds) == 1
    assert pickle.dumps(model) == pickled


def test_new_rows_take_effect(fitted):
    model, X = fitted
    name = name_of_rows(model)
    assert_edit_takes_effect(model, X, lambda: setattr(model, name, getattr(model, name) / 2))


@pytest.mark.parametrize("edit", ["shift one", "swap two"])
def test_rows_edited_in_place_take_effect(fitted, edit):
    model, X = fitted
    values = values_of(getattr(model, name_of_rows(model)))

    def apply():
        if edit == "shift one":
            values[-1] += 1
        else:
            values[[0, -1]] = values[[-1, 0]]

    assert_edit_takes_effect(model, X, apply)


def test_an_edit_of_the_last_float32_takes_effect():
    X = clusters(9, 7)[0].astype(np.float32)
    model = RBFFeatures().fit(X)
    assert_edit_takes_effect(model, X, lambda: model.centers_.put(-1, 5))


def test_rows_that_were_replaced_by_a_copy_no_longer_count(fitted):
    model, X = fitted
    expected, old = outputs(model, X), getattr(model, name_of_rows(model))
    setattr(model, name_of_rows(model), old.copy())
    values_of(old)[:] = 0
    assert_array_equal(outputs(model, X), expected)


@pytest.mark.parametrize("cls", [SVC, LSSVC])
@pytest.mark.parametrize("name", ["dual_coef_", "intercept_"])
def test_coefficients_edited_in_place_take_effect(cls, name):
    X, y = clusters()
    model = cls().fit(X, y)
    assert_edit_takes_effect(model, X, lambda: getattr(model, name).put(0, 5))


def test_a_new_gamma_takes_effect():
    X = clusters()[0]
    model = RBFFeatures().fit(X)
    assert_edit_takes_effect(model, X, lambda: setattr(model, "gamma_", 1.0))
