"""Each smooth loss's derivatives, against finite differences of its value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastclf._base.source import LocalSource
from fastclf._core.parallel import SERIAL
from fastclf._core.scatter import Centring
from fastclf.linear._block import ScoredBlock
from fastclf.linear._problem import SMOOTH_LOSSES, Objective
from fastclf.reference import linear_svm as reference

from ..samples import clusters

X, Y = clusters(53, 4, spread=0.5)  # a number of rows that fills no vector
RANDOM = np.random.default_rng(0)
WEIGHTS, CLASS_WEIGHTS, C = RANDOM.integers(3, size=len(Y)) / 2, np.array([1, 3, 0.5]), 0.7
COEFS, DIRECTIONS = RANDOM.normal(size=(2, 3, 5))
CENTRING, STEP, UNITS = Centring(RANDOM.normal(size=4), 2.0), 1e-6, np.arange(3)

pytestmark = pytest.mark.parametrize("loss", SMOOTH_LOSSES)


def block_at(loss, coefs, frees_intercept=False):
    objective = Objective(loss, C, UNITS, CLASS_WEIGHTS, CENTRING, False, frees_intercept)
    return ScoredBlock(SERIAL, objective, LocalSource(X).labelled(Y, 3, WEIGHTS), coefs)


def value(loss, coefs):
    return block_at(loss, coefs).loss_and_gradient(UNITS)[0]


def gradient(loss, coefs):
    return block_at(loss, coefs).loss_and_gradient(UNITS)[1][:, 0]


def difference(function, loss, coefs, direction):
    ahead, behind = (function(loss, coefs + step * direction) for step in (STEP, -STEP))
    return (ahead - behind) / (2 * STEP)


def hessians(loss, coefs):
    return np.stack([difference(gradient, loss, coefs, axis) for axis in np.eye(5)], axis=1)


def test_the_value_is_the_references(loss):
    costs = C * WEIGHTS[:, None] * np.where(Y[:, None] == UNITS, CLASS_WEIGHTS, 1)
    model = X - CENTRING.centre, Y, COEFS[:, :-1], CENTRING.constant * COEFS[:, -1]
    expected = reference.objectives(*model, costs, loss) - reference.objectives(*model, 0, loss)
    assert_allclose(value(loss, COEFS), expected)


@pytest.mark.parametrize("frees_intercept", [False, True])
def test_the_gradient_is_the_values_derivative(loss, frees_intercept):
    expected = np.transpose([difference(value, loss, COEFS, axis) for axis in np.eye(5)])
    sides = block_at(loss, COEFS, frees_intercept).loss_and_gradient(UNITS)[1]
    assert_allclose(sides.sum(axis=1), expected, atol=1e-5)


def test_every_form_of_the_hessian_is_the_gradients_derivative(loss):
    block, expected, matrices = block_at(loss, COEFS), hessians(loss, COEFS), np.ones((3, 5, 5))
    block.build_hessians(UNITS, matrices)
    assert_allclose(np.triu(matrices), np.triu(expected), atol=1e-5)
    for unit, direction in enumerate(DIRECTIONS):
        curvatures, matrix = block.curvatures(unit), expected[unit]
        assert_allclose(block.hessian_diagonal(curvatures), matrix.diagonal(), atol=1e-5)
        assert_allclose(block.hessian_product(curvatures, direction), matrix @ direction, atol=1e-5)


def test_an_updated_hessian_is_the_new_one(loss):
    matrices, block = hessians(loss, COEFS), block_at(loss, COEFS + DIRECTIONS)
    block.update_hessians(UNITS, block.scores_at(COEFS), matrices)
    assert_allclose(np.triu(matrices), np.triu(hessians(loss, COEFS + DIRECTIONS)), atol=1e-5)


def test_the_slopes_along_a_line_are_the_values_derivative(loss):
    block, steps = block_at(loss, COEFS), np.linspace(0, 2, 37)
    slopes = block.slopes_along(block.lines(UNITS, block.scores_at(DIRECTIONS)), steps)
    expected = [difference(value, loss, COEFS + step * DIRECTIONS, DIRECTIONS) for step in steps]
    assert_allclose(slopes.T, expected, atol=1e-5)
