"""Labels of every type stay distinct and come back unchanged, and missing ones are refused."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_validate

import fastclf
from fastclf._base import labels
from fastclf._base.classifier import Classifier

from ..samples import clusters
from .models import CLASSIFIERS, each

X, Y = clusters(45, 4, spread=3)
LONG = "a label too long to lie within the array: "
KINDS = {  # each sorted
    "around 2^63": [5, 2**63 + 1, 2**63 + 2],
    "and negative": [-1, 2**63 + 1, 2**63 + 2],
    "beyond 2^64": [-(2**70), 2**70, 2**70 + 1],
    "beside a float": [2.0, 2**53, 2**53 + 1],
    "NumPy scalars": [np.int64(5), np.uint64(2**63 + 1), np.uint64(2**63 + 2)],
    "trailing zeros": [b"a", b"a\0", b"a\0\0"],
    "S3": np.array([b"cat", b"dog", b"eel"]),
    "bytes objects": np.array([b"cat", b"dog", b"eel"], object),
}
if STRINGS := getattr(np.dtypes, "StringDType", None):
    KINDS["StringDType"] = np.array([LONG + "cat", LONG + "dog", "eel"], STRINGS())
    KINDS["nullable"] = np.array(["cat", "dog", "eel"], STRINGS(na_object=np.nan))
ONE_OF_EACH = {type(model): name for name, model in reversed(CLASSIFIERS.items())}.values()
each_class = each(ONE_OF_EACH)
each_kind = pytest.mark.parametrize("names", KINDS.values(), ids=list(KINDS))


def named(names, codes):
    return names[codes] if isinstance(names, np.ndarray) else [names[code] for code in codes]


@each_class
@each_kind
def test_labels_come_back_unchanged(model, names, tmp_path):
    weighs = hasattr(model, "class_weight")
    plain = clone(model).set_params(**{"class_weight": {1: 2}} if weighs else {})
    model.set_params(**{"class_weight": {names[1]: 2}} if weighs else {})
    expected = list(named(names, plain.fit(X, Y).predict(X)))
    assert model.fit(X, named(names, Y)).predict(X).tolist() == expected
    assert model.classes_.tolist() == list(names)
    if type(model).__module__.startswith("fastclf"):
        fastclf.save(model, tmp_path / "model")
        assert fastclf.load(tmp_path / "model").predict(X).tolist() == expected
    if hasattr(model, "partial_fit"):
        plain, model = clone(plain), clone(model)
        for rows in Y == 0, Y > 0:  # each batch alone would get another type
            plain.partial_fit(X[rows], Y[rows], classes=[0, 1, 2])
            model.partial_fit(X[rows], named(names, Y[rows]), classes=names)
        assert model.predict(X).tolist() == list(named(names, plain.predict(X)))


@each([name for name in ONE_OF_EACH if isinstance(CLASSIFIERS[name], Classifier)])
@each_kind
def test_score_tells_the_labels_apart(model, names):
    truth, weights = np.where(np.arange(45) < 9, 3 - Y, Y) % 3, np.arange(45)
    expected = np.average(clone(model).fit(X, Y).predict(X) == truth, weights=weights)
    model.fit(X, named(names, Y))
    assert model.score(X, named(names, truth), weights) == pytest.approx(expected)


@each_class
def test_masked_labels_and_weights_are_missing(model):
    mask = np.isin(np.arange(45), [7, 8, 30])
    masked = np.ma.array(np.where(mask, -1, Y), mask=mask)
    with pytest.raises(ValueError, match="y has masked values, first at row 7"):
        model.fit(X, masked)
    with pytest.raises(ValueError, match="sample_weight has masked values, first at row 7"):
        model.fit(X, Y, sample_weight=masked + 2)
    assert model.fit(X, np.ma.array(Y, mask=False)).classes_.tolist() == [0, 1, 2]


@each_class
def test_dask_labels_and_weights_are_not_computed_apart_from_their_rows(model):
    lazy = pytest.importorskip("dask.array").from_array(Y)
    for call in model.fit, model.fit(X, Y).score:
        for y, weights in (lazy, None), (Y, lazy):
            with pytest.raises(TypeError, match=r"fastclf\.distributed"):
                call(X, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, np.ma.masked], "masked at row 2"),
        (["a", b"a", "b"], "b'a' at row 1"),
        ([2**70, np.nan, 1], "NaN or infinity, first at row 1"),
        ([2**70, 0.5, 1], "continuous"),
        (np.ma.array([[0], [1], [1]], mask=[0, 1, 0]), "first at row 1"),
        *([(np.array(["a", "b", None], STRINGS(na_object=None)), "row 2")] if STRINGS else []),
    ],
)
def test_a_bad_label_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        labels.encode_labels(y, 3)


def test_score_follows_a_subclass_that_predicts_other_labels():
    class Cautious(fastclf.GaussianNB):
        def predict(self, X):
            return np.where(X[:, 0] > 0, super().predict(X), "unsure")

    y = np.array(["cat", "dog", "eel"])[Y]
    model = Cautious().fit(X, y)
    assert 0 < model.score(X, y) == np.mean(model.predict(X) == y) < 1


def test_score_refuses_labels_that_could_never_match():
    model = fastclf.LinearSVC().fit(X, KINDS["S3"][Y])
    for y, kind in (Y, "numbers"), (KINDS["S3"].astype(str)[Y], "text"):
        with pytest.raises(ValueError, match=f"y holds {kind}, but the model's classes are bytes"):
            model.score(X, y)
    with pytest.raises(ValueError, match="masked"):
        model.score(X, np.ma.array(KINDS["S3"][Y], mask=Y == 0))


def test_weights_are_routed_to_score():
    y, weights, folds = np.where(np.arange(45) < 9, 0, Y), np.arange(45), [(np.arange(45),) * 2]
    with sklearn.config_context(enable_metadata_routing=True):
        model = fastclf.LinearSVC().set_fit_request(sample_weight=False)
        model.set_score_request(sample_weight=True)
        result = cross_validate(model, X, y, cv=folds, params={"sample_weight": weights})
    assert result["test_score"] == model.fit(X, y).score(X, y, weights) != model.score(X, y)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("as_indicators", [False, True])
def test_every_class_keeps_a_row_to_train_on(share, as_indicators):
    codes = np.repeat([0, 1, 2, 3, 4], [50, 50, 1, 2, 3])
    rows = np.arange(len(codes) - 2)  # the others have no weight
    given = codes[:, None] == np.arange(6) if as_indicators else codes
    for seed in range(30):
        training, held = labels.hold_out(rows, given, share, np.random.RandomState(seed))
        assert set(codes[training]) == {0, 1, 2, 3, 4}
        assert_array_equal(np.sort(np.append(training, held)), rows)
        assert abs(len(held) - share * len(rows)) < 4
        assert as_indicators or abs(np.diff(np.bincount(codes[held])[:2])) <= 1


def test_a_network_trains_on_a_class_of_one_row():
    y = np.where(np.arange(45) == 20, 3, Y)
    for seed in range(30):
        model = fastclf.MLPClassifier(3, early_stopping=True, validation_fraction=0.5, tol=None)
        model.set_params(max_iter=1, random_state=seed).fit(X, y)
        assert model.predict_proba(X)[:, 3].all()  # a class that it never met would get 0


def test_rows_that_leave_none_to_hold_out_are_refused():
    with pytest.raises(ValueError, match="still train on every class"):
        fastclf.Perceptron(early_stopping=True).fit(X[:3], [0, 1, 2])
