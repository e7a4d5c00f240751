"""Hidden features, frozen layers, and layers added to an encoder."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from fastclf import (
    Autoencoder,
    EvolvedMLPClassifier,
    HopfieldNetwork,
    LogisticRegression,
    MLPClassifier,
    RecurrentClassifier,
    to_sklearn,
)

from ..samples import clusters
from .oracle import PLAIN_STEP, stepped_gradient

FEW = {"max_iter": 5, "tol": None, "random_state": 0}
X, Y = clusters()


@pytest.mark.parametrize("cls", [MLPClassifier, EvolvedMLPClassifier])
@pytest.mark.parametrize("hidden", [(), (5,), (9, 4)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_features_are_what_the_output_layer_reads(cls, hidden, form):
    model = cls(hidden, "tanh", **FEW).fit(rows := 100 * X + 5, Y)
    values = rows
    for coef, intercept in zip(model.coefs_[:-1], model.intercepts_, strict=False):
        values = np.tanh(values @ coef + intercept)
    assert_allclose(model.transform(form(rows)), values, atol=1e-9)
    assert len(model.get_feature_names_out()) == values.shape[1]


def test_a_network_is_a_step_of_a_pipeline_that_scikit_learn_cannot_have():
    steps = make_pipeline(MLPClassifier(3, **FEW), LogisticRegression())
    steps.set_output(transform="pandas").fit(pd.DataFrame(X), Y)
    assert [*steps[-1].feature_names_in_] == [f"mlpclassifier{n}" for n in range(3)]
    with pytest.raises(ValueError, match="no transform"):
        to_sklearn(steps)


@pytest.mark.parametrize("feedback", [False, True])
@pytest.mark.parametrize("by_step", [False, True])
def test_recurrent_features_are_the_hidden_states(feedback, by_step):
    random = np.random.default_rng(0)
    steps, lengths = random.normal(size=(20, 5, 2)), random.integers(1, 6, 20)
    y = steps[:, :, 0] > 0 if by_step else steps[:, 0, 0] > 0
    model = RecurrentClassifier(3, feedback=feedback, **FEW)
    features = model.fit_transform(steps, y, lengths=lengths)
    states = [model.predict(steps[:, :n], return_state=True)[1][:, :3] for n in range(1, 6)]
    expected = np.stack(states, axis=1)
    expected[np.arange(5) >= lengths[:, None]] = np.nan
    assert_allclose(np.asarray(features), expected if by_step else expected[range(20), lengths - 1])
    later = RecurrentClassifier(2, **FEW) if by_step else LogisticRegression()
    assert make_pipeline(model, later).fit(steps, y).predict(steps).shape == y.shape


def test_a_hopfield_network_cleans_the_rows_of_a_pipeline():
    random = np.random.default_rng(0)
    patterns = pd.DataFrame(random.random((5, 100)) < 0.5).add_prefix("bit")
    steps = make_pipeline(HopfieldNetwork(), LogisticRegression()).set_output(transform="pandas")
    damaged = patterns ^ (random.random(patterns.shape) < 0.1)
    pd.testing.assert_frame_equal(steps.fit(patterns, range(5))[0].transform(damaged), patterns)
    assert_array_equal(steps.predict_proba(damaged), steps.predict_proba(patterns))


@pytest.fixture(scope="module")
def encoder():
    return Autoencoder((6, 4), pretrain_iter=1, **FEW).fit(X)


@pytest.mark.parametrize("options", [{}, {"batch_size": 1}, {"solver": "lbfgs"}], ids=str)
@pytest.mark.parametrize(
    "rows", [X, 1e3 + X, sparse.csr_array(X * (X > 2))], ids=["", "far", "csr"]
)
def test_a_frozen_encoder_stays_and_the_rest_learns_as_from_its_codes(encoder, options, rows):
    options = FEW | options | {"standardize": False}
    head = MLPClassifier(3, **options).fit(codes := encoder.transform(rows), Y)
    start = head.coefs_, head.intercepts_
    model = encoder.to_classifier(freeze=True, hidden_layer_sizes=(6, 4, 3), **options)
    given = tuple(own + later for own, later in zip(model.initial_weights, start, strict=True))
    options = {"shuffle": False, "standardize": "auto"}
    model.set_params(initial_weights=given, activation=("relu", "identity", "relu"), **options)
    head.set_params(initial_weights=start, shuffle=False).fit(codes, Y)
    for found, expected in zip(model.fit(rows, Y).coefs_[:2], encoder.coefs_, strict=False):
        assert_array_equal(found, expected)
    assert_allclose(model.predict_proba(rows), head.predict_proba(codes), atol=1e-6)
    assert_allclose(model.loss_curve_, head.loss_curve_, rtol=1e-6)


def test_frozen_weights_keep_their_precision_and_layers_may_thaw(encoder):
    model = encoder.to_classifier(freeze=True, warm_start=True, **FEW).fit(X.astype("f"), Y)
    assert_array_equal(model.coefs_[0], encoder.coefs_[0])
    model.set_params(frozen_layers=1).fit(X, Y)
    assert_array_equal(model.coefs_[0], encoder.coefs_[0])
    assert (model.coefs_[1] != encoder.coefs_[1]).any()


def test_freezing_leaves_the_other_layers_gradient():
    model = MLPClassifier((4, 3), "tanh", **FEW).fit(X, Y).set_params(**PLAIN_STEP)
    expected = stepped_gradient(model, X, Y)
    n_coefs = sum(own.size for own in model.coefs_)
    expected[: model.coefs_[0].size] = expected[n_coefs : n_coefs + 4] = 0
    assert_allclose(stepped_gradient(model.set_params(frozen_layers=1), X, Y), expected)


def test_added_layers_have_relu_units_however_they_are_set(encoder):
    given = encoder.to_classifier(hidden_layer_sizes=(6, 4, 5), **FEW)
    later = encoder.to_classifier(**FEW).set_params(hidden_layer_sizes=(6, 4, 5))
    named = clone(given).set_params(activation=("relu", "identity", "relu")).fit(X, Y)
    for model in given, later:
        assert_array_equal(model.fit(X, Y).predict_proba(X), named.predict_proba(X))
    linear = Autoencoder(2, **FEW).fit(X).to_classifier(hidden_layer_sizes=(2, 3), **FEW)
    with pytest.raises(ValueError, match="mix activations"):
        to_sklearn(linear.fit(X, Y))


def test_mistakes_name_what_the_user_set(encoder):
    with pytest.raises(ValueError, match=r"must begin with the encoder's \(6, 4\)"):
        encoder.to_classifier(hidden_layer_sizes=(8,))
    with pytest.raises(ValueError, match="initial_weights has 0 layers"):
        MLPClassifier(frozen_layers=1).fit(X, Y)
    with pytest.raises(ValueError, match="no layer to learn"):
        MLPClassifier(3, **FEW).fit(X, Y).set_params(frozen_layers=2).partial_fit(X, Y)
