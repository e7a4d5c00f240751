import json
import os
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import BaseEstimator

import fastclf
from fastclf import load, save
from fastclf.io._layouts import LAYOUTS, MIGRATIONS
from fastclf.io._stand_ins import SEARCHES

from ..contracts.models import MODELS, each, scores
from ..samples import clusters
from .specimens import SPECIMENS, STORED, X, Y, carry_on, fitted, results, table_for


@pytest.fixture
def stored(tmp_path):
    def round_trip(model):
        save(model, tmp_path / "model")
        return load(tmp_path / "model")

    return round_trip


def test_every_estimator_has_a_layout_and_a_stored_model():
    public = (getattr(fastclf, name) for name in fastclf.__all__)
    classes = {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    classes -= set(SEARCHES.values())  # which are stored as composites
    assert classes == set(LAYOUTS) == {type(model) for model in SPECIMENS.values()}
    assert set(SPECIMENS) <= {path.stem for path in STORED.glob("*/*.npz")}


@pytest.mark.parametrize(
    "path",
    sorted(STORED.glob("*/*.expected.npz")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_the_models_of_every_format_still_open(path):
    name = path.name.partition(".")[0]
    model, expected = load(path.with_name(f"{name}.npz")), dict(np.load(path))
    table = table_for(name, expected.pop("X"))
    for method, values in expected.items():
        compare = assert_allclose if values.dtype.kind == "f" else assert_array_equal
        if (path.parent.name, name, method) == ("format-1", "svc", "predict_proba"):
            # That release made its likeliest class agree with `predict`, which moved three rows.
            is_moved = np.abs(model.predict_proba(table) - values).max(axis=1) > 1e-7
            assert is_moved.sum() <= 3
            compare = partial(assert_allclose, atol=1e-4)
        compare(getattr(model, method)(table), values)
    carry_on(model, table)


def names_in(tree, path=""):
    """The path of every attribute, record and field in a header."""
    if isinstance(tree, list):
        return {name for item in tree for name in names_in(item, path)}
    if isinstance(tree, dict) and "record" in tree:
        return names_in(tree["record"][1], f"{path}/{tree['record'][0]}")
    if isinstance(tree, dict) and tree.keys() & {"tuple", "scalar", "float"}:
        return names_in(tree.get("tuple"), path)
    if isinstance(tree, dict):
        return {name for key, own in tree.items() for name in names_in(own, f"{path}/{key}")}
    return {path}


def state_in(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].tobytes())["state"]


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_new_file_has_the_names_of_the_stored_one(name, tmp_path):
    save(fitted(name), tmp_path / "new")
    stored = max(STORED.glob(f"*/{name}.npz"))
    assert names_in(state_in(tmp_path / "new")) == names_in(state_in(stored))


def test_a_file_gets_the_migrations_from_its_format_on(monkeypatch):
    for version in 2, 1:
        real = MIGRATIONS.get((fastclf.KNeighborsClassifier, version), id)

        def step(header, version=version, real=real):
            real(header)
            header["parameters"]["leaf_size"] = 10 * header["parameters"]["leaf_size"] + version

        monkeypatch.setitem(MIGRATIONS, (fastclf.KNeighborsClassifier, version), step)
    assert load(STORED / "format-1" / "knn.npz").leaf_size == 3012
    assert load(STORED / "format-2" / "knn-bytes.npz").leaf_size == 302


@pytest.mark.parametrize("name", SPECIMENS)
def test_results_are_bit_equal_and_training_carries_on(name, stored):
    model, table = fitted(name), table_for(name)
    for copy in stored(model), pickle.loads(pickle.dumps(model)):
        assert vars(copy).keys() == vars(model).keys()
        assert_equal(results(copy, table), results(model, table))
        assert_equal(*(results(carry_on(own, table), table) for own in (copy, fitted(name))))


@each([name for name, model in MODELS.items() if type(model) in LAYOUTS])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.float32, sparse.csr_array])
def test_every_kind_of_fit(model, n_classes, container, stored):
    X, y = clusters(n_classes=n_classes)
    assert repr(stored(model)) == repr(model)
    assert_array_equal(scores(stored(model.fit(container(X), y)), X), scores(model, X))
    if hasattr(model, "partial_fit"):
        stream = sklearn.clone(model).partial_fit(
            container(X[:9]),
            0 * y[:9],
            **({} if "Auto" in repr(model) else {"classes": range(n_classes)}),
        )
        assert_array_equal(scores(stored(stream), X), scores(stream, X))


def test_a_deep_tree(stored):
    X, y = np.arange(1500)[:, None], np.arange(1500) % 2
    assert stored(fastclf.DecisionTreeClassifier().fit(X, y)).score(X, y) == 1


def test_models_from_weights_and_with_many_labels(stored):
    flags = X > 1
    for model in (
        fastclf.Perceptron.from_weights([1, 2, 3], -4).sparsify(),
        fastclf.MLPClassifier.from_weights([np.eye(3), [1, 1, 1]], [np.zeros(3), -2], "step"),
        fastclf.MLPClassifier(2, max_iter=2, tol=None).fit(X, flags[:, :2]),
        fastclf.BayesNetClassifier({0: {1, 2}}).fit(X, Y),
        fitted("autoencoder").to_classifier(max_iter=2, tol=None).fit(X, Y),
    ):
        assert_equal(results(stored(model), X), results(model, X))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["007", "=1+1", "\ud800\n"], object),
        np.array(["007", "1e3", ""]),
        np.array(["a", "b", "c"], "T"),
        np.array([b"\xff", b"a", b"b"]),
        np.array([False, True, True]),
        np.array([0, 2**64 - 1, 5], np.uint64),
        np.array([1, 2, 3], np.float32),
        np.array([1, 2, 3], "M8[D]"),
    ],
)
def test_labels_and_names_keep_their_types(labels, stored):
    frame = pd.DataFrame(X, columns=["1", "$x$", "nan"])
    class_weight = None if labels.dtype.kind == "M" else {labels.tolist()[0]: np.float32(2)}
    model = fastclf.Perceptron(class_weight=class_weight).fit(frame, np.tile(labels, 10))
    copy = stored(model)
    assert repr((copy.predict(frame), copy.feature_names_in_, copy)) == repr(
        (model.predict(frame), model.feature_names_in_, model)
    )


def test_a_generator_and_scikit_learns_settings_survive(stored):
    model = fastclf.LinearDiscriminantAnalysis().set_output(transform="pandas").fit(X, Y)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight="w")
    assert isinstance(stored(model).transform(X), pd.DataFrame)
    assert stored(model).get_metadata_routing().fit.requests == {"sample_weight": "w"}
    model = fastclf.Perceptron(random_state=np.random.RandomState(3)).fit(X, Y)
    assert stored(model).random_state.random() == model.random_state.random()


def test_what_cannot_be_stored_is_named_and_the_earlier_file_stays(tmp_path, monkeypatch):
    save(fitted("svc"), path := tmp_path / "model.npz")
    before, edited, tagged = path.read_bytes(), fitted("svc"), fitted("svc")
    edited.intercept_, tagged.note = edited.intercept_[1:], "mine"
    for model, message in [
        (fastclf.SVC(kernel=np.inner).fit(X, Y), "'kernel' of this SVC .* callable"),
        (fastclf.KNeighborsClassifier(weights=np.exp), "'weights'"),
        ("model.npz", "an estimator and then a path"),
        (fastclf.SVC(random_state=np.random.RandomState(np.random.PCG64(1))), "random_state"),
        (fastclf.SVC(C=np.longdouble(1)), "'C'"),
        (edited, "intercept_"),
        (tagged, "note"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            save(model, path)

    def disk_full(_):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        save(fitted("tree"), path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_sparse_attributes_load_in_the_class_that_a_fit_gives_them(stored):
    model = fitted("svc-sparse")
    for copy in stored(model), load(STORED / "format-1" / "svc-sparse.npz"):
        for name in "coef_", "dual_coef_", "support_vectors_":
            assert type(getattr(copy, name)) is type(getattr(model, name)) is sparse.csr_matrix
