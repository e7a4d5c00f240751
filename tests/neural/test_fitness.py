"""Evolution's goals beyond the sums over rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning

import fastclf
from fastclf import EvolvedMLPClassifier

from ..samples import clusters
from .oracle import weights_of

FEW = {"population_size": 40, "max_iter": 15, "tol": None, "random_state": 0}


def costs_for(n_classes):
    return np.random.default_rng(0).integers(-2, 30, (n_classes, n_classes)) * (
        1 - np.eye(n_classes)
    )


def oracle(name, model, X, y, weights):
    """scikit-learn's metric. Of several classes, it is the mean over those that have weight."""
    predictions, classes = model.predict(X), np.unique(y[weights > 0])
    if name == "costs":
        return np.average(costs_for(len(model.classes_))[y, predictions], weights=weights)
    if name == "matthews_corrcoef":
        return metrics.matthews_corrcoef(y, predictions, sample_weight=weights)
    shares, metric = (
        model.predict_proba(X),
        getattr(metrics, f"{name[:2] if 'f1' in name else name}_score"),
    )
    classes = [1] if len(model.classes_) == 2 and name != "f1_macro" else classes
    scores = (predictions == own if "f1" in name else shares[:, own] for own in classes)
    pairs = zip(classes, scores, strict=True)
    return np.mean([metric(y == own, score, sample_weight=weights) for own, score in pairs])


@pytest.mark.parametrize(
    "name", ["f1", "f1_macro", "matthews_corrcoef", "average_precision", "roc_auc", "costs"]
)
@pytest.mark.parametrize("activation", ["tanh", "step"])  # whose scores tie
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("sample_size", [None, 65])
def test_the_best_is_never_lost_and_its_fitness_is_the_models(
    name, activation, n_classes, sample_size
):
    X, y = clusters(301, n_classes=n_classes, spread=0.5)
    weights = np.random.default_rng(0).integers(0, 4, len(y)) * (y != 3)
    fitness = costs_for(n_classes) if name == "costs" else name
    model = EvolvedMLPClassifier(4, activation, fitness=fitness, sample_size=sample_size, **FEW)
    curve = np.array(model.fit(X, y, weights).fitness_curve_) * (-1 if name == "costs" else 1)
    assert (np.diff(curve) >= 0).all()
    assert curve[-1] > curve[0] or activation == "step"
    assert model.fitness_curve_[-1] == pytest.approx(oracle(name, model, X, y, weights), abs=1e-6)


@pytest.mark.parametrize(
    ("compiled", "given"),
    [
        ("f1", metrics.make_scorer(metrics.f1_score)),
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.get_scorer("average_precision")),
    ],
    ids=["scorer", "function", "named"],
)
def test_a_scorer_or_a_function_takes_the_compiled_path(compiled, given):
    X, y = clusters(100, n_classes=2, spread=0.3)  # of even classes, which both sample alike
    options = FEW | {"population_size": 10, "max_iter": 6}
    fast, slow = (
        EvolvedMLPClassifier(3, fitness=own, **options).fit(X, y) for own in (compiled, given)
    )
    assert_allclose(slow.fitness_curve_, fast.fitness_curve_)
    assert_array_equal(weights_of(slow), weights_of(fast))


def test_any_scorer_has_its_name_and_sees_the_users_labels():
    X, y = clusters(90, spread=0.5)
    y, options = np.array(["a", "b", "c"])[y], FEW | {"population_size": 10, "sample_size": 20}
    model = EvolvedMLPClassifier(3, fitness="jaccard_macro", **options).fit(X, y)
    assert model.fitness_curve_[-1] == metrics.jaccard_score(y, model.predict(X), average="macro")
    model.set_params(fitness=lambda labels, shares: shares[labels == "b", 1].mean()).fit(X, y)
    assert model.fitness_curve_[-1] == pytest.approx(model.predict_proba(X)[y == "b", 1].mean())


@pytest.mark.parametrize(
    ("labels", "positive"), [(["fraud", "ok"], "fraud"), (["z", "a"], "z"), ([2, 1], 1)]
)
def test_the_positive_class_is_1_or_else_the_rarer(labels, positive):
    X, y = clusters(200, n_classes=4, spread=0.5)
    y = np.where(y == 0, *labels)
    model = EvolvedMLPClassifier(3, fitness="f1", **FEW).fit(X, y)
    expected = metrics.f1_score(y, model.predict(X), pos_label=positive)
    assert model.fitness_curve_[-1] == pytest.approx(expected)


def test_costs_have_no_unit_and_a_frame_may_name_its_classes():
    X, y = clusters(200, n_classes=2, spread=0.4)
    y, costs = np.array(["a", "b"])[y], np.array([[0, 1], [8, 0]])
    named = pd.DataFrame(costs[::-1, ::-1], ["b", "a"], ["b", "a"])
    options = FEW | {"tol": 0.01, "n_iter_no_change": 5, "max_iter": 200}
    first, *others = (
        weights_of(EvolvedMLPClassifier(3, fitness=own, **options).fit(X, y))
        for own in (costs, 1024 * costs, costs.tolist(), named)
    )
    for other in others:
        assert_array_equal(other, first)


def test_it_nears_the_least_cost_of_rare_positives_from_a_random_start():
    random = np.random.default_rng(0)
    y = (random.random(60000) < 0.01).astype(int)
    X, costs = random.normal(size=(len(y), 3)) + 1.2 * y[:, None], np.array([[0, 1], [30, 0]])
    log_odds = 1.2 * X.sum(axis=1) - 3 * 1.2**2 / 2 + np.log(0.01 / 0.99)
    least = costs[y, (log_odds > -np.log(30)).astype(int)][30000:].mean()
    model = EvolvedMLPClassifier(4, fitness=costs, population_size=100, random_state=0)
    predictions = model.fit(X[:30000], y[:30000]).predict(X[30000:])
    assert costs[y[30000:], predictions].mean() < 1.1 * least


@pytest.mark.parametrize("fitness", ["roc_auc", "f1", [[0, 1], [3, 0]]], ids=str)
def test_threads_and_files_change_nothing(fitness, tmp_path):
    X, y = clusters(3000, n_classes=2, spread=0.3)
    options = FEW | {"fitness": fitness, "population_size": 300, "max_iter": 3, "warm_start": True}
    one, two = (EvolvedMLPClassifier(n_jobs=n, **options).fit(X, y) for n in (1, 2))
    fastclf.save(two, tmp_path / "model")
    two = fastclf.load(tmp_path / "model")
    assert one.fit(X, y).fitness_curve_ == two.fit(X, y).fitness_curve_
    assert len(two.fitness_curve_) == 6


@pytest.mark.parametrize("fitness", ["roc_auc", "matthews_corrcoef", [[0, 1], [3, 0]]], ids=str)
def test_it_warns_if_it_does_no_better_than_ignoring_x(fitness):
    with pytest.warns(ConvergenceWarning, match="no better than ignoring X"):
        EvolvedMLPClassifier(2, fitness=fitness, population_size=9).fit(
            np.ones((9, 1)), np.arange(9) % 2
        )


@pytest.mark.parametrize(
    ("fitness", "cause"),
    [
        ("f2", "get_scorer_names"),
        (np.ones((3, 3)), r"each true class.*\[0 1\]"),
        ([[0, np.nan], [1, 0]], "finite costs"),
        ([[0, 1], [1]], "finite costs"),
        (lambda y, shares: np.nan, "NaN"),
    ],
    ids=range(5),
)
def test_a_bad_fitness_is_named(fitness, cause):
    with pytest.raises(ValueError, match=cause):
        EvolvedMLPClassifier(fitness=fitness, **FEW).fit(*clusters(n_classes=2))


def test_a_heavy_class_is_still_the_rarer():
    X, y = clusters(200, n_classes=4, spread=0.5)
    y = np.where(y == 0, "fraud", "ok")
    model = EvolvedMLPClassifier(3, fitness="f1", class_weight={"fraud": 9}, **FEW).fit(X, y)
    options = {"pos_label": "fraud", "sample_weight": np.where(y == "fraud", 9, 1)}
    expected = metrics.f1_score(y, model.predict(X), **options)
    assert model.fitness_curve_[-1] == pytest.approx(expected)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame([[0, 8], [1, 0]], [10, 2], [10, 2]),
        pd.DataFrame([[8, 0], [0, 1]], [10, 2], ["2", "10"]),
        pd.DataFrame({10: [0, 1], 2: [8, 0]}),
        pd.DataFrame([[0, 1], [8, 0]]),
    ],
    ids=["both", "csv", "columns", "numbered"],
)
def test_a_frame_of_costs_keeps_its_meaning_in_a_file(frame, tmp_path):
    X, y = clusters(100, n_classes=2, spread=0.4)
    y, model = np.array([2, 10])[y], EvolvedMLPClassifier(3, fitness=frame, **FEW)
    expected = weights_of(EvolvedMLPClassifier(3, fitness=[[0, 1], [8, 0]], **FEW).fit(X, y))
    fastclf.save(model, tmp_path / "model")
    for own in model, fastclf.load(tmp_path / "model"):
        assert_array_equal(weights_of(own.fit(X, y)), expected)


@pytest.mark.parametrize("columns", [["b", "A"], ["b", "a"]])
def test_a_frame_of_costs_must_name_the_classes(columns):
    model = EvolvedMLPClassifier(fitness=pd.DataFrame([[0, 8], [1, 0]], ["b", "A"], columns))
    with pytest.raises(ValueError, match="'A'"):
        model.fit([[0], [1]], ["a", "b"])
