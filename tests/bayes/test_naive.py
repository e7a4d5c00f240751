import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone

import fastclf
from fastclf import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from fastclf.bayes import _categorical
from fastclf.reference import bayes as reference

from ..samples import blobs, clusters

X, Y = clusters(400, 37, 4, spread=0.3)
X = np.abs(X)


@pytest.mark.parametrize(
    "name", ["GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"]
)
def test_against_the_reference(name):
    models = (getattr(module, name)().fit(X, Y) for module in (fastclf, reference))
    assert_allclose(*(model.predict_proba(X) for model in models), atol=1e-12)


@pytest.mark.parametrize(
    ("model", "probability"),
    [
        (MultinomialNB(alpha=1e308), 1 / 37),
        (MultinomialNB(alpha=np.linspace(0.5, 1, 37) * 1e308), np.linspace(2, 4, 37) / 111),
        (ComplementNB(alpha=1e308), 37),
        (BernoulliNB(alpha=1e308), 1 / 2),
        (CategoricalNB(alpha=1e308, min_categories=50), 1 / 50),
        (GaussianNB(var_smoothing=1e308), None),
        (fastclf.BayesNetClassifier(alpha=1e308), None),
    ],
    ids=lambda own: type(own).__name__,
)
def test_the_largest_smoothing_leaves_only_the_priors(model, probability):
    model = clone(model).fit(4 * X, Y)
    assert_allclose(model.predict_proba(X), np.broadcast_to(np.bincount(Y) / len(Y), (400, 4)))
    if probability is not None:
        assert_allclose(np.exp(model.feature_log_prob_) / probability, 1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GaussianNB", {"var_smoothing": 0.01}),
        ("GaussianNB", {"priors": [0.1, 0.2, 0.3, 0.4]}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 37), "fit_prior": False}),
        ("MultinomialNB", {"class_prior": [0.1, 0.2, 0.3, 0.4]}),
        ("BernoulliNB", {"binarize": 0.7, "alpha": 0.3}),
        ("ComplementNB", {"alpha": np.linspace(0.1, 2, 37), "class_prior": [0.1, 0.2, 0.3, 0.4]}),
        ("ComplementNB", {"norm": True}),
        ("CategoricalNB", {"alpha": 0.3, "fit_prior": False}),
        ("CategoricalNB", {"min_categories": np.arange(37) % 9}),
    ],
)
def test_against_scikit_learn(name, options):
    weights = np.random.default_rng(0).random(len(Y))
    ours, theirs = (getattr(module, name)(**options) for module in (fastclf, naive_bayes))
    ours.fit(sparse.csr_array(X), Y, weights), theirs.fit(X, Y, weights)
    # scikit-learn's smoothing ignores the weights.
    tolerance = 0.01 if "var_smoothing" in options else 1e-8
    for attribute, value in vars(theirs).items():
        if isinstance(value, list):
            assert_allclose(np.hstack(getattr(ours, attribute)), np.hstack(value), atol=tolerance)
        elif attribute.endswith("_"):
            assert_allclose(getattr(ours, attribute), value, atol=tolerance)
    for method in "predict_log_proba", "predict_joint_log_proba":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=10 * tolerance)


def test_smoothing_swamps_no_column_unless_a_number_says_so():
    signal, y = blobs(200, 1, 6)
    X = np.column_stack([signal, 1e8 * blobs(200, 1, 0, seed=1)[0], 0 * y, y * (signal[:, 0] > 7)])
    model = GaussianNB().fit(X, y)
    assert model.score(X, y) > 0.99
    assert_allclose(model.var_, reference.GaussianNB().fit(X, y)._variances)
    stream = GaussianNB().partial_fit(X[:3], y[:3], [0, 1]).partial_fit(X[3:], y[3:])
    assert_allclose(stream.var_, model.var_)
    theirs = naive_bayes.GaussianNB().fit(X, y)
    assert_allclose(GaussianNB(var_smoothing=1e-9).fit(X, y).var_, theirs.var_)
    assert theirs.score(X, y) < 0.7


def test_columns_of_like_size_get_scikit_learns_smoothing():
    table = np.column_stack([X, 100 * X[:, 0], Y == 1, np.arange(len(Y)) == 5, 0 * Y])
    ours, theirs = GaussianNB().fit(table, Y), naive_bayes.GaussianNB().fit(table, Y)
    assert_allclose(ours.var_, theirs.var_, rtol=1e-9)
    assert_allclose(ours.epsilon_, theirs.epsilon_)


def test_one_odd_flag_does_not_overrule_the_other_columns():
    signal, y = blobs(400, 3, 4)
    flag, noise = np.arange(400) == 1, 1e8 * blobs(400, 1, 0, seed=1)[0]
    model = GaussianNB().fit(np.column_stack([signal, noise, flag]), y)
    assert model.score(np.column_stack([signal, noise, 1 + 0 * y]), y) > 0.97


def test_no_variance_leaves_the_priors():
    model = GaussianNB().fit(np.ones((4, 2)), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[1, 1], [5, 1e9]]), [[0.25, 0.75]] * 2)


def test_a_column_that_was_always_zero_changes_nothing():
    X, y = blobs(100, 2, 1)
    X = np.column_stack([X, 0 * y]).astype(np.float32)
    model = GaussianNB().fit(X, y)
    assert_allclose(model.predict_proba(X + np.float32([0, 0, 1])), model.predict_proba(X))


def test_far_from_the_origin():
    near, far = GaussianNB().fit(X, Y), GaussianNB().fit(X + 1.7e9, Y)
    assert_allclose(far.predict_proba(X + 1.7e9), near.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("cls", [MultinomialNB, BernoulliNB, ComplementNB])
def test_without_smoothing_an_unseen_word_rules_a_class_out(cls):
    model = cls(alpha=0).fit([[2, 0, 0], [0, 1, 0]], [0, 1])
    assert_array_equal(model.predict_proba([[1, 0, 0], [1, 1, 1]]), [[1, 0], [0.5, 0.5]])
    with pytest.warns(UserWarning, match="alpha too small"):
        cls(alpha=0, force_alpha=False).fit(X, Y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("code", [9, 1e300])
def test_a_code_beyond_those_of_training_leaves_its_column_out(container, code):
    model, queries = CategoricalNB().fit(X, Y), np.column_stack([code + 0 * Y, X[:, 1:]])
    expected = naive_bayes.CategoricalNB().fit(X[:, 1:], Y).predict_joint_log_proba(X[:, 1:])
    assert_allclose(model.predict_joint_log_proba(container(queries)), expected)
    with pytest.raises(ValueError, match="Negative values"):
        model.predict(container(-queries))


def test_without_smoothing_a_category_rules_out_the_classes_that_lack_it():
    model = CategoricalNB(alpha=0).fit([[0, 1], [2, 1], [2, 0]], [0, 1, 1])
    assert_array_equal(model.predict_proba([[0, 1], [2, 1]]), [[1, 0], [0, 1]])


def test_sparse_rows_leave_no_rounding_in_the_count_of_zeros():
    weights = np.random.default_rng(0).random(len(Y))
    model = CategoricalNB().fit(sparse.csr_array(X + 1), Y, weights)
    assert not np.any([counts[:, 0] for counts in model.category_count_])


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])
def test_a_few_rows_are_scored_without_joining_large_tables(container, monkeypatch):
    model, queries = CategoricalNB(min_categories=1500).fit(X, Y, Y != 2), X.copy()
    queries[0, :2] = 1499, 1500
    expected = model.predict_joint_log_proba(container(queries))[:3]
    monkeypatch.delattr(_categorical._Tables, "of")
    assert_allclose(model.predict_joint_log_proba(container(queries[:3])), expected)
    for value, message in (-0.5, "Negative values"), (np.nan, "NaN"):
        with pytest.raises(ValueError, match=message):
            model.predict(container(np.full((1, 37), value)))


def test_a_stream_keeps_the_categories_that_a_later_batch_lacks():
    model = CategoricalNB().partial_fit([[4, 0]], [0], [0, 1]).partial_fit([[1, 2]], [1])
    assert_array_equal(model.n_categories_, [5, 3])
    assert_array_equal(model.category_count_[1], [[1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("model", [CategoricalNB(min_categories=9), ComplementNB(norm=True)])
def test_a_class_without_rows_is_predicted_once_it_is_given_a_model(model):
    whole = clone(model).set_params(fit_prior=False).fit(X, Y)
    part = clone(whole).fit(X[:99], Y[:99], Y[:99] != 2)
    assert 2 not in part.predict(X)
    part.feature_log_prob_ = whole.feature_log_prob_
    assert_array_equal(part.predict_proba(X), whole.predict_proba(X))
    part.feature_log_prob_ = whole.feature_log_prob_[1:]
    with pytest.raises(ValueError, match="shape"):
        part.predict(X)


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (MultinomialNB(), -X, "Negative values"),
        (MultinomialNB(alpha=[1, 2]), X, "all 37 columns"),
        (ComplementNB(), -X, "Negative values in data passed to ComplementNB"),
        (CategoricalNB(), -X, "Negative values.*OrdinalEncoder"),
        (CategoricalNB(), X * np.where(np.arange(37) == 5, 1e15, 1), "column 5 has .* GiB"),
        (CategoricalNB(), 1e307 * X, "would need"),
        (CategoricalNB(min_categories=2**62), X, "would need"),
        (CategoricalNB(min_categories=[2, 3]), X, r"shape \(37,\)"),
        (CategoricalNB(min_categories=np.full(37, 2.5)), X, "integers"),
        (BernoulliNB(binarize=None), X, "from 0 to 1"),
        (GaussianNB(priors=[0.5, 0.5]), X, "number of classes: 4"),
        (GaussianNB(priors=[1, 1, 1, 1]), X, "should be 1"),
        (GaussianNB(priors=[2, -1, 0, 0]), X, "non-negative"),
    ],
)
def test_refusals(model, table, message):
    with pytest.raises(ValueError, match=message):
        model.fit(table, Y)
