"""float32 rows get the scores of the same values as float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastclf import Autoencoder, MLPClassifier, RecurrentClassifier
from fastclf._base.precision import SCORE_TOLERANCE
from fastclf.neural import _forward
from fastclf.reference import networks

from ..samples import clusters
from .oracle import weights_of

FEW = {"max_iter": 5, "tol": None, "random_state": 0}


@pytest.fixture(autouse=True)
def eager_drafts(monkeypatch):
    """Draft in float32 on small networks too, unless the rows are very few."""
    for name in "_FEW_WORK", "_BOUND_WORK", "_BOUND_ROWS":
        monkeypatch.setattr(_forward, name, 0)


def for_other_units(model, scale, offset):
    """Rewrite the float32 first layer, so that it takes `scale * X + offset`."""
    model.coefs_[0] = model.coefs_[0] / np.float32(scale)
    model.intercepts_[0] = (model.intercepts_[0] - offset @ model.coefs_[0]).astype(np.float32)
    return model


def exact_outputs(model, activations, X):
    layers = list(zip(model.coefs_, model.intercepts_, activations, strict=False))
    return networks.forward(layers, X.astype(np.float64))[-1]


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
@pytest.mark.parametrize("offset", [0, 1e2, 1e3, 1e4, 1e6])
def test_a_classifiers_scores_alone_and_in_a_batch(offset, scale, activation):
    X, y = clusters(300, 40, 2, spread=0.2)
    model = MLPClassifier((30, 20), activation, **FEW).fit(X.astype(np.float32), y)
    X = (scale * (X + offset)).astype(np.float32)
    for_other_units(model, scale, np.full(40, scale * offset))
    expected = exact_outputs(model, [activation, activation, "identity"], X)[:, 0]
    for rows in slice(None), slice(1):
        log_odds = model.predict_log_proba(X[rows]) @ [-1, 1]
        assert_allclose(log_odds, expected[rows], atol=SCORE_TOLERANCE, rtol=0)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_only_the_doubtful_rows_are_redone(container, monkeypatch):
    X, y = clusters(300, 100, 2, zeros=0.95)
    X = X.astype(np.float32)
    model = MLPClassifier(30, **FEW).fit(X, y)
    model.coefs_[0][1] = -model.coefs_[0][0]
    X[5::50, :2], calls = 1e7, []

    def forward_rows(pool, n_rows, size, net, *others, kernel=_forward.forward_rows):
        calls.append((n_rows, net.values.dtype))
        kernel(pool, n_rows, size, net, *others)

    monkeypatch.setattr(_forward, "forward_rows", forward_rows)
    log_odds = model.predict_log_proba(container(X)) @ [-1, 1]
    assert calls == [(300, np.float32), (6, np.float64)]
    assert_allclose(log_odds, exact_outputs(model, ["relu", "identity"], X)[:, 0], atol=1e-5)


@pytest.mark.parametrize("scale", [1, 1e25])
@pytest.mark.parametrize("column", [0, 600, 1098])
def test_terms_that_cancel_are_noticed_in_any_column(column, scale):
    random = np.random.default_rng(0)
    X, coef = random.normal(size=(40, 1100)), random.normal(size=(1100, 1)) / 30
    X[:, column : column + 2], coef[column : column + 2] = 1e7, [[1], [-1]]
    X, coef = np.float32(X * scale), np.float32(coef / scale)
    model = MLPClassifier.from_weights([coef], [np.float32(0)])
    assert_allclose(model.predict_log_proba(X) @ [-1, 1], X.astype(float) @ coef[:, 0], atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [2, 300])
def test_an_infinity_that_the_units_would_hide_is_refused(n_rows, dtype, container):
    X, y = clusters(300, 100, 2, zeros=0.95)
    X = X.astype(np.float32)
    model = MLPClassifier(30, "tanh", **FEW).fit(X, y)
    X[n_rows - 1, 99] = np.inf
    with pytest.raises(ValueError, match=f"infinity, first at row {n_rows - 1}, column 99"):
        model.predict(container(X[:n_rows].astype(dtype)))


def test_rounding_flips_no_step_unit():
    coefs = [np.ones((3, 1), np.float32), np.ones((1, 1), np.float32)]
    model = MLPClassifier.from_weights(coefs, np.float32([[0], [-0.5]]), "step")
    assert model.predict(np.tile(np.float32([1, 1e-9, -1]), (40, 1))).all()


def test_an_autoencoders_codes_and_errors_far_from_the_origin():
    X = clusters(300, 40)[0].astype(np.float32)
    model = for_other_units(Autoencoder(8, **FEW).fit(X), 1, np.full(40, 1e5))
    model.intercepts_[-1] += 1e5
    X += 1e5
    codes = model.transform(X)
    assert codes.dtype == np.float32
    assert_allclose(codes, exact_outputs(model, ["identity"], X), atol=SCORE_TOLERANCE)
    expected = np.square(exact_outputs(model, ["identity"] * 2, X) - X).mean(axis=1)
    assert_allclose(model.reconstruction_error(X), expected, atol=SCORE_TOLERANCE)


def test_a_recurrence_that_amplifies_rounding():
    X = np.random.default_rng(0).normal(size=(10, 200, 2)).astype(np.float32)
    model = RecurrentClassifier(30, **FEW).fit(X, np.arange(10) % 2)
    model.coefs_[0][:30] *= 4
    assert_array_equal(model.predict_proba(X), model.predict_proba(X.astype(np.float64)))


def test_lbfgs_finds_the_same_weights():
    X, y = clusters()
    X, model = X.astype(np.float32), MLPClassifier(9, solver="lbfgs", **FEW)
    assert_array_equal(weights_of(model.fit(X, y)), weights_of(model.fit(X.astype(float), y)))


@pytest.mark.parametrize("model", [MLPClassifier(9, **FEW), Autoencoder(3, **FEW)], ids=repr)
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e4), (1e12, 0), ([1] * 6 + [1e5], 0)])
def test_large_values_are_learnt_in_float64(model, scale, offset):
    X, y = clusters()
    assert model.fit(X.astype(np.float32), y).coefs_[0].dtype == np.float32
    X = (X * scale + offset).astype(np.float32)
    assert_array_equal(weights_of(model.fit(X, y)), weights_of(model.fit(X.astype(float), y)))
