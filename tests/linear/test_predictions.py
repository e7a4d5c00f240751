"""Predictions for many dense rows, against the largest score in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf import Perceptron
from fastclf._base.scores import suits_panels


def model_and_rows(n_units, n_columns, dtype):
    random = np.random.default_rng(0)
    coef, intercept = random.normal(size=(n_units, n_columns)), random.normal(size=n_units)
    return Perceptron.from_weights(coef, intercept), dtype(random.normal(size=(3001, n_columns)))


def largest(model, X):
    scores = X.astype(float) @ model.coef_.T + model.intercept_
    return scores.argmax(axis=1) if scores.shape[1] > 1 else 1 * (scores[:, 0] > 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_units", [1, 3, 11, 17, 70])
@pytest.mark.parametrize("n_columns", [2, 37])
@pytest.mark.usefixtures("eager_threads")
def test_each_row_gets_its_best_class(dtype, n_units, n_columns):
    model, X = model_and_rows(n_units, n_columns, dtype)
    assert_array_equal(model.set_params(n_jobs=8).predict(X), largest(model, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_units", [31, 64, 1001])
def test_the_scores_of_many_classes(dtype, n_units):
    model, X = model_and_rows(n_units, 9, dtype)
    assert suits_panels(len(X), model.coef_.shape, np.float64)
    expected = X.astype(float) @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-12)


@pytest.mark.parametrize("n_units", [1, 7, 70])
@pytest.mark.parametrize(
    ("shift", "row_unit", "weight_unit"),
    [(1e6, 1, 1), (0, 1e-25, 1e-25), (0, 1e30, 1e-50), (0, 1e25, 1e25), (0, 1e-30, 1e50)],
)
def test_what_float32_would_get_wrong(n_units, shift, row_unit, weight_unit):
    model, X = model_and_rows(n_units, 20, np.float32)
    X, coef = np.float32(row_unit * X + shift), weight_unit * model.coef_
    model.coef_, model.intercept_ = coef, -shift * coef.sum(axis=1)
    assert_array_equal(model.predict(X), largest(model, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_units", [1, 4, 70])
def test_a_tie_goes_to_the_first_class(dtype, n_units):
    model, X = model_and_rows(n_units, 5, dtype)
    model.coef_, model.intercept_, X = model.coef_.round(), np.zeros(n_units), X.round()
    assert_array_equal(model.predict(X), largest(model, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_units", [1, 4, 70])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named_by_its_row(dtype, n_units, value):
    model, X = model_and_rows(n_units, 5, dtype)
    X[1000, 3] = value
    with pytest.raises(ValueError, match="row 1000, column 3"):
        model.predict(X)
