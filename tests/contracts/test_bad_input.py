"""Contract 7: a clear error, and nothing lost."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from fastclf._base import memory

from ..samples import clusters
from .models import (
    CLASSIFIERS,
    MODELS,
    each,
    each_classifier,
    each_model,
    each_table_model,
    having,
    scores,
)

X, Y = clusters()


def spoiled(array, at, value):
    array = array.copy()
    array[at] = value
    return array


def corrupt(container, part, value):
    matrix = container(X)
    getattr(matrix, part)[5] = value
    return matrix


BAD_TABLES = {
    "NaN, first at row 17, column 3": spoiled(X, (17, 3), np.nan),
    "infinity, first at row 119, column 6": spoiled(X, (-1, -1), -np.inf),
    "NaN, first at row 40, column 0": sparse.csr_array(spoiled(X, (40, 0), np.nan)),
    "masked values": np.ma.masked_greater(X, 3),
    "Expected 2D": X[:, 0],
    "0 sample": X[:0],
    "Complex": X * 1j,
    "could not convert": spoiled(X.astype(object), (0, 0), "n/a"),
    "corrupt.*< 7": corrupt(sparse.csr_array, "indices", 7),
    "corrupt.*>= 0": corrupt(sparse.csc_array, "indices", -1),
    "corrupt.*non-decreasing": corrupt(sparse.csr_array, "indptr", 10**6),
}
BAD_TARGETS = {
    "inconsistent numbers": {"y": Y[1:]},
    "1 class": {"y": 0 * Y},
    "continuous": {"y": Y + 0.5},
    "NaN or infinity, first at row 4": {"y": spoiled(Y * 1.0, 4, np.nan)},
    "none missing": {"y": ["a", "b", np.nan] * 40},
    "NoneType": {"y": ["a", "b", None] * 40},
    "NAType": {"y": pd.Series(["a", "b", None] * 40, dtype="string")},
    "all text or all numbers": {"y": ["1", 1, 2] * 40},
    "Negative values.*row 9": {"y": Y, "sample_weight": spoiled(Y + 1, 9, -1)},
    "sample_weight contains NaN": {"y": Y, "sample_weight": Y * np.nan},
    "sample_weight has shape": {"y": Y, "sample_weight": Y[1:]},
    "weight zero": {"y": Y, "sample_weight": 0 * Y},
}


@each_table_model
@pytest.mark.parametrize("message", BAD_TABLES)
def test_bad_tables(model, message):
    takes = get_tags(model).input_tags
    if (takes.allow_nan and "NaN" in message) or (takes.string and "convert" in message):
        pytest.skip("no fault for this model")
    before = scores(model.fit(X, Y), X)
    for method in (name for name in ("fit", "partial_fit", "score") if hasattr(model, name)):
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(BAD_TABLES[message], Y)
    assert_array_equal(scores(model, X), before)


@each_classifier
@pytest.mark.parametrize("message", BAD_TARGETS)
def test_bad_targets_leave_the_earlier_model(model, message):
    if message == "1 class" and getattr(model, "_least_classes", 2) == 1:
        assert not model.fit(X, 0 * Y).predict(X).any()
        return
    before = scores(model.fit(X, Y), X)
    with pytest.raises(ValueError, match=message):
        model.fit(X[:, :2], **BAD_TARGETS[message])
    assert_array_equal(scores(model, X), before)


@each_model
def test_every_parameter_is_checked_by_name(model):
    for name, value in model.get_params().items():
        for bad in object(), float("nan"):
            with pytest.raises(ValueError, match=f"The '{name}' parameter"):
                model.set_params(**{name: bad}).fit(X, Y)
        model.set_params(**{name: value})
    with pytest.raises(NotFittedError):
        scores(model, X)


@each([name for name, model in CLASSIFIERS.items() if hasattr(model, "partial_fit")])
def test_streams_keep_to_their_classes_and_columns(model):
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, Y)
    model.partial_fit(X, Y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match=r"not in classes.*\[3\]"):
        model.partial_fit(X, Y + 1)
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, Y, classes=[0, 1, 2, 3])
    with pytest.raises(ValueError, match="2 features"):
        model.partial_fit(X[:, :2], Y)


@each(having("class_weight"))
def test_a_misspelt_class_weight_is_refused(model):
    with pytest.raises(ValueError, match="not labels in y"):
        model.set_params(class_weight={"1": 2}).fit(X, Y)


@each_model
def test_a_job_beyond_memory_is_refused_with_its_need(model, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 100)
    with pytest.raises(ValueError, match=r"would need .* GiB"):
        getattr(model, "fit_transform", model.fit)(X, Y)


# These add no values up, or rescale a sum that would overflow.
COMPARING = (
    "hopfield",
    "bernoulli",
    "categorical",
    "network",
    "tree",
    "tree-random",
    "tree-extra",
    "trees-extra",
    "forest",
    "knn",
    "knn-search",
)


@each([name for name in MODELS if name not in COMPARING])
def test_overflow_is_an_error_and_never_a_nan(model):
    if {"loss", "activation"} <= set(vars(model)):  # units that saturate have nothing to overflow
        model.set_params(activation="relu", loss="log_loss")
    with pytest.raises(ValueError, match="overflow"):
        scores(model.fit(X * 1e307, Y), X * -2e307)


@each_model
def test_fitted_arrays_cut_by_hand_are_refused(model):
    names = {"coef_", "coefs_", "intercepts_", "dual_coef_", "support_vectors_", "thresholds_"}
    names |= {"centers_", "centroids_", "theta_", "var_"}
    for name in names & set(vars(model.fit(X, Y))):
        value, edited = getattr(model, name), copy.copy(model)
        if name != "coef_" or not hasattr(model, "dual_coef_"):
            cut = [value[0][:-1], *value[1:]] if isinstance(value, list) else value[:, :-1]
            setattr(edited, name, cut)
            with pytest.raises(ValueError, match="shape"):
                scores(edited, X)


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        ("svc", "kernel", "exponential"),
        ("mlp", "hidden_layer_sizes", 7),
        ("autoencoder", "code_activation", "logistic"),
        ("recurrent", "feedback", True),
    ],
    indirect=["model"],
)
def test_a_stream_keeps_to_its_shape(model, name, value):
    with pytest.raises(ValueError, match=f"{name} has changed"):
        model.fit(X, Y).set_params(**{name: value}).partial_fit(X, Y)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"size": [1.0, 2], "town": ["a", "b"]}),
        pd.DataFrame({"size": pd.array([1, None]), "town": pd.Categorical(["a", "b"])}),
        pd.DataFrame({"size": [1, 2], "town": pd.date_range("2020", periods=2)}),
        pl.DataFrame({"size": [1, 2], "town": ["a", "b"]}),
    ],
)
@each(["svc", "tree"])
def test_columns_that_are_not_numbers_are_named_with_a_cure(model, frame):
    with pytest.raises(ValueError, match=r"columns \{'town': [^,]*(,[^:]*)?\}.*OneHotEncoder"):
        model.fit(frame, [0, 1])
