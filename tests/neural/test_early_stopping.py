"""Early stopping of the two networks that learn by epochs."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    f1_score,
    get_scorer,
    log_loss,
    make_scorer,
    roc_auc_score,
)

from fastclf import MLPClassifier, RecurrentClassifier

from ..samples import blobs, clusters
from .oracle import weights_of

OPTIONS = {"early_stopping": True, "learning_rate_init": 0.03, "random_state": 0}
FEW = OPTIONS | {"max_iter": 12, "tol": None}
each_network = pytest.mark.parametrize("cls", [MLPClassifier, RecurrentClassifier])


def parts(cls, X, y):
    """Return the arguments of a fit, and those for validation."""
    X = np.stack([X, X], axis=1) if cls is RecurrentClassifier else X
    return (X[::2], y[::2]), {"X_val": X[1::2], "y_val": y[1::2]}


def rare(n_rows=4000, seed=0):
    random = np.random.default_rng(seed)
    y = (random.random(n_rows) < 0.01).astype(int)
    return random.normal(size=(n_rows, 5)) + y[:, None], y


@each_network
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss", "roc_auc_ovr"])
def test_the_kept_weights_have_the_best_score_and_then_the_least_loss(cls, n_classes, scoring):
    training, given = parts(cls, *clusters(300, n_classes=n_classes, spread=0.5))
    weights = np.random.default_rng(0).random(150)
    model = cls(8, scoring=scoring, **FEW).fit(*training, **given, sample_weight_val=weights)
    best = np.lexsort([model.validation_losses_, -np.array(model.validation_scores_)])[0]
    X, y = given.values()
    score = get_scorer(scoring or "accuracy")(model, X, y, sample_weight=weights)
    assert model.best_validation_score_ == model.validation_scores_[best] == pytest.approx(score)
    loss = log_loss(y, model.predict_proba(X), sample_weight=weights)
    assert model.validation_losses_[best] == pytest.approx(loss)
    # All rows train, and validation changes none of the steps.
    plain = clone(model).set_params(early_stopping=False, max_iter=best + 1).fit(*training)
    assert_array_equal(weights_of(model), weights_of(plain))


@each_network
def test_the_loss_decides_where_a_class_is_rare(cls):
    training, given = parts(cls, *rare())
    model = cls(8, **OPTIONS | {"tol": 0, "n_iter_no_change": 4}).fit(*training, **given)
    best = np.argmin(model.validation_losses_)
    assert model.n_iter_ == best + 6
    assert model.best_validation_score_ == model.validation_scores_[best]
    loss = log_loss(given["y_val"], model.predict_proba(given["X_val"]))
    assert loss == pytest.approx(min(model.validation_losses_))


def test_a_rare_class_is_ranked_nearly_as_well_as_it_can_be():
    (X, y), (X_test, y_test) = rare(), rare(20000, seed=1)
    ideal = average_precision_score(y_test, X_test.sum(axis=1))
    for seed in range(3):
        options = {"validation_fraction": 0.25, "learning_rate_init": 0.005, "random_state": seed}
        model = MLPClassifier(16, early_stopping=True, **options).fit(X, y)
        assert average_precision_score(y_test, model.predict_proba(X_test)[:, 1]) > 0.7 * ideal


def test_training_goes_on_while_only_the_loss_improves():
    X, y = blobs(200, 2, 20)
    model = MLPClassifier(8, **OPTIONS | {"n_iter_no_change": 2}).fit(X, y)
    assert model.validation_scores_[-8:] == [1] * 8


@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_tags_go_by_their_weighted_loss(loss):
    X, _ = clusters(200, zeros=0)
    training, given = parts(MLPClassifier, X, tags := X[:, :2] > 0.5)
    model = MLPClassifier(8, loss=loss, class_weight={1: 3}, **FEW).fit(*training, **given)
    errors = abs(model.predict_proba(X[1::2]) - tags[1::2])
    losses = -np.log1p(-errors) if loss == "log_loss" else errors**2 / 2
    expected = (losses * np.where(tags[1::2], [1, 3], 1)).sum(axis=1).mean()
    assert min(model.validation_losses_) == pytest.approx(expected)
    model.set_params(scoring="average_precision").fit(*training, **given)
    score = average_precision_score(tags[1::2], model.predict_proba(X[1::2]))
    assert model.best_validation_score_ == pytest.approx(score)


@pytest.mark.parametrize("names", [["fraud", "ok"], ["so", "a"]])
@pytest.mark.parametrize("scoring", ["average_precision", make_scorer(f1_score)], ids=str)
def test_of_two_text_labels_the_rarer_is_positive(names, scoring):
    X, y = clusters(300, spread=0.5)
    model = MLPClassifier(8, scoring=scoring, **FEW)
    training, given = parts(MLPClassifier, X, np.where(y == 0, *names))
    model.fit(*training, **given)
    shares = model.predict_proba(X[1::2])[:, [*model.classes_].index(names[0])]
    truth = y[1::2] == 0
    is_area = isinstance(scoring, str)
    score = average_precision_score(truth, shares) if is_area else f1_score(truth, shares > 0.5)
    assert model.best_validation_score_ == pytest.approx(score)


def test_a_function_of_labels_and_probabilities_is_a_scoring():
    X, y = clusters(200, n_classes=2, spread=0.3)
    named, own = (MLPClassifier(8, scoring=s, **FEW).fit(X, y) for s in ("roc_auc", roc_auc_score))
    assert own.validation_scores_ == named.validation_scores_


@pytest.mark.parametrize("form", [sparse.csr_array, pd.DataFrame, np.asfortranarray])
def test_validation_rows_get_the_columns_scaling_in_any_form(form):
    X, y = clusters(200)
    X = 1000 * X + 1e5 * (np.arange(7) == 0)
    model = MLPClassifier(8, **FEW).fit(X[::2], y[::2], X_val=form(X[1::2]), y_val=y[1::2])
    assert model.best_validation_score_ == model.score(X[1::2], y[1::2]) > 0.8


def test_a_warm_start_is_judged_on_its_own_validation_rows():
    X, y = clusters(200)
    model = MLPClassifier(8, warm_start=True, **FEW).fit(X, y, X_val=X, y_val=y)
    other = np.where(X[:, 0] * X[:, 1] > 0, y, (y + 1) % 3)
    before = model.score(X, other)
    model.fit(X, other, X_val=X, y_val=other)
    assert model.best_validation_score_ == model.score(X, other) > before
    # Nor does it lose what it had, by learning the wrong labels.
    weights = weights_of(model.set_params(learning_rate_init=0.3))
    assert_array_equal(weights_of(model.fit(X, (other + 1) % 3, X_val=X, y_val=other)), weights)


def test_held_out_sequences_teach_nothing_and_all_their_steps_count():
    random = np.random.default_rng(0)
    X = [random.normal(size=(n, 2)) for n in random.integers(1, 9, 40)]
    y, seen = [own[:, 0] > 0 for own in X], []

    def spy(labels, shares):
        seen.append(len(labels))
        return 0.0

    model = RecurrentClassifier(4, scoring=spy, validation_fraction=0.25, **FEW).fit(X, y)
    # The mean is that of the other sequences, so it shows how many steps those have.
    n_trained = sum(map(len, X)) - seen[0]
    assert model._row_counts.n_rows == n_trained
    assert not np.allclose(model.mean_, np.vstack(X).mean(axis=0))
    assert 10 <= seen[0] <= 80


def test_padded_validation_sequences_are_the_listed_ones():
    random = np.random.default_rng(0)
    X, lengths = random.normal(size=(30, 6, 2)), random.integers(1, 7, 30)
    y, model = X[:, :, 0] > 0, RecurrentClassifier(4, **FEW)
    padded = clone(model).fit(X, y, X_val=X, y_val=y, lengths_val=lengths)
    X_val, y_val = ([own[:n] for own, n in zip(part, lengths, strict=True)] for part in (X, y))
    listed = model.fit(X, y, X_val=X_val, y_val=y_val)
    assert_allclose(padded.validation_losses_, listed.validation_losses_)
    assert listed.best_validation_score_ == listed.score(X_val, y_val)


@each_network
@pytest.mark.filterwarnings("ignore:Only one class")
def test_bad_validation_data_is_named(cls):
    training, given = parts(cls, *clusters(60, n_classes=2))
    X, y = given.values()
    for options, arguments, cause in [
        ({"early_stopping": False}, given, "early_stopping=True"),
        ({}, {"X_val": X}, "both X_val and y_val"),
        ({}, {"sample_weight_val": y}, "both X_val and y_val"),
        ({}, {"X_val": X, "y_val": y + 5}, r"y_val holds labels that y lacks: \[5, 6\]"),
        ({}, {"X_val": X, "y_val": y[1:]}, "inconsistent numbers"),
        ({}, {"X_val": X[..., 1:], "y_val": y}, "features"),
        ({}, given | {"sample_weight_val": 0 * y}, "weight zero"),
        ({"scoring": "roc_auc"}, {"X_val": X, "y_val": 0 * y}, "one class|lack a class"),
        ({"scoring": "f2"}, {}, "get_scorer_names"),
        ({"scoring": f1_score}, {}, "make_scorer"),
        ({"scoring": lambda y, p: 0}, given | {"sample_weight_val": 1 + y}, "take sample_weight"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cls(4, **FEW | options).fit(*training, **arguments)
    with pytest.raises(ValueError, match="early_stopping"):
        cls(4, **FEW).partial_fit(*training, classes=[0, 1])


@pytest.mark.parametrize("names", [[1, 2], ["fraud", "ok"], ["so", "a"]])
def test_a_function_gets_the_probability_of_its_pos_label(names):
    X, y = clusters(300, spread=0.5)
    training, given = parts(MLPClassifier, X, np.where(y == 0, *names))
    other = partial(average_precision_score, pos_label=names[1])
    for scoring, label in zip((average_precision_score, other), names, strict=True):
        model = MLPClassifier(8, scoring=scoring, **FEW).fit(*training, **given)
        shares = model.predict_proba(X[1::2])[:, [*model.classes_].index(label)]
        expected = average_precision_score(given["y_val"] == label, shares)
        assert model.best_validation_score_ == pytest.approx(expected)


def test_a_loss_is_never_raised_and_a_scorers_y_may_have_a_default():
    X, y = clusters(60, n_classes=2)
    for loss in log_loss, partial(brier_score_loss, pos_label=1):
        with pytest.raises(ValueError, match="is a loss"):
            MLPClassifier(4, scoring=loss, **FEW).fit(X, y)
    model = MLPClassifier(4, scoring=lambda model, X, y=None: model.score(X, y), **FEW)
    assert model.fit(X, y, X_val=X, y_val=y).best_validation_score_ == model.score(X, y)
