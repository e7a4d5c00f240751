import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import f1_score

import fastclf
from fastclf import DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier
from fastclf._base import threads
from fastclf.reference import tree as reference
from fastclf.tree import _ensemble, _out_of_bag
from fastclf.tree._bootstrap import count_of_draws
from fastclf.tree._kernels.packed import FLAG_BITS

from ..samples import clusters

FORESTS = pytest.mark.parametrize("cls", [RandomForestClassifier, ExtraTreesClassifier])
LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])


def mixed_table(n_rows=400, n_classes=4):
    """Measurements with gaps, small counts and one-hot codes."""
    X, y = clusters(n_rows, 6, n_classes, spread=0.7)
    X[np.random.default_rng(0).random(n_rows) < 0.1, 0] = np.nan
    codes = np.eye(9)[(2 * np.abs(X[:, 5])).astype(int) % 9]
    return np.column_stack([X[:, :3], X[:, 3:5].round(), codes]), y


X, Y = mixed_table()


def mean_shares(trees, X):
    return np.mean([tree.predict_proba(X) for tree in trees], axis=0)


def assert_same_trees(one, other):
    assert_equal(list(one._trees), list(other._trees))


@FORESTS
@LAYOUTS
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "entropy", "min_samples_leaf": 4, "max_samples": 0.6},
        {"max_leaf_nodes": 9, "count_constant_features": False},
        {"ccp_alpha": 0.01, "max_features": None},
        {"min_impurity_decrease": 0.005, "min_weight_fraction_leaf": 0.02},
    ],
)
def test_each_tree_is_that_of_its_seed_and_sample(cls, layout, options):
    forest = cls(4, bootstrap=True, random_state=0, **options).fit(layout(X), Y)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        alone = clone(tree).fit(X, Y, np.bincount(rows, minlength=len(Y)))
        for name, value in vars(alone.tree_).items():
            assert_allclose(getattr(tree.tree_, name), value, atol=1e-12, err_msg=name)


@FORESTS
@LAYOUTS
@pytest.mark.parametrize("n_queries", [1, 3, 100, 2500])
@pytest.mark.parametrize("max_depth", [3, None])
def test_it_votes_as_its_trees_do(cls, layout, n_queries, max_depth):
    forest = cls(30, max_depth=max_depth, random_state=0).fit(X, Y)
    queries, trees = layout(mixed_table(2500)[0][:n_queries]), list(forest)
    shares = forest.predict_proba(queries)
    assert_allclose(shares, mean_shares(trees, queries), atol=1e-14)
    assert_array_equal(forest.predict(queries), shares.argmax(axis=1))
    assert_array_equal(forest.predict_proba(queries[:1]), shares[:1])
    assert_array_equal(forest.apply(queries).T, [tree.apply(queries) for tree in trees])
    paths, starts = forest.decision_path(queries)
    assert (paths[:, starts[2] : starts[3]] != trees[2].decision_path(queries)).nnz == 0


def test_it_is_as_accurate_as_scikit_learns_and_the_reference():
    rows, y = clusters(2500, 9, spread=0.5)
    classes = (
        RandomForestClassifier,
        ensemble.RandomForestClassifier,
        reference.RandomForestClassifier,
    )
    models = [cls(30, random_state=0).fit(rows[:300], y[:300]) for cls in classes]
    ours, *others = (np.mean(model.predict(rows[300:]) == y[300:]) for model in models)
    assert_allclose(others, ours, atol=0.025)


@FORESTS
@pytest.mark.parametrize("max_features", [1, "sqrt"])
def test_trees_have_scikit_learns_size_and_importances(cls, max_features):
    ours, theirs = (
        own(200, max_features=max_features, random_state=0).fit(X[:, 1:], Y)
        for own in (cls, getattr(ensemble, cls.__name__))
    )
    sizes = [np.mean([tree.tree_.node_count for tree in own]) for own in (ours, theirs)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.03)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.02)


@pytest.mark.usefixtures("eager_threads")
@FORESTS
@LAYOUTS
@pytest.mark.parametrize("n_at_once", [1, 3])
def test_threads_and_warm_starts_change_nothing(cls, layout, n_at_once, monkeypatch):
    rows, y = mixed_table(6000)
    rows, weights = layout(rows), np.random.default_rng(0).random(len(y))
    whole = cls(7, random_state=0, n_jobs=1).fit(rows, y, weights)
    monkeypatch.setattr(_ensemble, "affordable_trees", lambda *_: n_at_once)
    grown = cls(random_state=0, n_jobs=4, warm_start=True)
    for count in 1, 5, 7:
        grown.set_params(n_estimators=count).fit(rows, y, weights)
    assert_same_trees(grown, whole)
    assert_equal(grown.estimators_samples_, whole.estimators_samples_)


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.array([0, 1, 0, 0, 3, 6, 0])
    forest = RandomForestClassifier(50, max_samples=400, random_state=0).fit(X[:7], Y[:7], weights)
    shares = np.bincount(np.concatenate(forest.estimators_samples_), minlength=7) / 20000
    assert_allclose(shares, weights / 10, rtol=0.06)


def test_each_sample_can_be_balanced():
    forest = RandomForestClassifier(5, class_weight="balanced_subsample").fit(X, Y == 0)
    assert_allclose([tree.tree_.value[0, 0] for tree in forest], 0.5)
    assert_allclose([tree.tree_.weighted_n_node_samples[0] for tree in forest], len(Y))


def votes_out_of_bag(forest, X):
    sums = np.zeros((len(X), forest.n_classes_))
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        sums += tree.predict_proba(X) * ~np.isin(range(len(X)), rows)[:, None]
    return sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-9)


@LAYOUTS
def test_out_of_bag_scores(layout, monkeypatch):
    monkeypatch.setattr(_out_of_bag, "_MOST_MARKS", 7 * len(Y))
    weights = np.arange(len(Y)) % 3 > 0
    forest = RandomForestClassifier(40, max_depth=6, oob_score=True, random_state=0)
    votes = votes_out_of_bag(forest.fit(layout(X), Y, weights), X)
    assert_allclose(forest.oob_decision_function_, votes)
    truth, predictions = Y[weights], votes.argmax(axis=1)[weights]
    assert forest.oob_score_ == np.mean(truth == predictions)
    forest.set_params(oob_score=lambda *both: f1_score(*both, average="macro")).fit(X, Y, weights)
    assert forest.oob_score_ == f1_score(truth, predictions, average="macro")
    assert not hasattr(forest.set_params(oob_score=False).fit(X, Y), "oob_score_")


def test_rows_in_every_sample_are_left_out_of_the_score():
    with pytest.warns(UserWarning, match="do not have OOB scores") as caught:
        forest = RandomForestClassifier(1, oob_score=True, random_state=0).fit(X, Y)
    assert caught[0].filename == __file__
    rest = ~np.isin(range(len(Y)), forest.estimators_samples_[0])
    assert forest.oob_score_ == forest.score(X[rest], Y[rest])


def test_earlier_trees_keep_their_samples_when_the_rows_or_the_draws_change():
    forest = RandomForestClassifier(10, warm_start=True, random_state=0).fit(X[:300], Y[:300])
    earlier = forest.estimators_samples_
    forest.set_params(n_estimators=30, max_samples=50, oob_score=True).fit(X, Y, 1 + Y)
    assert_equal(forest.estimators_samples_[:10], earlier)
    assert_allclose(forest.oob_decision_function_, votes_out_of_bag(forest, X))


def test_forests_can_be_joined_and_cut(tmp_path):
    one, other = (RandomForestClassifier(4, max_depth=depth).fit(X, Y) for depth in (3, None))
    trees = [*one.estimators_[1:], *other, DecisionTreeClassifier(max_leaf_nodes=5).fit(X, Y)]
    one.estimators_ += other.estimators_
    one.estimators_ = one.estimators_[1:] + trees[-1:]
    fastclf.save(one, tmp_path / "joined.npz")
    assert_allclose(fastclf.load(tmp_path / "joined.npz").predict_proba(X), mean_shares(trees, X))
    with pytest.raises(ValueError, match="14 columns and 4 classes"):
        one.estimators_ = [DecisionTreeClassifier().fit(X, Y > 0)]


def test_only_whole_fitted_trees_are_joined():
    forest, cut = RandomForestClassifier(2).fit(X, Y), DecisionTreeClassifier().fit(X, Y)
    cut.tree_.children_left[0] = cut.tree_.children_right[0] = -1
    for tree, message in (cut, "no longer those of a tree"), (DecisionTreeClassifier(), "fitted"):
        with pytest.raises(ValueError, match=message):
            forest.estimators_ = [tree]


def test_each_tree_keeps_its_criterion(tmp_path):
    mixed = RandomForestClassifier(1, warm_start=True, random_state=0).fit(X, Y)
    mixed.set_params(n_estimators=2, criterion="entropy").fit(X, Y)
    joined = RandomForestClassifier(1).fit(X, Y)
    joined.estimators_ = pickle.loads(pickle.dumps(mixed.estimators_))
    fastclf.save(joined, tmp_path / "forest.npz")
    for forest in mixed, fastclf.load(tmp_path / "forest.npz"):
        gini, entropy = (own.tree_ for own in forest)
        assert [own.criterion for own in forest] == ["gini", "entropy"]
        assert_allclose(gini.impurity[0], 1 - (gini.value[0] ** 2).sum())
        assert_allclose(entropy.impurity[0], -(entropy.value[0] * np.log2(entropy.value[0])).sum())


def test_assigned_counts_never_misguide_the_walk():
    forest = RandomForestClassifier(2, max_depth=2).fit(X, Y)
    expected, forest.n_classes_ = forest.predict_proba(X), 2
    assert_array_equal(forest.predict_proba(X), expected)
    forest.n_features_in_ = 3
    with pytest.raises(ValueError, match="the trees 14"):
        forest.predict(X[:, :3])


def test_a_notebook_shows_a_forest_whose_samples_would_not_fit(monkeypatch):
    forest = RandomForestClassifier(20, max_depth=1, max_samples=50_000).fit(X, Y)
    monkeypatch.setattr("fastclf._base.memory.memory_limit", lambda: 10**6)
    assert "RandomForestClassifier" in forest._repr_html_()


def test_a_forest_that_would_not_fit_is_refused_after_one_tree(monkeypatch):
    monkeypatch.setattr("fastclf._base.memory.memory_limit", lambda: 10**7)
    monkeypatch.setattr(RandomForestClassifier, "_keep", None)
    with pytest.raises(ValueError, match="The forest"):
        RandomForestClassifier(10_000).fit(X, Y)


def test_the_rounding_of_the_summed_weight_costs_no_draw():
    assert count_of_draws(0.25, 400, np.nextafter(400, 0)) == 100


def test_a_forest_of_more_rows_than_a_tree_takes_is_stored(tmp_path):
    forest = RandomForestClassifier(2, max_samples=50).fit(X, Y)
    forest._bootstraps = [forest._bootstraps[0]._replace(n_rows=2**32)]  # as from a cluster
    fastclf.save(forest, path := tmp_path / "forest.npz")
    assert_equal(fastclf.load(path).estimators_samples_, forest.estimators_samples_)


@FORESTS
def test_a_tree_may_get_fewer_threads_than_it_has_room_for(cls, monkeypatch):
    monkeypatch.setattr(threads, "core_limit", lambda: 8)
    monkeypatch.setattr(threads, "thread_count", lambda n_jobs: n_jobs or 8)
    column, noise = np.random.default_rng(0).normal(size=(2, 6000, 1))
    y = (column + noise).ravel() > 0
    assert_same_trees(*(cls(2, random_state=0, n_jobs=n).fit(column, y) for n in (1, 3)))


def test_an_edit_that_would_not_reach_the_forest_fails():
    forest = RandomForestClassifier(2).fit(X, Y)
    with pytest.raises(ValueError, match="read-only"):
        forest.estimators_[0].tree_.threshold[0] = 0
    with pytest.raises(TypeError):
        del forest.estimators_[0]


@pytest.mark.parametrize("n_classes", [2, 9])
def test_it_takes_a_quarter_of_scikit_learns_bytes(n_classes):
    rows, y = clusters(3000, 6, n_classes, spread=0.5, zeros=0)
    classes = RandomForestClassifier, ensemble.RandomForestClassifier
    ours, theirs = (len(pickle.dumps(cls(10, random_state=0).fit(rows, y))) for cls in classes)
    assert ours < theirs / 4


@pytest.mark.parametrize(
    "field",
    ["child", "column", "class", "part", "weight", "start"],
)
def test_a_damaged_forest_is_not_stored(field, tmp_path):
    forest = RandomForestClassifier(2, max_depth=2).fit(X, Y)
    nodes, parts, _ = forest._trees.tree(1)
    array, at, value = {
        "child": (nodes["right"], 0, 99),
        "column": (nodes["code"], 0, X.shape[1] << FLAG_BITS),
        "class": (nodes["code"], -1, -99),
        "part": (parts, -1, 0),
        "weight": (nodes["threshold"], -1, 0),
        "start": (forest._trees.starts, (1, 0), 0),
    }[field]
    array[at] = value
    with pytest.raises(ValueError, match="_trees is missing, or has"):
        fastclf.save(forest, tmp_path / "forest.npz")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bootstrap": False, "max_samples": 9}, "max_samples needs bootstrap"),
        ({"bootstrap": False, "oob_score": True}, "only available if bootstrap"),
        ({"max_samples": 1e9}, r"over 2\*\*32 draws"),
        ({"n_estimators": 2, "warm_start": True}, "at least the 3 trees"),
        ({"monotonic_cst": [1]}, "monotonic_cst"),
    ],
)
def test_refusals(options, message):
    forest = RandomForestClassifier(3).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        forest.set_params(**options).fit(X, Y)


@pytest.mark.parametrize(
    "base",
    [
        DecisionTreeClassifier(max_depth=3),
        fastclf.ExtraTreeClassifier(max_depth=5),
        RandomForestClassifier(3, max_depth=3),
    ],
)
@pytest.mark.parametrize("wrapper", [ensemble.AdaBoostClassifier, ensemble.BaggingClassifier])
def test_scikit_learns_ensembles_improve_on_ours(wrapper, base):
    rows, y = clusters(1500, 9, spread=0.6)
    alone, together = (
        clone(model).set_params(random_state=0).fit(rows[:500], y[:500]).score(rows[500:], y[500:])
        for model in (base, wrapper(base, n_estimators=30))
    )
    assert together > alone


@pytest.mark.parametrize(
    "cls", [DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier]
)
def test_select_from_model_finds_the_columns_that_matter(cls):
    rows = np.random.default_rng(0).normal(size=(500, 8))
    selector = SelectFromModel(cls(random_state=0)).fit(rows, rows[:, 2] > rows[:, 5])
    assert selector.get_support(indices=True).tolist() == [2, 5]
