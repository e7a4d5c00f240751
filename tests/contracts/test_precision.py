"""float32 input gives the model and the scores of the same values as float64.

Every model meets seeded tables of several conditionings, scales and offsets. The wide ones are wide
enough for every float32 draft, and the long ones have rows enough for those of Nyström and SVC.
"""

import copy
import functools
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier

from fastclf import LSSVC, SVC, LinearSVC, NuSVC, OneClassSVM, QuadraticDiscriminantAnalysis
from fastclf._base.precision import SCORE_TOLERANCE
from fastclf._base.scores import linear_scores

from .models import MODELS, scores

N_QUERIES = 300
WITH_TOL = SVC | NuSVC | OneClassSVM | LinearSVC


class Table(NamedTuple):
    seed: int
    n_rows: int
    n_columns: int
    condition: float = 1  # the largest spread in any direction, over the least
    scale: float = 1  # that largest spread
    offset: float = 0  # of the columns, in units of `scale`

    def __str__(self):
        return "seed{}-{}x{}-condition{:g}-scale{:g}-offset{:g}".format(*self)


NARROW = [
    Table(0, 500, 3),
    Table(1, 500, 8, condition=1e4, scale=30),
    Table(2, 500, 8, scale=1e-4, offset=1e3),
    Table(3, 500, 5, condition=30, scale=1e3, offset=1e4),
]
WIDE = [
    Table(4, 900, 140),
    Table(5, 900, 140, condition=1e4, offset=10),
    Table(6, 900, 140, condition=30, scale=1e-3, offset=1e3),
]
LONG = [
    Table(7, 4000, 40),
    Table(8, 4000, 40, condition=30, scale=1e3, offset=1e3),
    Table(9, 4000, 40, condition=1e4, scale=1e-3),
]


@functools.cache
def draw(table):
    """Return float32 rows, their three classes, and the same of some queries.

    The classes differ in every direction alike, so the narrowest matter as much as the widest.
    """
    random, size = np.random.default_rng(table.seed), table.n_columns
    y = random.permutation(table.n_rows + N_QUERIES) % 3
    X = random.normal(size=(len(y), size)) + 2 * random.normal(size=(3, size))[y] / size**0.5
    rotation = np.linalg.qr(random.normal(size=(size, size)))[0]
    X = X * np.geomspace(1, 1 / table.condition, size) @ rotation
    X = np.float32(table.scale * (X + table.offset * random.uniform(0.5, 1, size)))
    return X[N_QUERIES:], y[N_QUERIES:], X[:N_QUERIES], y[:N_QUERIES]


def at_its_own_tolerance(model):
    """The contracts' tight `tol` would keep a support vector machine from ever drafting."""
    if not isinstance(model, WITH_TOL):
        return model
    default = type(model)()
    seed = {"random_state": 0} if hasattr(model, "random_state") else {}
    return clone(model).set_params(tol=default.tol, max_iter=default.max_iter, **seed)


ON_ALL = {name: at_its_own_tolerance(model) for name, model in MODELS.items()} | {
    "linear-svc-l1": LinearSVC("l1", C=0.1, max_iter=30),  # whose iterations are dear
    "svc-costly": SVC(C=800, gamma=1e-5),
    "lssvc-costly": LSSVC(C=100),
    "lssvc-poly": LSSVC(kernel="poly", degree=2, coef0=1),
    "qda-plain": QuadraticDiscriminantAnalysis(),
}
ON_LONG = {
    "svc": SVC(),
    "nu-svc": NuSVC(),
    "one-class": OneClassSVM(),
    "lssvc-deflated": LSSVC(C=10, n_centers=1000, random_state=0),
}
# These train in X's own precision, by steps whose rounding sends them along another path.
STOCHASTIC = "perceptron", "sgd", "mlp", "autoencoder", "recurrent", "evolved"
CASES = [
    pytest.param(name, model, table, id=f"{name}-{table}")
    for models, tables in [(ON_ALL, NARROW + WIDE), (ON_LONG, LONG)]
    for name, model in models.items()
    for table in tables
]


def widened(model):
    """Return a copy of a fitted model whose float32 weights are float64."""

    def widen(value):
        if isinstance(value, list):
            return [widen(part) for part in value]
        return value.astype(float) if getattr(value, "dtype", None) == np.float32 else value

    wide = copy.copy(model)
    vars(wide).update({name: widen(value) for name, value in vars(model).items()})
    return wide


def assert_close(actual, expected, tolerance):
    assert_allclose(actual, expected, tolerance, tolerance)


@pytest.mark.filterwarnings("ignore::UserWarning")  # which judge the data, whatever its dtype
@pytest.mark.parametrize(("name", "model", "table"), CASES)
def test_float32_costs_nothing(name, model, table):
    """A stochastic solver promises its own weights' float64 scores, and as good a model."""
    X, y, queries, labels = draw(table)
    if isinstance(model, SVC | NuSVC):  # whose votes jump where a pair's decision crosses 0
        y = np.minimum(y, 1)
    single, double = clone(model).fit(X, y), clone(model).fit(X.astype(float), y)
    wide_queries, together = queries.astype(float), scores(single, queries)

    if name.startswith(STOCHASTIC):
        assert_close(together, scores(widened(single), wide_queries), SCORE_TOLERANCE)
        if is_classifier(model):
            assert single.score(queries, labels) > double.score(wide_queries, labels) - 0.05
    else:
        # Two solutions within a solver's `tol` of the optimum may be a few times that apart.
        tolerance = 10 * SCORE_TOLERANCE if isinstance(model, WITH_TOL) else SCORE_TOLERANCE
        expected = scores(double, wide_queries)
        assert_close(together, expected, tolerance)
        assert_close(scores(single, wide_queries), expected, tolerance)
        assert_close(scores(double, queries), expected, SCORE_TOLERANCE)
    for row in 0, 64, N_QUERIES - 1:
        assert_close(scores(single, queries[[row]])[0], together[row], SCORE_TOLERANCE)


@pytest.mark.parametrize("rows", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weights", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 3, 1500])
def test_linear_scores_survive_offsets_and_cancelling_weights(rows, weights, n_rows):
    random = np.random.default_rng(0)
    X, coef = np.zeros((n_rows, 200), np.float32), np.float32(1e3 * random.normal(size=(7, 200)))
    X[:, ::5] = 1e4 + 1e-3 * random.normal(size=(n_rows, 40))
    intercept = np.float32(-1e4 * coef[:, ::5].sum(axis=1))
    expected = X.astype(float) @ coef.T.astype(float) + intercept
    assert_allclose(linear_scores(rows(X), weights(coef), intercept, 1), expected, 0, 1e-6)
