import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score, f1_score, log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold

from fastclf import LogisticRegression, LogisticRegressionCV
from fastclf.linear._logistic import regression_cv

from ..samples import clusters
from .logistic import table, take_route

COSTS = [1.0, 0.003, 30]  # out of order


def search(**parameters):
    return LogisticRegressionCV(
        **{"Cs": COSTS, "cv": 3, "use_legacy_attributes": False} | parameters
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("is_legacy", [True, False])
@pytest.mark.parametrize(
    "more", [{"solver": "newton-cg"}, {"solver": "saga", "l1_ratios": np.array([0.2, 0.9])}]
)
def test_every_attribute_equals_scikit_learns(n_classes, refit, is_legacy, more):
    X, y = clusters(90, 4, n_classes, spread=0.5)
    parameters = {
        "Cs": [0.1, 1],
        "cv": 3,
        "scoring": "neg_log_loss",
        "tol": 1e-10,
        "max_iter": 9999,
    }
    parameters |= more | {"refit": refit, "use_legacy_attributes": is_legacy, "random_state": 0}
    ours, theirs = (
        cls(**parameters).fit(X, y)
        for cls in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    names = ["coef_", "intercept_", "Cs_", "C_", "scores_", "coefs_paths_"]
    for name in names + ["l1_ratio_", "l1_ratios_"] * ("l1_ratios" in more):
        own, other = getattr(ours, name), getattr(theirs, name)
        if isinstance(other, dict):
            assert list(own) == list(other)
            own, other = list(own.values()), list(other.values())
        assert_allclose(own, other, atol=2e-4, err_msg=name, strict=True)


@pytest.mark.parametrize("route", ["whole", "row-space"])
@pytest.mark.parametrize("scoring", [None, "roc_auc_ovr", "neg_log_loss"])
def test_scores_are_those_of_separate_fits(monkeypatch, route, scoring):
    take_route(monkeypatch, route)
    X, y = table("plain", 3)
    X, weights = sparse.csr_array(X), 1 + np.arange(len(y)) % 3
    model = search(scoring=scoring, tol=1e-12).fit(X, y, weights)
    plain = GridSearchCV(LogisticRegression(tol=1e-12), {"C": COSTS}, scoring=scoring, cv=3)
    plain.fit(X, y, sample_weight=weights)
    assert_allclose(model.scores_.mean(axis=0)[0], plain.cv_results_["mean_test_score"], atol=1e-6)
    assert plain.best_params_["C"] == model.C_
    assert model.score(X, y) == pytest.approx(plain.score(X, y), abs=1e-6)


def test_a_column_of_the_held_out_rows_alone_gets_no_weight():
    X, y = table("plain", 2)
    X = np.column_stack([X, y * (np.arange(300) < 100)])
    paths = search(cv=KFold(3)).fit(X, y).coefs_paths_
    assert not paths[0, ..., -2].any()
    assert paths[1:, ..., -2].all()


def test_folds_side_by_side_give_the_same_model(monkeypatch):
    X, y = table("plain", 3)
    serial = search(n_jobs=1).fit(X, y)
    monkeypatch.setattr(regression_cv, "_SIDE_BY_SIDE", (0, np.inf))
    assert_array_equal(search(n_jobs=2).fit(X, y).coefs_paths_, serial.coefs_paths_)


def test_scorers_know_the_classes_that_a_fold_lacks():
    X, y = table("plain", 3)
    order = np.argsort(y == 2, kind="stable")
    X, y = X[order][:230], y[order][:230]
    model = search(cv=[(np.arange(50, 230), np.arange(50))], scoring="neg_log_loss").fit(X, y)
    shares = LogisticRegression().fit(X[50:], y[50:]).predict_proba(X[:50])
    assert -model.scores_[0, 0, 0] == pytest.approx(
        log_loss(y[:50], shares, labels=[0, 1, 2]), 1e-3
    )


def test_of_two_text_labels_the_second_is_positive():
    X, codes = table("plain", 2)
    y = np.array(["ham", "spam"])[codes]
    model = search(scoring="f1").fit(X, y)
    assert model.score(X, y) == f1_score(y, model.predict(X), pos_label="spam")
    model = search(scoring="average_precision").fit(X, y)
    assert model.score(X, y) == average_precision_score(codes, model.decision_function(X))


def test_score_is_the_metric_of_the_labels_that_it_is_given():
    X, y = table("plain", 2)
    model = search(scoring="f1").fit(X, y + 1)
    assert model.score(X, y + 1) == f1_score(y + 1, model.predict(X))
    X, y = clusters(90, 4, 3, spread=9)
    assert search(scoring="f1_macro").fit(X, y).score(X[y > 0], y[y > 0]) == 1
    model, X, y = search(scoring="neg_log_loss").fit(X, y), X[y > 0], y[y > 0]
    assert -model.score(X, y) == log_loss(y, model.predict_proba(X), labels=[0, 1, 2])


def test_groups_reach_the_splitter():
    X, y = table("plain", 2)
    groups = np.arange(300) // 7
    with config_context(enable_metadata_routing=True):
        model = search(cv=GroupKFold(3)).fit(X, y, groups=groups)
    assert_array_equal(
        model.scores_, search(cv=GroupKFold(3).split(X, y, groups)).fit(X, y).scores_
    )


def test_all_fits_that_stop_short_make_one_warning():
    with pytest.warns(ConvergenceWarning, match="LogisticRegressionCV failed") as caught:
        search(max_iter=0).fit(*table("plain", 2))
    assert [own.filename for own in caught] == [__file__]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"Cs": [1, 0]}, "'Cs' parameter"),
        ({"Cs": []}, "'Cs' parameter"),
        ({"l1_ratios": [0, 2]}, "'l1_ratios' parameter"),
        ({"penalty": "elasticnet"}, "l1_ratios must be specified"),
        ({"scoring": lambda *_: np.nan}, "every penalty is NaN"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(ValueError, match=message):
        search(**parameters).fit(*table("plain", 2))
