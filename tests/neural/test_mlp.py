import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, log_softmax
from sklearn import neural_network
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from fastclf import MLPClassifier
from fastclf.neural import _mlp_training
from fastclf.neural._kernels import update
from fastclf.reference import networks

from ..samples import CORNERS, XOR, clusters
from .oracle import (
    PLAIN_STEP,
    finite_differences,
    penalty,
    reference_weights,
    stepped_gradient,
    weights_of,
)

each_activation = pytest.mark.parametrize("activation", list(networks.ACTIVATIONS))
FEW = {"max_iter": 3, "tol": None, "random_state": 0}


def textbook_loss(model, X, targets, weights):
    layers = [
        (*pair, model.activation) for pair in zip(model.coefs_, model.intercepts_, strict=True)
    ]
    scores = networks.forward(layers[:-1], X)[-1] @ model.coefs_[-1] + model.intercepts_[-1]
    if model.loss == "squared_error":
        losses = (expit(scores) - targets) ** 2 / 2
    elif model.out_activation_ == "softmax":
        losses = -targets * log_softmax(scores, axis=1)
    else:
        losses = np.logaddexp(0, scores) - targets * scores
    return (weights @ losses.sum(axis=1) + penalty(model)) / weights.sum()


@each_activation
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("n_rows", [1, 13])
def test_gradients_match_finite_differences(activation, loss, task, n_rows):
    X, y = clusters(13, 4, 2 if task == "binary" else 3)
    targets = 1.0 * (y[:, None] == ([1] if task == "binary" else [0, 1, 2]))
    if task == "multilabel":
        y = targets = 1.0 * (X[:, :3] > 0)
    weights = np.full(n_rows, 2.0) + np.linspace(-1, 1, n_rows) * (n_rows > 1)
    model = MLPClassifier((5, 3), activation, loss=loss, alpha=0.3, **FEW).fit(X, y, np.full(13, 2))
    X, y, targets = X[:n_rows], y[:n_rows], targets[:n_rows]
    expected = finite_differences(model, lambda m: textbook_loss(m, X, targets, weights))
    assert_allclose(
        stepped_gradient(model.set_params(**PLAIN_STEP), X, y, weights), expected, atol=1e-7
    )
    before = textbook_loss(model, X, targets, weights)
    assert model.partial_fit(X, y, weights).loss_ == pytest.approx(before, rel=1e-12)


@pytest.mark.parametrize(
    "solver", [{}, {"solver": "sgd"}, {"solver": "sgd", "momentum": 0}], ids=str
)
@pytest.mark.parametrize("batch_size", [1, 7, 230])
@pytest.mark.parametrize(
    ("hidden", "n_columns", "n_classes"),
    [((), 3, 2), ((16,), 15, 17), ((65, 31), 130, 3), ((128, 1, 49), 48, 8)],
)
def test_training_follows_the_reference(solver, batch_size, hidden, n_columns, n_classes):
    X, y = clusters(250, n_columns, n_classes, spread=0.2)
    options = {"hidden_layer_sizes": hidden, "activation": "tanh", "batch_size": batch_size}
    options |= FEW | solver | {"alpha": 0.01}
    expected = reference_weights(networks.MLPClassifier(**options).fit(X, y))
    assert_allclose(weights_of(MLPClassifier(**options).fit(X, y)), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation": "logistic", "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.02, "n_iter_no_change": 2},
        {"tol": 0.01, "n_iter_no_change": 3},
        {"solver": "lbfgs", "max_iter": 10},
    ],
    ids=str,
)
def test_without_shuffles_it_is_scikit_learns_fit(options):
    X, y = clusters()
    options = {"batch_size": 32, "max_iter": 60, "learning_rate_init": 0.01} | options
    ours, theirs = (
        cls((9,), shuffle=False, random_state=0, **options).fit(X, y)
        for cls in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-6)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_lbfgs_without_hidden_layers_is_logistic_regression():
    X, y = clusters(1000, spread=0.5)
    ours = MLPClassifier((), solver="lbfgs", alpha=2, tol=1e-9, random_state=0).fit(X, y)
    theirs = LogisticRegression(C=0.5, tol=1e-10).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(
    "options", [{"batch_size": 9}, {"batch_size": 1}, {"solver": "lbfgs"}], ids=str
)
def test_very_sparse_rows_give_the_dense_model(options):
    X, y = clusters(100, 60, zeros=0.95)
    dense, csr = (MLPClassifier(20, **FEW, **options).fit(T, y) for T in (X, sparse.csr_array(X)))
    assert_allclose(weights_of(csr), weights_of(dense), atol=1e-9)
    assert_allclose(csr.predict_proba(sparse.csr_array(X)), dense.predict_proba(X), atol=1e-9)


def test_classical_backpropagation_learns_xor_and_stops_at_its_target():
    options = {"solver": "sgd", "batch_size": 1, "learning_rate_init": 0.5, "alpha": 0}
    options |= {"loss": "squared_error", "tol": None, "max_iter": 9999, "random_state": 0}
    model = MLPClassifier(4, "logistic", target_loss=0.01, **options).fit(CORNERS, XOR)
    assert_array_equal(model.predict(CORNERS), XOR)
    assert model.loss_ < 0.01 <= min(model.loss_curve_[:-1])


def test_given_step_units_compute_xor():
    hidden = np.array([[-1, 1], [1, -1]]) / 2**0.5
    model = MLPClassifier.from_weights(
        [hidden, [1, 1]], [[-(2**0.5) / 4] * 2, -0.5], activation="step", classes=["same", "odd"]
    )
    assert model.predict(CORNERS).tolist() == ["same", "odd", "odd", "same"]
    with pytest.raises(ValueError, match="no gradient"):
        model.partial_fit(CORNERS, model.predict(CORNERS))


def test_given_weights_keep_to_their_classes():
    X, y = clusters()
    fitted = MLPClassifier(**FEW).fit(X, y)
    names = np.array(["c", "a", "b"])
    copied = MLPClassifier.from_weights(fitted.coefs_, fitted.intercepts_, classes=names)
    assert_array_equal(copied.predict(X), names[fitted.predict(X)])


def test_initial_weights_survive_clone_and_are_left_as_they_were():
    X, y = clusters()
    start = MLPClassifier(6, **FEW).fit(X, y)
    before = weights_of(start)
    model = MLPClassifier(6, initial_weights=(start.coefs_, start.intercepts_), **FEW)
    assert_allclose(weights_of(clone(model).set_params(learning_rate_init=1e-12).fit(X, y)), before)
    assert not np.allclose(weights_of(model.fit(X, y)), before)
    assert_array_equal(weights_of(start), before)
    with pytest.raises(ValueError, match=r"\[7, 6, 3\].*\[7, 5, 3\]"):
        model.set_params(hidden_layer_sizes=5).fit(X, y)


def test_a_warm_start_goes_on_from_the_last_weights():
    X, y = clusters()
    options = FEW | {"solver": "sgd", "momentum": 0, "shuffle": False}
    twice = MLPClassifier(warm_start=True, **options).fit(X, y).fit(X, y)
    once = MLPClassifier(**options | {"max_iter": 6}).fit(X, y)
    assert_array_equal(weights_of(twice), weights_of(once))
    assert twice.loss_curve_ == once.loss_curve_
    with pytest.raises(ValueError, match="warm_start needs the classes"):
        twice.fit(X, y + 1)


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, sparse.csr_array])
def test_multilabel_targets(container):
    X, _ = clusters(zeros=0)
    y = (X[:, :3] > 0).astype(int)
    model = MLPClassifier(10, solver="lbfgs", random_state=0).fit(X, container(y))
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.predict_proba(X) > 0.5, y)


def test_batches_of_no_weight_leave_finite_weights():
    X, y = clusters(300)
    options = FEW | {"batch_size": 5, "max_iter": 50}
    model = MLPClassifier(**options).fit(X, y, sample_weight=np.arange(300) % 10 == 0)
    assert_array_equal(
        weights_of(model), weights_of(MLPClassifier(**options).fit(X[::10], y[::10]))
    )
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize("batch_size", [1, 20])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_divergence_names_the_learning_rate(batch_size, dtype):
    X, y = clusters()
    model = MLPClassifier((20, 20), solver="sgd", learning_rate_init=50, batch_size=batch_size)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate_init=50"):
        model.set_params(random_state=0, standardize=False).fit(100 * X.astype(dtype), y)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_stopping_short_warns_with_the_loss(solver):
    with pytest.warns(ConvergenceWarning, match=r"the loss is \d") as caught:
        MLPClassifier(solver=solver, max_iter=2).fit(*clusters())
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("rate", "max_iter"), [(10, 200), (30, 200), (1e8, 1)])
def test_divergence_that_never_overflows_is_an_error_too(rate, max_iter):
    X, y = load_digits(return_X_y=True)
    model = MLPClassifier(solver="sgd", learning_rate_init=rate, max_iter=max_iter, random_state=0)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(X[: 10 * max_iter] / 16, y[: 10 * max_iter])


def test_early_stopping_takes_classes_too_small_to_stratify():
    X, y = clusters(80, n_classes=10)
    y[0] = 10
    assert len(MLPClassifier(early_stopping=True, **FEW).fit(X, y).validation_scores_) == 3


def test_a_schedule_ends_with_its_solver():
    X, y = clusters()
    model = MLPClassifier(solver="sgd", learning_rate="invscaling", **FEW).fit(X, y)
    before = weights_of(model)
    steps = weights_of(model.set_params(solver="adam").partial_fit(X, y)) - before
    assert np.abs(steps).max() == pytest.approx(model.learning_rate_init, rel=1e-3)


def test_the_numbers_of_the_solvers_are_part_of_the_stored_format():
    assert (update.SGD, update.MOMENTUM, update.NESTEROV, update.ADAM) == (0, 1, 2, 3)


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_early_stopping_always_trains_on_the_only_row_of_a_class(is_multilabel, monkeypatch):
    X, y = clusters(20, n_classes=2)
    y[7], trained = 2, []

    def train(optimizer, data, *others, original=_mlp_training.train_minibatches):
        trained.append(7 in data.rows)
        return original(optimizer, data, *others)

    monkeypatch.setattr(_mlp_training, "train_minibatches", train)
    model = MLPClassifier(3, early_stopping=True, validation_fraction=0.3, max_iter=1, tol=None)
    for seed in range(30):
        model.set_params(random_state=seed).fit(X, np.eye(3, dtype=int)[y] if is_multilabel else y)
    assert trained == [True] * 30
