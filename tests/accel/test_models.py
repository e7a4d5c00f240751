"""A patched model is scikit-learn's in all but who did the work."""

import copy
import functools
import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.covariance import OAS
from sklearn.datasets import make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.inspection import partial_dependence
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    SGDClassifier,
)
from sklearn.model_selection import KFold, cross_validate
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.neighbors import BallTree, KNeighborsClassifier, NearestCentroid, NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, NuSVC, OneClassSVM
from sklearn.tree import DecisionTreeClassifier, export_text, plot_tree

import fastclf
from fastclf._models import MODELS

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:scipy.optimize:DeprecationWarning",  # of scikit-learn 1.6's own solver
)

X, Y = make_blobs(150, 4, centers=4 + 2 * np.eye(3, 4), cluster_std=0.8, random_state=0)
LABELS = np.array(["ash", "elm", "oak"])[Y]
FRAME = pd.DataFrame(X, columns=[*"abcd"])
CLASSES = [entry.sklearn_cls for entry in MODELS if entry.sklearn_module]
OUTPUTS = "predict", "predict_proba", "decision_function", "transform", "kneighbors"


def outputs(model, rows):
    return {name: getattr(model, name)(rows) for name in OUTPUTS if hasattr(model, name)}


def assert_same_outputs(found, expected, tolerance=1e-9):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if name == "predict":
            assert_array_equal(found[name], value, strict=True)
        else:
            assert_allclose(found[name], value, rtol=0, atol=tolerance)


def public(model):
    return {name for name in dir(model) if not name.startswith("_")}


@pytest.mark.parametrize("cls", CLASSES)
def test_each_namesake_is_trained_by_us_and_stays_a_plain_model(cls, patch):
    model = cls(random_state=0) if "random_state" in cls().get_params() else cls()
    with warnings.catch_warnings(action="ignore"):
        plain, signature = clone(model).fit(FRAME, LABELS), inspect.signature(cls.fit)
    reports = patch()
    assert model.fit(FRAME, LABELS) is model
    assert reports() == [f"{cls.__name__}.fit in fastclf"]
    assert (type(model), repr(model), inspect.signature(cls.fit)) == (cls, repr(plain), signature)
    assert model.get_params() == clone(model).get_params() == plain.get_params()
    with warnings.catch_warnings(action="ignore"):  # of deprecated attributes
        assert public(model) >= public(plain)
    if hasattr(model, "score"):
        assert model.score(FRAME, LABELS) > plain.score(FRAME, LABELS) - 0.1

    rows = FRAME + 0.01
    found, stored = outputs(model, rows), pickle.dumps(model)
    assert b"fastclf" not in stored
    fastclf.unpatch_sklearn()
    assert_same_outputs(found, outputs(model, rows))
    assert_same_outputs(found, outputs(pickle.loads(stored), rows))


def test_unpatching_restores_every_class_however_often_it_was_patched(patch):
    def members():
        return [dict(vars(base)) for cls in CLASSES for base in cls.__mro__]

    before, partial_fit = members(), MLPClassifier().partial_fit.__func__
    patch()
    reports = patch()
    GaussianNB().fit(X, Y)
    assert (len(reports()), members() == before) == (1, False)
    fastclf.unpatch_sklearn()
    assert (members(), MLPClassifier().partial_fit.__func__) == (before, partial_fit)


def log_fits(monkeypatch):
    """Wrap a method, as an experiment tracker does."""
    logged, original = [], GaussianNB.fit

    @functools.wraps(original)
    def fit(model, *arguments):
        logged.append(model)
        return original(model, *arguments)

    monkeypatch.setattr(GaussianNB, "fit", fit)
    return logged


def test_another_librarys_earlier_wrapper_still_runs(patch, monkeypatch):
    logged = log_fits(monkeypatch)
    with pytest.warns(UserWarning, match="Patch before that library"):
        patch()
    assert [GaussianNB().fit(X, Y)] == logged


def test_another_librarys_later_wrapper_outlasts_the_patch(patch, monkeypatch):
    reports, logged = patch(), log_fits(monkeypatch)
    for count, (switch, n_ours) in enumerate([(fastclf.unpatch_sklearn, 0), (patch, 1)], 1):
        switch()
        GaussianNB().fit(X, Y)
        assert (len(logged), len(reports())) == (count, n_ours)
    monkeypatch.undo()


def test_sparse_tags_give_sparse_predictions(patch):
    reports = patch()
    model = MLPClassifier(2, tol=9).fit(X, sparse.csr_matrix(np.eye(3, dtype=int)[Y]))
    assert sparse.issparse(model.predict(X))
    assert "y is sparse" in reports()[0]


def test_it_is_silent_unless_verbose(patch, capsys):
    fastclf.patch_sklearn()
    GaussianNB().fit(X, Y).partial_fit(X, Y)
    assert capsys.readouterr() == ("", "")


def inner(first, second):
    return first @ second.T


@pytest.mark.parametrize(
    ("model", "arguments", "reason"),
    [
        (KNeighborsClassifier(metric="canberra"), {}, "canberra"),
        (KNeighborsClassifier(), {"y": np.c_[Y, Y % 2]}, "only 0 and 1"),
        (NearestNeighbors(), {"X": BallTree(X, metric="manhattan")}, "search tree"),
        (DecisionTreeClassifier(random_state=0), {"y": np.c_[Y, Y[::-1]]}, "only 0 and 1"),
        (DecisionTreeClassifier(random_state=0, monotonic_cst=[1] * 4), {"y": Y % 2}, "monotonic"),
        (LinearDiscriminantAnalysis("eigen", covariance_estimator=OAS()), {}, "covariance_est"),
        (SVC(kernel=inner), {}, "kernel is a function"),
        (SVC(), {"sample_weight": np.r_[-1, np.ones(149)]}, "negative"),
        (LogisticRegression(warm_start=True), {}, "warm_start"),
        (NuSVC(class_weight={0: 2}), {}, "class_weight"),
        (SVC(class_weight="balanced"), {"sample_weight": 5.0**Y}, "balanced"),
        (RidgeClassifier(class_weight="balanced"), {"sample_weight": 5.0**Y}, "balanced"),
        (GaussianNB(var_smoothing=0.5), {"sample_weight": 5.0**Y}, "var_smoothing"),
        (CategoricalNB(), {"sample_weight": X.max(axis=1) < 8}, "weight 0"),
    ],
)
def test_what_we_refuse_gets_scikit_learns_own_result(model, arguments, reason, patch):
    arguments = {"X": X, "y": Y} | arguments
    plain = clone(model).fit(**arguments)
    reports = patch()
    model = clone(model).fit(**arguments)
    (line,) = reports()
    assert reason in line.partition(".fit in scikit-learn: ")[2].lower()
    np.testing.assert_equal(outputs(model, X + 0.01), outputs(plain, X + 0.01))


@pytest.mark.parametrize("cls", [SVC, NuSVC, OneClassSVM])
@pytest.mark.parametrize(
    ("rows", "weights"),
    [(X + np.r_[0, 90, 0, 0], None), (X, 0.7**Y), (sparse.csr_array(X), 0.7**Y)],
    ids=["far column", "weights", "sparse"],
)
def test_the_default_gamma_is_scikit_learns(cls, rows, weights, patch):
    def decisions():
        return cls(tol=1e-7).fit(rows, Y == 0, weights).decision_function(rows)

    expected, reports = decisions(), patch()
    assert_allclose(decisions(), expected, atol=0.01 * abs(expected).max())
    assert reports() == [f"{cls.__name__}.fit in fastclf"]


@pytest.mark.parametrize(
    "model",
    [NearestCentroid(), NearestCentroid(shrink_threshold=0.3), LinearDiscriminantAnalysis()],
    ids=repr,
)
def test_scores_and_axes_are_scikit_learns(model, patch):
    spread = X - np.array([X[label == Y].mean(axis=0) for label in range(3)])[Y]
    rows = (spread + Y[:, None]) * [1, 2, 5, 9]  # the classes' means lie on one line
    expected, reports = outputs(clone(model).fit(rows, Y), rows), patch()
    found = outputs(clone(model).fit(rows, Y), rows)
    if "transform" in found:
        assert found["transform"].shape == (150, 1)
        found["transform"] *= np.sign(found["transform"][0] * expected["transform"][0])
    assert_same_outputs(found, expected, 0.02 * abs(expected["decision_function"]).max())
    assert_allclose(found["predict_proba"], expected["predict_proba"], atol=0.01)
    assert reports() == [f"{type(model).__name__}.fit in fastclf"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("y", [pd.Series(LABELS), 1.0 * (Y == 1)], ids=["text", "two floats"])
@pytest.mark.parametrize(
    "model",
    [
        *(cls() for cls in CLASSES if cls is not NearestNeighbors),
        LogisticRegression(solver="newton-cg"),
        SGDClassifier(average=True),
    ],
    ids=repr,
)
def test_outputs_have_scikit_learns_types_and_it_goes_on_from_float32(model, y, patch):
    quick = {"n_estimators": 2, "Cs": 1, "cv": 2, "max_iter": 20, "random_state": 0}
    names = quick.keys() & model.get_params()
    model = clone(model).set_params(**{name: quick[name] for name in names})
    rows = FRAME.astype(np.float32)

    def types():
        found = outputs(model.fit(rows, y), rows)
        if hasattr(model, "partial_fit"):
            model.partial_fit(rows, y)
        return {name: np.asarray(value).dtype for name, value in found.items()}

    expected, reports = types(), patch()
    assert types() == expected
    assert reports()[0].endswith("fit in fastclf")


def test_a_fit_silences_no_warning_of_another_thread(reports, monkeypatch):
    def predict(model, rows):  # which the check of a fit calls
        filters.append([*warnings.filters])
        return original(model, rows)

    filters, original = [], GaussianNB.predict
    monkeypatch.setattr(GaussianNB, "predict", predict)
    GaussianNB().fit(FRAME, Y)
    assert (filters, reports()) == ([warnings.filters], ["GaussianNB.fit in fastclf"])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_splits_that_can_be_read_only_once_are_left_whole(reports):
    model = LogisticRegressionCV(Cs=2, cv=KFold(3).split(X)).fit(X, Y)
    assert model.scores_[0].shape == (3, 2)
    assert "iterator" in reports()[0]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: SVC().fit(X * np.nan, Y),
        lambda: SVC().fit(X, Y[1:]),
        lambda: SVC(C=-1).fit(X, Y),
        lambda: SVC(kernel="exponential").fit(X, Y),
        lambda: SVC().predict(X),
        lambda: SVC().fit(X, Y).predict(X[:, :2]),
        lambda: SVC().fit(FRAME, Y).decision_function(FRAME[[*"dcba"]]),
        lambda: LogisticRegression().fit(X, X[:, 0]),
        lambda: GaussianNB().fit(sparse.csr_array(X), Y),
        lambda: MultinomialNB().fit(-X, Y),
        lambda: DecisionTreeClassifier().fit(X * np.inf, Y),
        lambda: KNeighborsClassifier().fit(X, Y, sample_weight=Y),
        lambda: KNeighborsClassifier().fit(X, Y).kneighbors(X, 151),
        lambda: LinearDiscriminantAnalysis().fit(X, Y, sample_weight=Y + 1),
        lambda: MLPClassifier(solver="lbfgs").partial_fit,
    ],
)
def test_a_mistake_gets_scikit_learns_own_error(mistake, patch):
    kinds = ValueError, TypeError, AttributeError
    with pytest.raises(kinds) as plain:
        mistake()
    patch()
    with pytest.raises(kinds) as patched:
        mistake()
    assert (patched.type, str(patched.value)) == (plain.type, str(plain.value))
    assert type(patched.value.__context__) is type(plain.value.__context__)


@pytest.mark.parametrize(
    "model",
    [
        SGDClassifier(random_state=0),
        SGDClassifier(average=True, random_state=0),
        MLPClassifier(8, learning_rate_init=0.03, random_state=0),
        GaussianNB(),
        MultinomialNB(),
    ],
)
def test_scikit_learn_goes_on_from_our_fit(model, reports):
    model = clone(model).partial_fit(X[:, :2], Y, classes=[0, 1, 2])  # which must leave no trace
    before = model.fit(X, Y).score(X, Y)
    assert model.partial_fit(X, Y).score(X, Y) > before - 0.15 > 0.6
    assert ["in fastclf" in line for line in reports()] == [False, True, False]
    if hasattr(model, "warm_start"):
        assert model.set_params(warm_start=True).fit(X, Y).score(X, Y) > before - 0.15
    else:
        assert model.class_count_.sum() == 2 * len(X)


@pytest.mark.parametrize("cls", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize(
    "settings", [{}, {"max_samples": 0.6}, {"class_weight": {0: 5}}, {"bootstrap": False}]
)
def test_a_forest_knows_the_samples_that_its_trees_grew_on(cls, settings, reports):
    forest = cls(3, bootstrap=True, random_state=0).set_params(**settings).fit(X, Y)
    if "by weight" in (line := reports()[0]):
        pytest.skip(line)
    assert line.endswith("in fastclf")
    forest.set_params(n_estimators=5, warm_start=True).fit(X, Y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        reached = np.bincount(tree.apply(X[rows]), minlength=tree.tree_.node_count)
        is_leaf = tree.tree_.children_left < 0
        assert_array_equal(tree.tree_.weighted_n_node_samples[is_leaf], reached[is_leaf])


def test_a_tree_parts_no_rows_that_float32_merges(reports):
    tree = DecisionTreeClassifier().fit([[1], [1 + 1e-12], [1 + 1e-12], [2]], [0, 1, 1, 0])
    assert_allclose(tree.predict_proba([[1]]), [[1 / 3, 2 / 3]])
    assert reports() == ["DecisionTreeClassifier.fit in fastclf"]


def test_a_tree_is_drawn_and_written_as_scikit_learns_is(patch):
    def texts():
        tree = DecisionTreeClassifier(max_depth=2).fit(FRAME[["a"]], LABELS)
        boxes = plot_tree(tree, ax=FigureCanvasAgg().figure.subplots(), filled=True)
        return export_text(tree), [box.get_text() for box in boxes]

    plain, reports = texts(), patch()
    assert texts() == plain
    assert reports() == ["DecisionTreeClassifier.fit in fastclf"]


@pytest.mark.parametrize("rows", [X, sparse.csr_array(X)], ids=["dense", "sparse"])
@pytest.mark.parametrize("y", [LABELS, Y == 1], ids=["three", "two"])
@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(kernel="linear", decision_function_shape="ovo"),
        NuSVC(kernel="poly", coef0=1, break_ties=True),
        OneClassSVM(gamma=0.1),
        KNeighborsClassifier(weights="distance"),
        NearestNeighbors(p=3),
    ],
    ids=repr,
)
def test_we_predict_for_a_model_that_scikit_learn_fitted(model, rows, y, patch, monkeypatch):
    if sparse.issparse(rows) and hasattr(model, "p"):
        model = clone(model).set_params(p=1)
    plain, queries = clone(model).fit(rows, y), rows * 1.01
    expected, stored = outputs(plain, queries), pickle.dumps(plain)
    patch()
    # Without these, scikit-learn's own methods would fail.
    monkeypatch.delattr("sklearn.svm._base.BaseLibSVM._validate_for_predict")
    monkeypatch.delattr("sklearn.neighbors._base.check_is_fitted")
    assert_same_outputs(outputs(pickle.loads(stored), queries), expected)


def shift_in_place(model):
    model._intercept_ += 0.5
    model.support_vectors_[::2] += 1


@pytest.mark.parametrize(
    ("model", "edit"),
    [
        (SVC(), shift_in_place),
        (SVC(kernel="linear"), lambda model: setattr(model, "_dual_coef_", -model._dual_coef_)),
        (SVC(), lambda model: model.set_params(gamma=9, decision_function_shape="ovo")),
        (LogisticRegression(), lambda model: model.coef_.fill(0.1)),
        (LogisticRegression(), lambda model: setattr(model, "coef_", -model.coef_)),
        (KNeighborsClassifier(), lambda model: model.set_params(n_neighbors=9, p=1)),
        (KNeighborsClassifier(), lambda model: setattr(model, "classes_", model.classes_ + 1)),
        (RandomForestClassifier(3), lambda model: model.estimators_[0].tree_.threshold.fill(0)),
    ],
)
def test_an_edit_has_the_effect_that_it_has_in_scikit_learn(model, edit, reports):
    model = clone(model).fit(X, Y)
    before = outputs(model, X + 0.01)
    edit(model)
    found = outputs(model, X + 0.01)
    fastclf.unpatch_sklearn()
    assert_same_outputs(found, outputs(model, X + 0.01))
    assert pickle.dumps(found) != pickle.dumps(before)


def test_a_refit_forgets_the_earlier_rows_and_keeps_the_users_attributes(reports):
    rows, search, model = X.copy(), NearestNeighbors(n_neighbors=1), GaussianNB()
    search.fit(rows).kneighbors(X)
    rows[:] = X[::-1]
    assert_array_equal(search.fit(rows).kneighbors(X)[1].ravel(), np.arange(150)[::-1])
    model.fit(FRAME, Y).note = "mine"
    assert (model.fit(X, Y).note, hasattr(model, "feature_names_in_")) == ("mine", False)


def subclass():
    class Doubled(GaussianNB):
        def _update_mean_variance(self, *arguments, **keywords):
            mean, variance = super()._update_mean_variance(*arguments, **keywords)
            return mean, 2 * variance

        def fit(self, X, y):
            return super().fit(X, y)

    return Doubled


def test_a_subclass_keeps_its_own_steps_whenever_it_was_made(patch):
    earlier = subclass()
    expected, reports = earlier().fit(X, Y).var_, patch()
    for cls in earlier, subclass():
        assert_array_equal(cls().fit(X, Y).var_, expected)
        assert "subclass" in reports()[0]


def test_metadata_is_routed(patch):
    def priors():
        with sklearn.config_context(enable_metadata_routing=True):
            model = GaussianNB().set_fit_request(sample_weight="w")
            model = copy.deepcopy(model.set_score_request(sample_weight=False)).fit(X, Y)
            found = cross_validate(model, X, Y, params={"w": Y + 1}, return_estimator=True)
        return [own.class_prior_ for own in found["estimator"]]

    expected, reports = priors(), patch()
    assert_allclose(priors(), expected)
    assert reports() == ["GaussianNB.fit in fastclf"] * 6


def test_a_transformers_output_setting_and_partial_dependence_work(patch):
    def results():
        model = LinearDiscriminantAnalysis().set_output(transform="pandas")
        columns = model.fit_transform(FRAME, Y).columns.tolist()
        return columns, partial_dependence(model, FRAME, ["a"], grid_resolution=3).average

    (columns, averages), reports = results(), patch()
    found = results()
    assert (found[0], reports()) == (columns, ["LinearDiscriminantAnalysis.fit in fastclf"])
    assert_allclose(found[1], averages, atol=0.01)  # older versions divide by another count
