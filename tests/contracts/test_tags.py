"""Several labels a row: the models that take them, and the cure that the others name."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn import ensemble, neighbors, tree
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils import get_tags
from sklearn.utils.fixes import parse_version

import fastclf as fc

from ..neural.oracle import PLAIN_STEP, finite_differences, penalty, stepped_gradient
from .models import TABLE_CLASSIFIERS, each

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(2, 300, 6)).astype(np.float32).astype(float)
X, QUERIES = X * (RANDOM.random(X.shape) < 0.7), QUERIES[:40]
TAGS = (X[:, :5] @ RANDOM.normal(size=(5, 5)) + RANDOM.normal(size=(300, 5)) > 1).astype(int)
WEIGHTS = RANDOM.random(300)
TAKERS = [
    name for name, own in TABLE_CLASSIFIERS.items() if get_tags(own).classifier_tags.multi_label
]
MIRRORS = ["knn", "knn-manhattan", "tree", "tree-random", "forest", "trees-extra"]
BY_TAG = [{0: 1, 1: 1.3 + tag} for tag in range(5)]


@each(name for name in TABLE_CLASSIFIERS if name not in TAKERS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_others_name_a_cure_that_works(model, form):
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        model.fit(X, form(TAGS))
    if form is np.asarray and getattr(model, "metric", "") != "manhattan":  # which has no scores
        predictions = OneVsRestClassifier(model).fit(X[:120], TAGS[:120, :2]).predict(QUERIES)
        assert predictions.shape == (40, 2)


@each(TAKERS)
@pytest.mark.parametrize(
    "form",
    [np.ndarray.tolist, sparse.csc_matrix, pd.DataFrame, pl.DataFrame, np.bool_, np.object_],
    ids=["list", "sparse", "pandas", "polars", "bool", "object"],
)
def test_any_form_of_the_matrix_gives_the_same_model(model, form):
    expected = clone(model).fit(X, TAGS).predict(QUERIES)
    assert_array_equal(model.fit(X, y := form(TAGS)).predict(QUERIES), expected)
    assert model.score(X, y) == accuracy_score(TAGS, model.predict(X))


@each(TAKERS)
def test_bad_tags_are_named(model):
    for y, cause in [
        (2 * TAGS, "only 0 and 1"),
        (TAGS.astype(str), "only 0 and 1"),
        (np.where(TAGS, 1, np.nan), "NaN"),
        (np.ma.masked_equal(TAGS, 1), "masked"),
        (TAGS[1:], "inconsistent numbers"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(X, y)
    for y in TAGS[:, :4], TAGS[:, 0]:
        with pytest.raises(ValueError, match="class_weight"):
            model.set_params(class_weight=BY_TAG).fit(X, y)


@each(MIRRORS)
def test_shapes_are_scikit_learns_even_for_constant_tags(model, tmp_path):
    y = np.column_stack([TAGS[:, :2], np.zeros(300), np.ones(300)]).astype(np.int8)
    home = next(own for own in (tree, ensemble, neighbors) if hasattr(own, type(model).__name__))
    theirs = getattr(home, type(model).__name__)().fit(X, y)
    fc.save(model.fit(X, y), tmp_path / "model")
    for ours in model, fc.load(tmp_path / "model"):
        for name in {"classes_", "n_classes_", "n_outputs_", "outputs_2d_"} & vars(theirs).keys():
            assert_equal(getattr(ours, name), getattr(theirs, name))
        shares, predictions = ours.predict_proba(QUERIES), ours.predict(QUERIES)
        assert [own.shape for own in shares] == [own.shape for own in theirs.predict_proba(QUERIES)]
        assert predictions.dtype == np.int8
        for tag, classes in enumerate(ours.classes_):
            assert_allclose(shares[tag].sum(axis=1), 1)
            assert_array_equal(predictions[:, tag], classes[shares[tag].argmax(axis=1)])
    plain = fc.to_sklearn(model, X)
    assert_allclose(np.hstack(plain.predict_proba(QUERIES)), np.hstack(shares), atol=1e-9)
    assert_array_equal(plain.predict(QUERIES), predictions)
    assert_array_equal(fc.distributed.predict(model, da.from_array(QUERIES, (15, 6))), predictions)
    with pytest.raises(ValueError, match="list of arrays"):
        fc.distributed.predict_proba(model, da.from_array(QUERIES))
    assert model.fit(X, TAGS[:, 0]).predict(QUERIES).shape == (40,)


@each(MIRRORS)
def test_sparse_rows_threads_and_rows_of_no_weight_change_nothing(model):
    expected = clone(model).set_params(n_jobs=1).fit(X[:200], TAGS[:200]).predict_proba(QUERIES)
    model.set_params(n_jobs=2).fit(sparse.csr_array(X), TAGS, np.arange(300) < 200)
    assert_allclose(model.predict_proba(QUERIES), expected, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{}, {"criterion": "entropy"}, {"class_weight": BY_TAG}, {"ccp_alpha": 0.004}],
    ids=["gini", "entropy", "weights", "pruned"],
)
@pytest.mark.parametrize("form", ["dense", "sparse", "gaps"])
def test_the_tree_is_scikit_learns(options, form):
    if form == "gaps" and parse_version(sklearn.__version__).release < (1, 9):
        pytest.skip("scikit-learn 1.6 grows another tree from gaps than 1.9 does")
    is_gap = np.random.default_rng(1).random(X.shape) < 0.1
    rows = np.where(is_gap, np.nan, X) if form == "gaps" else X
    options = options | {"min_samples_leaf": 12, "min_impurity_decrease": 0.001}
    theirs = tree.DecisionTreeClassifier(**options).fit(rows, TAGS, WEIGHTS)
    given = sparse.csr_array(rows) if form == "sparse" else rows
    ours = fc.DecisionTreeClassifier(**options).fit(given, TAGS, WEIGHTS)
    assert ours.tree_.node_count > 9
    for name in "feature", "n_node_samples", "impurity", "value":
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_full_tree_of_many_rows_recalls_every_set_of_tags(splitter):
    random = np.random.default_rng(1)
    rows, y = random.normal(size=(6000, 8)), random.random((6000, 70)) < 0.02
    rows[:, :3] = rows[:, :3] > 0
    model = fc.DecisionTreeClassifier(splitter=splitter, max_features=3, random_state=0)
    one, two = (clone(model).set_params(n_jobs=n).fit(rows, y) for n in (1, 2))
    assert_array_equal(two.predict(rows), y)
    assert_array_equal(one.tree_.threshold, two.tree_.threshold)


@pytest.mark.parametrize("class_weight", [None, "balanced_subsample"])
def test_a_forest_is_the_mean_of_its_trees_in_and_out_of_the_bag(class_weight):
    options = {"min_samples_leaf": 3, "class_weight": class_weight, "ccp_alpha": 1e-3}
    forest = fc.RandomForestClassifier(25, oob_score=True, random_state=0, **options).fit(X, TAGS)
    votes = np.array([own.predict_proba(X) for own in forest])
    assert_allclose(forest.predict_proba(X), votes.mean(axis=0))
    lacks = np.array([~np.isin(range(300), own) for own in forest.estimators_samples_])
    shares = np.einsum("tr,tgrc->rcg", lacks / lacks.sum(axis=0), votes)
    assert_allclose(forest.oob_decision_function_, shares, atol=1e-12)
    assert forest.oob_score_ == accuracy_score(TAGS, forest.oob_decision_function_.argmax(axis=1))
    error = fc.plot.out_of_bag_curve(forest, X, TAGS).lines[0].get_ydata()[-1]
    assert error == pytest.approx(1 - forest.oob_score_)
    first = forest[0]
    counts = np.bincount(forest.estimators_samples_[0], minlength=300)
    alone = clone(first).set_params(class_weight=class_weight and "balanced")
    assert_allclose(alone.fit(X, TAGS, counts).tree_.value[0], first.tree_.value[0])
    forest.estimators_ = forest[:4]
    assert_allclose(forest.predict_proba(X), votes[:4].mean(axis=0), atol=1e-12)
    with pytest.raises(ValueError, match="warm_start needs the classes"):
        forest.set_params(warm_start=True).fit(X, TAGS[:, 0])


def test_a_trees_text_and_picture_name_its_tags():
    model = fc.DecisionTreeClassifier().fit([[0], [1]], [[0, 1, 0], [1, 1, 0]])
    lines = fc.export_text(model, class_names=["a", "b", "c"]).splitlines()
    assert [line.partition("- ")[2] for line in lines[1::2]] == ["tags: b", "tags: a, b"]
    assert "0, 1\nof 1" in [text.get_text() for text in fc.plot.tree(model).texts]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("k", [1, 4])
def test_neighbours_vote_as_scikit_learns_do(weights, k):
    ours, theirs = (
        cls(k, weights=weights).fit(X + 0.01 * WEIGHTS[:, None], TAGS)
        for cls in (fc.KNeighborsClassifier, neighbors.KNeighborsClassifier)
    )
    assert_allclose(ours.predict_proba(QUERIES), theirs.predict_proba(QUERIES), atol=1e-12)
    assert_array_equal(ours.predict(QUERIES), theirs.predict(QUERIES))
    with pytest.raises(ValueError, match="fit to all rows"):
        ours.partial_fit(X, TAGS[:, 0])


@pytest.mark.parametrize("class_weight", [BY_TAG, "balanced"], ids=["list", "balanced"])
def test_neighbours_weigh_each_tag_as_a_model_of_its_own(class_weight):
    model = fc.KNeighborsClassifier(class_weight=class_weight).fit(X, TAGS, WEIGHTS)
    for tag, shares in enumerate(model.predict_proba(QUERIES)):
        own = class_weight if class_weight == "balanced" else class_weight[tag]
        alone = fc.KNeighborsClassifier(class_weight=own).fit(X, TAGS[:, tag], WEIGHTS)
        assert_allclose(shares, alone.predict_proba(QUERIES), atol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (fc.KNeighborsClassifier(), {"n_neighbors": [1, 4]}),
        (fc.DecisionTreeClassifier(random_state=0), {"ccp_alpha": [0, 0.01]}),
        (fc.ExtraTreesClassifier(random_state=0), {"n_estimators": [2, 5], "ccp_alpha": [0, 0.01]}),
    ],
    ids=["knn", "tree", "forest"],
)
def test_a_search_shares_its_work_on_tags_too(estimator, grid):
    ours, theirs = (
        cls(estimator, grid, cv=2, scoring="average_precision", error_score="raise").fit(X, TAGS)
        for cls in (fc.GridSearchCV, GridSearchCV)
    )
    assert_allclose(*(own.cv_results_["mean_test_score"] for own in (ours, theirs)))


@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_the_networks_gradient_has_each_tags_weight(loss):
    rows, y = X[:20], pd.DataFrame(TAGS[:20, :3], columns=["a", "b", "c"])
    model = fc.MLPClassifier(3, "tanh", loss=loss, max_iter=1, tol=None, random_state=0)
    model.fit(rows, y).set_params(**PLAIN_STEP)

    def objective(own):
        errors = abs(own.predict_proba(rows) - y.to_numpy())
        losses = -np.log1p(-errors) if loss == "log_loss" else errors**2 / 2
        return ((losses * np.where(y, [1, 7, 0], 1)).sum() + penalty(own)) / len(rows)

    expected = finite_differences(model, objective)
    for given in {"b": 7, "c": 0}, {1: 7, 2: 0}, [{}, {1: 7}, {0: 1, 1: 0}]:
        found = stepped_gradient(model.set_params(class_weight=given), rows, y)
        assert_allclose(found, expected, atol=1e-8)
    with pytest.raises(ValueError, match=r"\['d'\] of class_weight are no columns"):
        model.set_params(class_weight={"d": 2}).fit(rows, y)


def test_balanced_tags_are_even_bets_without_evidence():
    model = fc.MLPClassifier((), solver="lbfgs", class_weight="balanced", random_state=0)
    assert_allclose(model.fit(np.zeros((300, 1)), TAGS).predict_proba([[0]]), 0.5, atol=1e-3)
    with pytest.raises(ValueError, match="not supported for partial_fit"):
        model.set_params(solver="adam").partial_fit(np.zeros((300, 1)), TAGS)


@pytest.mark.parametrize(
    "y", [[["a", "b"], ["c"]], [["c"], ["a", "b"]], [["a", "b"]] * 2, [{"a"}, {"b"}]], ids=str
)
def test_lists_of_names_are_sent_to_the_binarizer(y):
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        fc.KNeighborsClassifier(1).fit([[0], [1]], y)


def test_the_product_of_many_tags_weights_stays_in_range():
    y = np.eye(2, 1200, dtype=int)
    weights = [{0: 0.25, 1: 0.75}] + [{0: 0.25, 1: 0.25}] * 1199
    model = fc.DecisionTreeClassifier(class_weight=weights).fit([[0], [0]], y)
    assert_allclose(model.predict_proba([[0]])[0], [[0.25, 0.75]])
