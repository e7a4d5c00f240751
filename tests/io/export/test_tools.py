"""The tools that take only scikit-learn's models, on ours."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fastclf as fc
from fastclf import to_sklearn

from .pairs import assert_same, data, fitted

TREE, FOREST = (
    fc.DecisionTreeClassifier(random_state=0),
    fc.RandomForestClassifier(5, random_state=0),
)
TREES = [TREE, FOREST, fc.ExtraTreesClassifier(5, random_state=0)]
LINEAR = [fc.LogisticRegression(), fc.LinearSVC(), fc.RidgeClassifier(), fc.LSSVC(kernel="linear")]
OTHERS = [
    make_pipeline(StandardScaler(), fc.SVC(break_ties=False)),
    fc.MLPClassifier(5, tol=0.1, random_state=0),
    fc.KNeighborsClassifier(),
    fc.GaussianNB(),
    fc.MultinomialNB(),
    fc.GridSearchCV(fc.LogisticRegression(), {"C": [0.1, 1]}, cv=2),
]


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", TREES + LINEAR + OTHERS, ids=name)
def test_onnxruntime_gives_our_labels_and_scores(model, n_classes):
    import onnxruntime
    from skl2onnx import to_onnx

    X, y, queries = data(n_classes)
    ours, queries = fitted(model, X, y), queries.astype(np.float32)
    theirs = to_sklearn(ours)
    options = {SVC: {"raw_scores": True}} if isinstance(ours, Pipeline) else None
    graph = to_onnx(theirs, queries[:1], options=options)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    labels, scores = session.run(None, {"X": queries})
    assert_array_equal(labels, ours.predict(queries))
    if isinstance(scores, list):  # of a dictionary for each row
        scores = np.array([[row[label] for label in ours.classes_] for row in scores])
    expected = getattr(ours, "predict_proba", None) or ours.decision_function
    expected = expected(queries)
    assert_allclose(scores[:, -1] if expected.ndim == 1 else scores, expected, atol=1e-4)


@pytest.mark.parametrize("model", TREES, ids=name)
def test_shap_values_of_trees_add_up_to_our_probabilities(model):
    import shap

    ours, queries = fitted(model), data()[2]
    queries[::3, 1] = np.nan
    explained = shap.TreeExplainer(to_sklearn(ours))(queries)
    totals = explained.values.sum(axis=1) + explained.base_values
    assert_allclose(totals, ours.predict_proba(queries), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", LINEAR, ids=name)
def test_shap_values_of_linear_models_add_up_to_our_scores(model, n_classes):
    import shap

    X, y, queries = data(n_classes)
    ours = fitted(model, X, y)
    explained = shap.LinearExplainer(to_sklearn(ours), X[:50])(queries)
    totals = explained.values.sum(axis=1) + explained.base_values.squeeze()
    assert_allclose(totals, ours.decision_function(queries), atol=1e-9)


@pytest.mark.parametrize("model", [FOREST, LINEAR[3], *OTHERS[:2]], ids=name)
def test_skops_stores_the_counterpart(model):
    from skops import io

    ours = fitted(model)
    stored = io.dumps(to_sklearn(ours))
    types = io.get_untrusted_types(data=stored)
    assert all(own.startswith("sklearn.") for own in types)
    assert_same(ours, io.loads(stored, trusted=types), data()[2])


def test_scikit_learn_draws_and_prints_our_tree():
    ours = fc.DecisionTreeClassifier().fit(
        [[1, 0], [2, 0], [4, 0], [5, 0]], ["no", "no", "no", "yes"]
    )
    theirs, names = to_sklearn(ours), ["size", "age"]
    lines = tree.export_text(theirs, feature_names=names).splitlines()
    assert [line.strip("|- ") for line in lines] == [
        "size <= 4.50",
        "class: no",
        "size >  4.50",
        "class: yes",
    ]
    root, *_ = tree.plot_tree(
        theirs,
        feature_names=names,
        filled=True,
        ax=FigureCanvasAgg(Figure()).figure.subplots(),
        fontsize=9,
    )
    assert root.get_text() == "size <= 4.5\ngini = 0.375\nsamples = 4\nvalue = [3, 1]"
