"""The passes over all rows, against NumPy, on either side of their blocks' edges."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from fastclf import BernoulliNB, MultinomialNB
from fastclf._base import normal, slicing
from fastclf._base.centres import class_distances
from fastclf._base.classwise import ClassMoments
from fastclf._base.scores import argmax_scores, class_probabilities, linear_scores
from fastclf._base.source import Block

each_container = pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(9, size=shape).astype(float)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_linear_scores(dtype):
    for n_rows, n_columns, n_units in itertools.product(
        [1, 5, 1027], [1, 16, 37], [1, 2, 5, 6, 11]
    ):
        X, coef = (dtype(whole_numbers(n, n_columns)) for n in (n_rows, n_units))
        biases = np.arange(n_units)
        assert_array_equal(linear_scores(X, coef, biases, 2), X @ coef.T + biases)


@pytest.mark.parametrize("n_units", [1, 4, 5, 8, 9, 15, 16, 17, 20, 32, 33, 70])
@pytest.mark.parametrize("weights", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_linear_scores_of_sparse_rows(n_units, weights, monkeypatch):
    monkeypatch.setattr("fastclf._base.scores._FILLED_VALUES", 37 * 18)
    X, coef = whole_numbers(30, 37) // 6, whole_numbers(n_units, 37) // 3
    biases = np.arange(n_units)
    for rows in X, X[:1]:
        scores = linear_scores(sparse.csr_array(rows), weights(coef), biases, 2)
        assert_array_equal(scores, rows @ coef.T + biases)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 7, 16, 17, 33, 64, 65])
def test_the_prediction_is_the_first_of_the_largest_scores(n_classes, dtype):
    scores = np.random.default_rng(0).integers(-2 * n_classes, 0, (3000, n_classes)).astype(dtype)
    scores[::5, 0] = scores[7] = -np.inf
    assert_array_equal(argmax_scores(scores), scores.argmax(axis=1))


@each_container
@pytest.mark.parametrize("power", [1, 2])
def test_class_distances(container, power):
    X, centres, scales = whole_numbers(131, 19), whole_numbers(3, 19), np.arange(19.0)
    expected = abs(X[:, None] - centres) ** power @ scales
    assert_array_equal(class_distances(container(X), centres, scales, power, 1), expected)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("n_classes", "n_columns"), [(16, 1), (37, 19), (32, 9000)])
def test_class_distances_across_many_classes(n_classes, n_columns, power):
    X, centres = whole_numbers(131, n_columns), whole_numbers(n_classes, n_columns)
    for scales in np.arange(n_columns) % 5 + 1.0, centres % 3:
        own = np.broadcast_to(scales, centres.shape)
        expected = [abs(X - centre) ** power @ own[at] for at, centre in enumerate(centres)]
        assert_array_equal(class_distances(X, centres, scales, power, 8).T, expected)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("n_classes", [1, 3, 21])
def test_class_distances_by_stored_values_beside_a_far_centre(n_classes, power):
    X, centres = whole_numbers(31, 9000), whole_numbers(n_classes, 9000)
    X *= np.random.default_rng(0).random(X.shape) < 0.01
    X[:, 7], centres[-1, 7] = 1e9, 1e9 + 1
    for scales in np.arange(9000.0) % 5, centres % 3 + 1:
        expected = (abs(X[:, None] - centres) ** power * scales).sum(axis=2)
        distances = class_distances(sparse.csr_array(X), centres, scales, power, 8)
        assert_allclose(distances, expected, rtol=1e-14)


def test_many_rows_have_the_same_moments_on_any_pool():
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(300_000, 8)), random.integers(3, size=300_000) * 1.0
    y = random.choice(3, len(X), p=[0.9, 0.09, 0.01])
    moments = ClassMoments.of(Block(X, y, weights, 3, 8))
    np.testing.assert_equal(moments, ClassMoments.of(Block(X, y, weights, 3, 1)))
    class_weights = (y == np.arange(3)[:, None]) * weights
    assert_allclose(moments.weights[:, None] * moments.means, class_weights @ X)
    assert_allclose(moments.squares, class_weights @ (X - moments.means[y]) ** 2)


@each_container
@pytest.mark.parametrize("in_slices", [False, True])
def test_class_sums_with_long_short_and_absent_classes(container, in_slices, monkeypatch):
    monkeypatch.setattr(normal, "_LEAST_CHUNK_VALUES", 1)
    monkeypatch.setattr(slicing, "_WORK_BETWEEN_INTERRUPTS", 2e4 if in_slices else 1e9)
    X, weights = whole_numbers(1003, 21), whole_numbers(1003)
    y = np.random.default_rng(0).choice(5, len(X), p=[0.6, 0.01, 0, 0.3, 0.09])
    class_weights = (y == np.arange(5)[:, None]) * weights
    weight_sums, means, squares = ClassMoments.of(Block(container(X), y, weights, 5))
    assert_array_equal(weight_sums, class_weights.sum(axis=1))
    assert_allclose(weight_sums[:, None] * means, class_weights @ X)
    assert_allclose(squares, class_weights @ (X - means[y]) ** 2)
    for model, counts in (MultinomialNB(), X), (BernoulliNB(binarize=4), X > 4):
        model.partial_fit(container(X), y, range(5), weights)
        assert_array_equal(model.feature_count_, class_weights @ counts)


@each_container
@pytest.mark.parametrize("model", [MultinomialNB(), BernoulliNB(), BernoulliNB(binarize=None)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("weight", [0, 1])
def test_counting_notices_a_bad_value_wherever_it_lies(container, model, value, weight):
    for row, column in (0, 0), (6, 17), (10, 18):
        X, weights = whole_numbers(11, 19) / 9, np.ones(11)
        X[row, column], weights[row] = value, weight
        with pytest.raises(ValueError, match=f"row {row}, column {column} "):
            model.fit(container(X), np.arange(11) % 2, weights)


@pytest.mark.parametrize("n_classes", [2, 3, 8, 37])
def test_probabilities_are_the_softmax_down_to_the_smallest(n_classes):
    scores = (
        np.random.default_rng(0).normal(size=(50, n_classes)) * np.geomspace(1, 300, 50)[:, None]
    )
    scores[0, 0] = -np.inf
    assert_allclose(class_probabilities(scores, 1), softmax(scores, axis=1), 1e-12, 1e-307)


def test_the_likeliest_class_is_the_predicted_one_though_rounding_ties_them():
    scores = np.array([[0, 1e-30, 0], [0, 0, -1], [1e-30, 0, 1e-29]])
    assert class_probabilities(scores, 1).argmax(axis=1).tolist() == [1, 0, 2]
    assert class_probabilities(np.array([1e-30, 0]), 1).argmax(axis=1).tolist() == [1, 0]
