"""Contract 5."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris

from ..samples import clusters
from .models import CLASSIFIERS, EXACT, each, each_classifier, scores, with_class_weight


@each_classifier
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_row_of_no_weight_has_no_effect(model, class_weight):
    X, y = clusters()
    kept = np.arange(len(y)) % 3 > 0
    with_class_weight(model, class_weight)
    expected = scores(clone(model).fit(X[kept], y[kept]), X)
    model.fit(np.where(kept[:, None], X, 1e200), y, sample_weight=kept)
    assert_allclose(scores(model, X), expected, atol=1e-12)
    assert kept[getattr(model, "support_", [1])].all()


@each_classifier
@pytest.mark.parametrize("absent", [0, 2])
@pytest.mark.parametrize("by_class", [False, True])
def test_a_class_of_no_weight_keeps_its_label_and_is_never_predicted(model, absent, by_class):
    X, y = load_iris(return_X_y=True)
    with_class_weight(model, {absent: 0} if by_class else None)
    model.fit(X, y, sample_weight=None if by_class else y != absent)
    queries = np.vstack([X, np.random.default_rng(0).normal(0, 30, (500, 4))])
    assert_array_equal(model.classes_, [0, 1, 2])
    assert absent not in model.predict(queries)
    if hasattr(model, "predict_proba"):
        assert (model.predict_proba(queries)[:, absent] == 0).all()


@each_classifier
@pytest.mark.parametrize("only", [0, 1])
def test_weight_on_one_class_alone_predicts_it(model, only):
    X, y = clusters(n_classes=2)
    assert (model.fit(X, y, sample_weight=y == only).predict(10 * X) == only).all()


@each(EXACT)
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_an_integer_weight_repeats_the_row(model, class_weight):
    X, y = clusters()
    counts = np.random.default_rng(0).integers(4, size=len(y))
    with_class_weight(model, class_weight)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(
        scores(model.fit(X, y, sample_weight=counts), X), scores(repeated, X), atol=1e-6
    )


@each(name for name in CLASSIFIERS if name != "complement")  # whose scores have no prior
def test_a_heavy_class_is_predicted_more(model):
    X, y = clusters(200, n_classes=2, spread=0.3)
    light, heavy = (with_class_weight(clone(model), {1: w}, 2).fit(X, y) for w in (0.1, 10))
    queries = (X + X[::-1]) / 2
    assert heavy.predict(queries).mean() > light.predict(queries).mean() + 0.1
