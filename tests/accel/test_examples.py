"""The examples in the installed scikit-learn's docstrings, patched and plain."""

import contextlib
import doctest
import io
import pkgutil
import re

import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBER = re.compile(r" *-?\d+\.?\d*(?:e[-+]\d+)? *")

SAME = """
    calibration.CalibratedClassifierCV cluster.DBSCAN cluster.MeanShift cluster.OPTICS
    discriminant_analysis.LinearDiscriminantAnalysis
    discriminant_analysis.QuadraticDiscriminantAnalysis ensemble.BaggingClassifier
    ensemble.ExtraTreesClassifier ensemble.RandomForestClassifier ensemble.VotingClassifier
    feature_selection.SequentialFeatureSelector frozen.FrozenEstimator
    inspection.permutation_importance linear_model.RidgeClassifier linear_model.SGDClassifier
    model_selection.FixedThresholdClassifier model_selection.GridSearchCV
    multiclass.OneVsOneClassifier multiclass.OneVsRestClassifier multioutput.MultiOutputClassifier
    naive_bayes.BernoulliNB naive_bayes.CategoricalNB naive_bayes.ComplementNB
    naive_bayes.GaussianNB naive_bayes.MultinomialNB neighbors.KNeighborsClassifier
    neighbors.NearestCentroid neighbors.NeighborhoodComponentsAnalysis neighbors.kneighbors_graph
    pipeline.Pipeline svm.LinearSVC svm.NuSVC svm.SVC tree.export_text
"""
# The same problem, solved to a tolerance.
CLOSE = """
    ensemble.StackingClassifier feature_selection.SelectFromModel linear_model.LogisticRegression
    metrics.hinge_loss multioutput.ClassifierChain
"""
# A seed gives us other draws, so these accuracies only show that the model is about as good.
SEEDED = """
    ensemble.AdaBoostClassifier kernel_approximation.AdditiveChi2Sampler linear_model.Perceptron
    tree.ExtraTreeClassifier
"""


def printed(docstring):
    output, names = io.StringIO(), {}
    with contextlib.redirect_stdout(output):
        for example in doctest.DocTestParser().get_examples(docstring):
            exec(compile(example.source, "<example>", "single"), names)
    return output.getvalue()


@pytest.fixture
def outputs(name, patch):
    docstring = pkgutil.resolve_name(f"sklearn.{name}").__doc__
    plain = printed(docstring)
    reports = patch()
    patched = printed(docstring)
    assert plain
    assert any(line.endswith("in fastclf") for line in reports())
    return patched, plain


@pytest.mark.parametrize("name", SAME.split())
def test_an_example_prints_the_same(outputs):
    patched, plain = outputs
    assert patched == plain


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [(name, 0.002) for name in CLOSE.split()] + [(name, 0.1) for name in SEEDED.split()],
)
def test_an_example_prints_the_same_text_and_close_numbers(outputs, tolerance):
    patched, plain = outputs
    assert NUMBER.split(patched) == NUMBER.split(plain)
    found, expected = (np.array(NUMBER.findall(own), float) for own in outputs)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
