"""Columns far from the origin, or in awkward units, under the default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

import fastclf
from fastclf import LinearSVC, Perceptron
from fastclf._base.scaling import measure_columns
from fastclf._base.source import Block

from ..samples import blobs, clusters
from .test_linear_svc import each_container, each_form

X, Y = blobs(200, 2, 4)
QUERIES, TRUTH = blobs(2000, 2, 4, seed=1)


def with_noise(X):
    return np.column_stack([X, 1e8 * np.random.default_rng(len(X)).normal(size=len(X))])


AWKWARD = {
    "near": lambda X: X + 8,
    "far": lambda X: X + 1000,
    "timestamps": lambda X: X + 1.7e9,
    "tiny": lambda X: X * 1e-6,
    "huge": lambda X: X * 1e6,
    "unequal": with_noise,
}
each_awkward = pytest.mark.parametrize("change", AWKWARD.values(), ids=list(AWKWARD))


def stream(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], classes=[0, 1])
    return model


@each_form
@each_container
@pytest.mark.parametrize("shift", [10, 30, 1000, 1.7e9])
def test_an_svm_scores_as_it_does_at_the_origin(form, container, shift):
    model = LinearSVC(random_state=0, **form)
    expected = clone(model).fit(X, Y).score(QUERIES, TRUTH)
    assert model.fit(container(X + shift), Y).score(QUERIES + shift, TRUTH) > expected - 0.01
    assert shift < 1000 or not model.penalize_intercept_


@each_form
@each_container
def test_the_other_problem_is_the_free_one_or_that_of_centred_columns(form, container):
    (X, y), shift = blobs(60, 300, 0.5), 1000
    model = LinearSVC(C=0.05, random_state=0, tol=1e-7, **form)
    other, centred = clone(model).set_params(penalize_intercept=bool(form)), X - X.mean(axis=0)
    scores = model.fit(container(X + shift), y).decision_function(X + shift)
    assert_allclose(scores, other.fit(centred, y).decision_function(centred), atol=0.01)
    assert_allclose(model.objective_, other.objective_, rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_wide_data_on_which_even_the_spoiled_model_has_no_loss(loss):
    (X, y), (queries, truth) = blobs(60, 400, 0.5), blobs(300, 400, 0.5, seed=1)
    model = LinearSVC(loss=loss, random_state=0)
    assert model.fit(X + 1, y).score(queries + 1, truth) > 0.99
    assert model.set_params(penalize_intercept=True).fit(X + 1, y).score(queries + 1, truth) < 0.7


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_a_penalty_that_does_little_harm_stays(load):
    X, y = load(return_X_y=True)
    model = LinearSVC().fit(X, y)
    assert model.penalize_intercept_
    assert_array_equal(model.coef_, LinearSVC(penalize_intercept=True).fit(X, y).coef_)


def test_a_far_column_counts_only_if_the_model_needs_it():
    years = 2000 + 5 * np.random.default_rng(1).normal(size=200)
    assert LinearSVC().fit(np.column_stack([X, years]), Y).penalize_intercept_
    table = np.column_stack([with_noise(X)[:, -1] / 1e4, years + 30 * Y])
    assert LinearSVC().fit(table, Y).score(table, Y) > 0.99
    assert LinearSVC(penalize_intercept=True).fit(table, Y).score(table, Y) < 0.9


@each_form
def test_a_warm_start_resumes_and_chooses_anew(form):
    model = LinearSVC(warm_start=True, random_state=0, **form).fit(X + 1000, Y)
    assert model.fit(X + 1000, Y).n_iter_ == 0
    assert model.fit(X, Y).penalize_intercept_


@each_form
@pytest.mark.parametrize("begins", ["with a batch", "with one row", "without weight", "with fit"])
def test_an_svms_stream(form, begins, tmp_path):
    model, far = LinearSVC(random_state=0, **form), X + 1000
    if begins == "with fit":
        model.fit(far[:50], Y[:50])
    else:
        rows = slice(1 if begins == "with one row" else 50)
        model.partial_fit(far[rows], Y[rows], [0, 1], float(begins != "without weight"))
    fastclf.save(model, tmp_path / "model")
    model = stream(fastclf.load(tmp_path / "model"), far[50:], Y[50:], 50)
    assert model.score(QUERIES + 1000, TRUTH) > 0.98


@pytest.mark.parametrize(
    "model", [LinearSVC(), LinearSVC("l1"), Perceptron(max_iter=2, tol=None, average=True)], ids=str
)
def test_a_large_map_gives_the_model_of_the_array(model, tmp_path):
    X, y = blobs(70_000, 2, 4)
    np.save(tmp_path / "X.npy", X := np.float32(X + 1e4))
    expected = clone(model).fit(X, y).decision_function(X)
    model = clone(model).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert_allclose(model.decision_function(X), expected, atol=0.01)
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize("model", [LinearSVC(), Perceptron(average=True)], ids=str)
def test_on_dask(model):
    array = pytest.importorskip("dask.array")
    model = fastclf.distributed.fit(clone(model), array.from_array(X + 1000, (50, 2)), Y)
    assert model.score(QUERIES + 1000, TRUTH) > 0.98


@each_awkward
@each_container
@pytest.mark.parametrize("rule", ["perceptron", "delta", "sigmoid"])
def test_a_perceptron_learns_in_any_units(change, container, rule):
    model = Perceptron(rule=rule).fit(container(change(X)), Y)
    assert model.score(change(QUERIES), TRUTH) > 0.98


@each_awkward
@pytest.mark.parametrize("size", [1, 50])
def test_a_perceptrons_stream(change, size, tmp_path):
    model = stream(Perceptron(average=True), change(X)[:size], Y[:size], size)
    fastclf.save(model, tmp_path / "model")
    model = stream(fastclf.load(tmp_path / "model"), change(X), Y, size)
    assert model.score(change(QUERIES), TRUTH) > 0.97


def test_a_standardised_perceptron_is_the_plain_one_on_standardised_columns():
    X, y = clusters(zeros=0)
    options, far = {"max_iter": 4, "tol": None, "average": True}, 50 * X + 3000
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = Perceptron(eta0=1, **options).fit(standard, y).decision_function(standard)
    assert_allclose(Perceptron(**options).fit(far, y).decision_function(far), expected, atol=1e-8)


def test_a_warm_perceptron_goes_on_in_its_units():
    options, far = {"shuffle": False, "tol": None, "rule": "delta", "max_iter": 1}, X + 1000
    warm = Perceptron(warm_start=True, **options).fit(far, Y).fit(far, Y)
    whole = Perceptron(**options).set_params(max_iter=2).fit(far, Y)
    assert_allclose(warm.coef_, whole.coef_)
    assert_allclose(warm.intercept_, whole.intercept_)


@pytest.mark.parametrize("load", [load_iris, load_digits])
def test_a_perceptron_leaves_ordinary_columns_as_they_are(load):
    data = load(return_X_y=True)
    assert_array_equal(Perceptron().fit(*data).coef_, Perceptron(eta0=1).fit(*data).coef_)


@each_container
def test_filled_values_are_counted_in_rows_that_have_weight(container):
    X, y = clusters(90, 7, zeros=0.6)
    weights = np.arange(90.0) % 3
    columns, is_filled = measure_columns(Block(container(X), y, weights, 3)), X[weights > 0] != 0
    assert_allclose(columns.means[-1], is_filled.mean(axis=0))
    assert_allclose(columns.variances[-1], is_filled.var(axis=0))
