import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import fastclf
from fastclf import RecurrentClassifier, StepTransformer

RANDOM = np.random.default_rng(0)
LENGTHS = RANDOM.integers(1, 7, 30)
LISTED = [5 + RANDOM.normal(size=(n, 3)) for n in LENGTHS]
STEPS, Y = np.vstack(LISTED), np.arange(30) % 2
IS_REAL = np.arange(6) < LENGTHS[:, None]
FEW = {"max_iter": 3, "tol": None, "random_state": 0}


def padded(filler, dtype=float):
    array = np.full((30, 6, 3), filler, dtype)
    array[IS_REAL] = STEPS
    return array


FORMS = {
    "list": (LISTED, None),
    "nested lists": ([own.tolist() for own in LISTED], None),
    "pandas": ([pd.DataFrame(own, columns=[*"abc"]) for own in LISTED], None),
    "polars": ([pl.DataFrame(own, [*"abc"], orient="row") for own in LISTED], None),
    "series": (pd.Series(LISTED), None),
    "zeros": (padded(0), None),
    "nan": (padded(np.nan), None),
    "objects": (padded(np.nan, object), None),
    "listed nan": ([*padded(np.nan)], None),
    "masked": (np.ma.masked_equal(padded(9), 9), None),
    "lengths": (padded(9), LENGTHS),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("transformer", [StandardScaler(copy=False), PCA(2)], ids=str)
def test_it_is_the_transformer_of_the_real_steps(form, transformer):
    (X, lengths), model = FORMS[form], StepTransformer(transformer)
    expected = type(transformer)(**transformer.get_params()).fit_transform(STEPS.copy())
    for result in model.fit_transform(X, lengths=lengths), model.transform(X, lengths=lengths):
        assert isinstance(result, list) != (getattr(X, "ndim", 0) == 3)
        steps = np.vstack([*map(np.asarray, result)])
        assert_allclose(steps[~np.isnan(steps).all(axis=1)], expected, atol=1e-12)
        assert [*map(len, result)] == [*map(len, X)]
    assert model.n_features_in_ == 3
    assert not hasattr(transformer, "n_features_in_")


@pytest.mark.parametrize("form", ["list", "zeros"])
@pytest.mark.parametrize("by_step", [False, True])
def test_a_pipeline_is_the_network_that_standardises(form, by_step):
    X, y = FORMS[form][0], Y
    if by_step:
        y = [own[:, 0] > 5 for own in X]
    plain = RecurrentClassifier(3, standardize=False, **FEW)
    steps = make_pipeline(StepTransformer(StandardScaler()), plain).fit(X, y)
    whole = RecurrentClassifier(3, **FEW).fit(X, y)
    assert_allclose(np.vstack([*steps.predict_proba(X)]), np.vstack([*whole.predict_proba(X)]))


def test_zeros_that_are_data_stay():
    bits = (RANDOM.random((30, 6, 1)) < 0.5).astype(np.float32)
    model = StepTransformer(StandardScaler())
    assert model.fit_transform(bits).dtype == np.float32
    assert model.transformer_.mean_ == pytest.approx(bits.mean())
    assert np.isnan(model.set_params(padding="zeros").fit_transform(bits).data).any()


@pytest.mark.parametrize("by_step", [False, True])
def test_a_supervised_transformer_gets_a_label_for_each_step(by_step):
    labels = np.where(STEPS[:, 0] > 5, "a", "b") if by_step else Y.repeat(LENGTHS)
    y = np.split(labels, LENGTHS.cumsum()[:-1]) if by_step else Y
    model = StepTransformer(fastclf.LinearDiscriminantAnalysis()).fit(padded(0), y)
    assert_allclose(model.transformer_.means_, model.transformer.fit(STEPS, labels).means_)


def test_steps_may_hold_text_gaps_or_sparse_rows():
    frames = [
        pd.DataFrame({"word": ["007", "a"], "size": [1, None]}),
        pd.DataFrame({"word": ["a"], "size": [3.0]}),
    ]
    prepare = make_column_transformer((OneHotEncoder(), ["word"]), (SimpleImputer(), ["size"]))
    model = StepTransformer(prepare)
    assert [own.tolist() for own in model.fit_transform(frames)] == [
        [[1, 0, 1], [0, 1, 2]],
        [[0, 1, 3]],
    ]
    assert model.get_feature_names_out()[0] == "onehotencoder__word_007"
    assert_array_equal(model.feature_names_in_, ["word", "size"])
    words = StepTransformer(OneHotEncoder()).fit_transform([[["b"], ["a"]], [["b"]]])
    assert [own.tolist() for own in words] == [[[0, 1], [1, 0]], [[0, 1]]]
    scaled = StepTransformer(MaxAbsScaler()).fit_transform([*map(sparse.csr_array, LISTED)])
    assert_allclose(np.vstack(scaled), STEPS / STEPS.max(axis=0))


def test_it_is_undone_searched_and_stored(tmp_path):
    model = StepTransformer(PCA(3))
    assert_allclose(model.inverse_transform(model.fit_transform(padded(0))).data, padded(np.nan))
    steps = make_pipeline(model, RecurrentClassifier(3, **FEW))
    grid = {"steptransformer__transformer__n_components": [1, 2]}
    search, ours = (
        cls(steps, grid, cv=2).fit(LISTED, Y) for cls in (GridSearchCV, fastclf.GridSearchCV)
    )
    assert_array_equal(*(own.cv_results_["mean_test_score"] for own in (search, ours)))
    fastclf.save(ours.best_estimator_, tmp_path / "model")
    loaded = fastclf.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(LISTED), search.predict_proba(LISTED))


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_no_attributes_set_in_init,
    ],
)
def test_the_checks_that_feed_no_rows(check):
    check("StepTransformer", StepTransformer(PCA()))


def test_bad_input_is_named_and_the_earlier_fit_stays():
    model = StepTransformer(StandardScaler())
    with pytest.raises(NotFittedError):
        model.transform(LISTED)
    before = model.fit_transform(LISTED)
    for X, cause in [
        (STEPS, r"shape \(\d+, 3\). For one sequence"),
        ([], "X must be a list"),
        ([STEPS, STEPS[:, 1:]], "Sequence 1 is at fault"),
        ([STEPS, STEPS[0]], "Sequence 1 is at fault"),
        ([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})], "same columns"),
        ([STEPS, np.nan * STEPS], "Sequence 1 of X has no steps"),
        ([STEPS, STEPS[:0]], "Sequence 1 of X has no steps"),
        ([STEPS, np.inf * STEPS], "infinity"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(X)
    with pytest.raises(ValueError, match="fit and transform"):
        StepTransformer("scale").fit(LISTED)
    assert_array_equal(model.transform(LISTED)[0], before[0])


def test_steps_that_become_zeros_are_no_padding():
    X = 1 + np.random.default_rng(0).random((30, 6, 1)) * np.arange(6, 0, -1)[:, None]
    steps = make_pipeline(StepTransformer(Binarizer(threshold=2)), RecurrentClassifier(3, **FEW))
    assert_array_equal(steps.fit(X, Y).predict_proba(X), steps.fit([*X], Y).predict_proba([*X]))


@pytest.mark.parametrize("by_step", [False, True])
def test_a_pipeline_may_be_set_to_give_frames(by_step, tmp_path):
    steps = make_pipeline(StepTransformer(StandardScaler()), RecurrentClassifier(3, **FEW))
    y = [own[:, 0] > 5 for own in LISTED] if by_step else Y
    fastclf.save(steps.set_output(transform="pandas").fit(LISTED, y), tmp_path / "model")
    for model in steps, fastclf.load(tmp_path / "model"):
        assert isinstance(model.transform(LISTED), list if by_step else pd.DataFrame)
