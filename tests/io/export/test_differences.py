"""Where we differ from scikit-learn, the result is exact, refused by name, or warned of."""

import functools
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import pairwise_distances

import fastclf as fc
from fastclf import to_sklearn

from .pairs import assert_same, data, fitted, refit

X, y, QUERIES = data()
MLP = functools.partial(fc.MLPClassifier, tol=0.1, random_state=0)


def dot(first, second):
    return first @ second.T


def longest_gap(first, second):
    return abs(first - second).max()


def described(value):
    """Without addresses, which differ between the processes that share out the tests."""
    return re.sub(r" at 0x\w+", "", repr(value))


EXACT = [
    fc.LogisticRegression(l1_ratio=1, dual=True),
    fc.LogisticRegression(l1_ratio=0.5, solver="liblinear"),
    fc.LogisticRegression("l1", solver="liblinear", n_jobs=1),
    fc.LogisticRegression(solver="liblinear", fit_intercept=False),
    fc.LogisticRegression(None, solver="liblinear"),
    fc.LogisticRegression(C=np.inf),
    fc.LogisticRegressionCV(Cs=2, cv=2, l1_ratios=[0, 0.5], use_legacy_attributes=False),
    fc.SGDClassifier("log_loss", random_state=0, standardize=False),
    fc.SGDClassifier("modified_huber", random_state=0, average=True),
    fc.LinearSVC(penalty="l1", dual=True, fit_intercept=False),
    fc.RidgeClassifier(positive=True, solver="svd"),
    fc.LSSVC(kernel="linear", C=0.1, class_weight="balanced"),
    fc.SVC(kernel="linear", break_ties=False),
    fc.SVC(kernel="poly", degree=2, coef0=1),
    fc.SVC(kernel="sigmoid", gamma=0.01),
    fc.SVC(kernel=dot),
    fc.NuSVC(decision_function_shape="ovo", break_ties=False),
    fc.OneClassSVM(kernel="linear"),
    MLP((4, 3), ["tanh", "tanh"]),
    MLP((), tol=None, max_iter=3),
    fc.KNeighborsClassifier(weights="distance", metric="cosine", algorithm="kd_tree"),
    fc.KNeighborsClassifier(metric="p", metric_params={"p": 3, "w": np.arange(1.0, 6)}),
    fc.KNeighborsClassifier(p=1),
    fc.NearestCentroid(priors=[0.2, 0.3, 0.5], shrink_threshold=0.5),
    fc.NearestCentroid("manhattan", priors=[0.2, 0.3, 0.5]),
    fc.GaussianNB(),
    fc.ComplementNB(norm=True),
    fc.CategoricalNB(alpha=0, min_categories=5),
    fc.LinearDiscriminantAnalysis("lsqr"),
    fc.LinearDiscriminantAnalysis("eigen", "auto", n_components=1),
    fc.RandomForestClassifier(9, criterion="entropy", class_weight="balanced_subsample"),
]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", EXACT, ids=described)
def test_these_convert_exactly_and_refit(model, n_classes):
    if n_classes == 2 and isinstance(model, fc.NearestCentroid):
        model = clone(model).set_params(priors=[0.2, 0.8])
    X, y, queries = data(n_classes)
    theirs = to_sklearn(ours := fitted(model, X, y), X)
    assert_same(ours, theirs, queries)
    refit(clone(theirs), X, y)


@pytest.mark.parametrize(
    "model",
    [
        fc.LSSVC(kernel="linear", C=0.01),
        fc.LogisticRegression(C=0.1, l1_ratio=1, tol=1e-9, max_iter=9999),
        fc.LogisticRegression("elasticnet", l1_ratio=0.3, tol=1e-9, max_iter=9999),
        fc.LogisticRegression(None, tol=1e-9),
    ],
    ids=repr,
)
def test_a_refit_solves_our_problem(model):
    ours = fitted(model, X, y % 2)
    again = clone(to_sklearn(ours)).fit(X, y % 2)
    assert_allclose(again.decision_function(X), ours.decision_function(X), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (fc.SVC(kernel="exponential"), "kernel='exponential'"),
        (fc.OneClassSVM(kernel="exponential"), "kernel='exponential'"),
        (fc.SVC(kernel=functools.partial(fc.gram, gamma=1.0)), "gram, which needs fastclf"),
        (fc.LSSVC(), "kernel='rbf'"),
        (MLP((3, 3), ["relu", "tanh"]), "mix activations"),
        (fc.KNeighborsClassifier(class_weight={0: 2}), "class_weight"),
        (type("Mine", (fc.GaussianNB,), {"__module__": "mine"})(), "mine.Mine"),
    ],
    ids=described,
)
def test_these_are_refused_by_name(model, cause):
    with pytest.raises(ValueError, match=cause):
        to_sklearn(fitted(model))


def test_step_units_are_refused_and_given_weights_convert():
    weights = [[[1.0, 1], [1, 1]], [[1.0], [-2]]], [[-0.5, -1.5], [-0.5]]
    with pytest.raises(ValueError, match="activation='step'"):
        to_sklearn(fc.MLPClassifier.from_weights(*weights, "step"))
    network = fc.MLPClassifier.from_weights(*weights)
    assert_same(network, to_sklearn(network), QUERIES[:, :2])
    linear = fc.LogisticRegression()
    linear.coef_, linear.classes_ = [[1, -1], [0, 1], [-1, 2]], ["a", "b", "c"]
    assert_same(linear, to_sklearn(linear), QUERIES[:, :2])
    assert_same(linear, to_sklearn(linear.sparsify()), QUERIES[:, :2])


@pytest.mark.parametrize(
    ("model", "warning", "but"),
    [
        (fc.Perceptron(average=True, rule="delta"), "average=True, rule='delta'", ()),
        (MLP(4, class_weight={0: 2}), "class_weight, so a refit", ()),
        (MLP(4, loss="squared_error"), "by their sum|loss=", ("predict_proba",)),
        (fc.SVC(decision_function_shape="ovo"), "break ties", ("predict",)),
        (fc.LinearDiscriminantAnalysis("lsqr", "auto"), "no transform", ("transform",)),
    ],
    ids=repr,
)
def test_these_warn_of_what_differs(model, warning, but):
    ours = fitted(model)
    with pytest.warns(UserWarning, match=warning):
        theirs = to_sklearn(ours)
    assert_same(ours, theirs, QUERIES, but=but)
    refit(clone(theirs), X, y)


@pytest.mark.parametrize("weights", [y < 9, y != 1], ids=["all", "one class absent"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("table", [np.asarray, sparse.csr_array])
def test_coupled_probabilities_warn_and_are_near_ours(weights, n_classes, table):
    ours = fc.SVC(probability=True, random_state=0).fit(
        table(X), y % n_classes, weights | (n_classes == 2)
    )
    with pytest.warns(UserWarning, match="couples our sigmoids"):
        theirs = to_sklearn(ours)
    assert_same(ours, theirs, QUERIES, but=["predict_proba"])
    assert_allclose(theirs.predict_proba(QUERIES), ours.predict_proba(QUERIES), atol=0.005)


@pytest.mark.parametrize(
    "model",
    [
        fc.SVC(),
        MLP(4),
        fc.GaussianNB(priors=[0.3, 0.3, 0.4]),
        fc.MultinomialNB(fit_prior=False),
        fc.BernoulliNB(fit_prior=False, binarize=2),
        fc.CategoricalNB(fit_prior=False),
        fc.NearestCentroid(),
        fc.LinearDiscriminantAnalysis(),
        fc.QuadraticDiscriminantAnalysis(priors=[0.3, 0.3, 0.4]),
        fc.DecisionTreeClassifier(),
    ],
    ids=repr,
)
def test_a_class_without_weight_stays_ruled_out(model):
    ours = fitted(model, sample_weight=y != 1)
    assert_same(ours, to_sklearn(ours), QUERIES)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "changed"),
    [
        (fc.LogisticRegression(), "decision_function"),
        (fc.RidgeClassifier(), "decision_function"),
        (fc.ComplementNB(), "predict_joint_log_proba"),
    ],
    ids=repr,
)
def test_ruling_out_such_a_class_warns_where_it_changes_scores(model, changed, n_classes):
    ours = fitted(model, X, y % n_classes, sample_weight=y % n_classes != 1)
    with pytest.warns(UserWarning, match=r"classes \[1\]"):
        theirs = to_sklearn(ours)
    assert_same(ours, theirs, QUERIES, but=[changed])


@pytest.mark.parametrize(
    "model",
    [
        fc.SVC(),
        fc.SVC(kernel="linear"),
        MLP(4),
        fc.Perceptron(),
        fc.LinearSVC(),
        fc.GaussianNB(),
        fc.KNeighborsClassifier(),
        fc.LinearDiscriminantAnalysis("eigen"),
    ],
    ids=repr,
)
def test_what_our_defaults_did_for_far_columns_is_kept(model):
    ours = fitted(model, X + 1000 * np.arange(5), y)
    assert_same(ours, to_sklearn(ours), QUERIES + 1000 * np.arange(5), tolerance=1e-5)


def test_rows_too_far_for_scikit_learns_arithmetic_are_refused():
    ours = fitted(fc.KNeighborsClassifier(), np.tile(X, 4) + 1e9, y)
    with pytest.raises(ValueError, match="standardise"):
        to_sklearn(ours)


@pytest.mark.parametrize(
    ("model", "matrix"),
    [
        (fc.SVC(kernel="precomputed"), dot),
        (fc.KNeighborsClassifier(metric="precomputed"), pairwise_distances),
    ],
)
def test_precomputed_models_convert(model, matrix):
    ours = fitted(model, matrix(X, X), y)
    assert_same(ours, to_sklearn(ours), matrix(QUERIES, X))


def test_a_kernel_of_text_converts():
    def shared_letters(first, second):
        return np.array([[len({*one} & {*other}) for other in second] for one in first], float)

    words = ["cat", "hat", "rat", "mat", "dog", "log", "fog", "bog"]
    ours = fc.SVC(kernel=shared_letters).fit(words, [0] * 4 + [1] * 4)
    assert to_sklearn(ours, words).predict(["bat", "jog"]).tolist() == [0, 1]


def test_a_callable_metric_converts():
    ours = fitted(fc.KNeighborsClassifier(1, metric=longest_gap), X[:12], y[:12])
    assert_same(ours, to_sklearn(ours), QUERIES[:9])


def test_a_multilabel_network_converts():
    ours = fitted(MLP(4), X, (X[:, :3] > 2).astype(int))
    assert_same(ours, to_sklearn(ours), QUERIES)


def test_neighbours_warn_of_ties_and_of_rows_without_weight():
    with pytest.warns(UserWarning, match="equally far"):
        to_sklearn(fitted(fc.KNeighborsClassifier(), (X > 2).astype(np.uint8), y))
    with pytest.warns(UserWarning, match="equally far"):  # though few rows show it
        to_sklearn(fc.KNeighborsClassifier().fit(*load_iris(return_X_y=True)))
    ours = fitted(fc.KNeighborsClassifier(), sample_weight=y != 0)
    with pytest.warns(UserWarning, match="rows of weight 0"):
        assert_same(ours, to_sklearn(ours), QUERIES, but=["kneighbors"])


def test_counts_without_smoothing_give_no_nan():
    bits = np.column_stack([X > 2, y == 0]).astype(float)
    ours = fitted(fc.MultinomialNB(alpha=0), bits, y)
    assert_same(ours, to_sklearn(ours), bits)
    ours = fitted(fc.BernoulliNB(alpha=0), bits, y)
    with pytest.warns(UserWarning, match="certain to be on"):
        assert_array_equal(to_sklearn(ours).predict(bits), ours.predict(bits))


def test_the_threshold_of_bits_is_not_rounded():
    rows = np.array([[0.1], [0.05]], np.float32)
    ours = fc.BernoulliNB(binarize=0.1).fit(rows, [1, 0])
    assert to_sklearn(ours).predict(rows).tolist() == [1, 0]


def test_discriminants_of_fewer_rows_than_columns_convert():
    wide = np.random.default_rng(0).normal(size=(40, 60))
    for model in fc.LinearDiscriminantAnalysis(), fc.QuadraticDiscriminantAnalysis(reg_param=0.3):
        ours = fitted(model, wide[:20], y[:20])
        assert_same(ours, to_sklearn(ours), wide[20:])
