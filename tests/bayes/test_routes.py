"""Each route that a size switches on, at its real size, against an independent oracle."""

import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats
from sklearn import clone, discriminant_analysis

import fastclf
from fastclf._base import symmetric
from fastclf.bayes import _counts, _discretizer, _inference, _mahalanobis, _scatters, _whitening
from fastclf.bayes._columns import Column
from fastclf.bayes._woodbury import LowRankPrecisions
from fastclf.reference import bayes as reference

from ..marks import needs_mirrored_scikit_learn
from ..samples import clusters

LDA, QDA = "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"


def spy(owner, name):
    return mock.patch.object(owner, name, side_effect=getattr(owner, name))


@pytest.mark.parametrize("name", [LDA, QDA])
@pytest.mark.parametrize(
    ("n_columns", "unit", "products"),
    [(64, 1, np.float64), (65, 1, np.float32), (65, 1e-15, np.float64), (65, 1e15, np.float64)],
)
def test_wide_float32_rows_are_multiplied_in_float32_within_its_range(
    name, n_columns, unit, products
):
    X, y = clusters(7000, n_columns, spread=0.15)
    X = np.float32(unit * (X + X[:, :1] / 2 + 1))
    with spy(symmetric, "OuterProductSum") as summer:
        model, expected = getattr(fastclf, name)().fit(X, y), getattr(reference, name)()
    assert [call.args[2] for call in summer.call_args_list] == [products]
    assert_allclose(
        model.predict_proba(X),
        expected.fit(X.astype(float), y).predict_proba(X),
        atol=1e-4 if products == np.float32 else 1e-9,
    )


def test_regularised_qda_drafts_in_float32_and_redoes_far_rows():
    X, y = clusters(300, 150, spread=0.15)
    X = np.float32(X)
    queries = np.vstack([X, 300 * X[:4]])
    with spy(symmetric, "OuterProductSum") as summer:
        model = fastclf.QuadraticDiscriminantAnalysis(reg_param=0.5).fit(X, y)
    assert [call.args[2] for call in summer.call_args_list] == [np.float32]
    with spy(_mahalanobis, "squared_mahalanobis") as measure:
        scores = model.decision_function(queries)
    calls = [(len(call.args[0]), call.args[2].dtype) for call in measure.call_args_list]
    assert calls == [(304, np.float32), (4, np.float64)]
    assert_allclose(scores, model.decision_function(queries.astype(float)), rtol=0, atol=1e-3)


@needs_mirrored_scikit_learn
def test_lda_keeps_a_factor_until_the_rows_outnumber_the_columns():
    X, y = clusters(500, 300, spread=0.1)
    model = fastclf.LinearDiscriminantAnalysis()
    for start, stop, has_factor in (0, 100, True), (100, 200, True), (200, 450, False):
        model.partial_fit(X[start:stop], y[start:stop], [0, 1, 2])
        assert (model._scatters.factor is not None) == has_factor
        expected = discriminant_analysis.LinearDiscriminantAnalysis().fit(X[:stop], y[:stop])
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)


@needs_mirrored_scikit_learn
@pytest.mark.parametrize("n_rows", [99, 100, 102, 103, 110])
def test_lda_fits_by_a_factor_while_the_matrix_must_be_singular(n_rows):
    X, y = clusters(n_rows, 100, zeros=0)
    with spy(_whitening, "low_rank_whitener") as whitener:
        model = fastclf.LinearDiscriminantAnalysis().fit(X, y)
    assert whitener.called == (model._scatters.factor is not None) == (n_rows < 103)
    expected = discriminant_analysis.LinearDiscriminantAnalysis().fit(X, y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6 * abs(expected.coef_).max())


@needs_mirrored_scikit_learn
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 7])
def test_wide_lda_needs_eigenvalues_only_if_rows_repeat(n_classes, container):
    X, y = clusters(450, 3000, n_classes, spread=0.05)
    repeats = np.random.default_rng(0).integers(3, size=400)
    repeated = X[:400].repeat(repeats, axis=0), y[:400].repeat(repeats)
    expected = discriminant_analysis.LinearDiscriminantAnalysis().fit(*repeated)
    for rows, labels, weights, n_calls in (X[:400], y[:400], repeats, 0), (*repeated, None, 1):
        with spy(np.linalg, "eigh") as eigh:
            model = fastclf.LinearDiscriminantAnalysis().fit(container(rows), labels, weights)
        assert eigh.call_count == n_calls
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)
        assert_allclose(abs(model.transform(X)), abs(expected.transform(X)), atol=1e-8)


@pytest.mark.parametrize("container", [np.float32, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {"reg_param": 0.05},
        {"reg_param": 1.0},
        {"solver": "eigen", "shrinkage": 0.1},
        {"solver": "eigen", "shrinkage": "auto"},
    ],
)
def test_regularised_qda_on_few_wide_rows_needs_no_matrices(options, container, monkeypatch):
    X, y = clusters(300, 400, spread=0.1)
    X, y[:40], X[:, 5] = np.float32(X * np.linspace(1, 9, 400) + 50).astype(float), 0, 3
    weights = np.random.default_rng(0).integers(3, size=200)
    model = fastclf.QuadraticDiscriminantAnalysis(store_covariance=True, **options)
    one, other = (
        clone(model).set_params(n_jobs=n).fit(container(X[:200]), y[:200], weights) for n in (1, 64)
    )
    assert isinstance(one._whiteners, LowRankPrecisions)
    scores = one.decision_function(container(X))
    assert_array_equal(scores, other.decision_function(container(X)))
    assert_allclose(one.decision_function(container(X[:1])), scores[:1])

    monkeypatch.setattr(_scatters, "_FACTOR_WORK", np.inf)
    whole = model.fit(X[:200], y[:200], weights)
    assert_allclose(one.covariance_, whole.covariance_, atol=1e-10)
    assert_allclose(one.scalings_, whole.scalings_, rtol=1e-8)
    for code, covariance in enumerate(whole.covariance_):
        densities = stats.multivariate_normal(whole.means_[code], covariance).logpdf(X)
        expected = densities + np.log(whole.priors_[code]) + 200 * np.log(2 * np.pi)
        assert_allclose(scores[:, code], expected, rtol=1e-9, atol=1e-6)
        axes = one.rotations_[code]
        assert_allclose(axes * one.scalings_[code] @ axes.T, covariance, atol=1e-7)


def test_qda_keeps_a_factor_for_each_class_until_its_rows_are_many():
    X, y = clusters(700, 400, spread=0.1)
    y[:10], y[10] = 0, 1
    model = fastclf.QuadraticDiscriminantAnalysis(reg_param=0.1)
    for start, stop, has_factor in (
        (0, 11, True),
        (11, 200, True),
        (200, 600, False),
        (600, 610, False),
    ):
        model.partial_fit(X[start:stop], y[start:stop], [0, 1, 2])
        assert isinstance(model._whiteners, LowRankPrecisions) == has_factor
        expected = reference.QuadraticDiscriminantAnalysis(reg_param=0.1).fit(X[:stop], y[:stop])
        scores = model.predict_proba(X)[:, : len(expected.classes_)]
        assert_allclose(scores, expected.predict_proba(X), atol=1e-8)


def with_the_same_moments(X, y):
    """Rotate each class's rows about their mean."""
    others, random = X.copy(), np.random.default_rng(0)
    for code in np.unique(y):
        basis = linalg.null_space(np.ones((1, sum(y == code))))
        rotation = stats.ortho_group.rvs(basis.shape[1], random_state=random)
        others[y == code] = X[y == code].mean(axis=0) + basis @ rotation @ basis.T @ X[y == code]
    return others


@pytest.mark.parametrize("is_pickled", [False, True])
def test_wide_lda_is_stored_without_its_rows_and_still_carries_on(is_pickled, tmp_path):
    def stored(model):
        if is_pickled:
            return pickle.loads(pickle.dumps(model))
        fastclf.save(model, tmp_path / "model.npz")
        return fastclf.load(tmp_path / "model.npz")

    X, y = clusters(90, 400, zeros=0)
    X[:, :5], lda = 0, fastclf.LinearDiscriminantAnalysis
    tables = X[:60], with_the_same_moments(X[:60], y[:60])
    one, other = (stored(lda().fit(table, y[:60])) for table in tables)
    assert_allclose(abs(one._scatters.factor), abs(other._scatters.factor), atol=1e-8)
    assert_allclose(one.partial_fit(X[60:], y[60:]).coef_, lda().fit(X, y).coef_, atol=1e-8)


def test_lda_carries_on_from_a_stored_batch_with_one_row_a_class(tmp_path):
    X, y = clusters(60, 100, zeros=0)
    is_first, lda = np.zeros(60, bool), fastclf.LinearDiscriminantAnalysis
    is_first[np.unique(y, return_index=True)[1]] = True
    fastclf.save(lda().partial_fit(X[is_first], y[is_first], [0, 1, 2]), tmp_path / "model.npz")
    model = fastclf.load(tmp_path / "model.npz").partial_fit(X[~is_first], y[~is_first])
    assert_allclose(model.coef_, lda().fit(X, y).coef_, atol=1e-8)


@pytest.mark.filterwarnings("ignore:The covariance matrices")
@pytest.mark.parametrize("n_batches", [1, 3])
@pytest.mark.parametrize("reg_param", [1e-12, 0.1, 1.0])
def test_wide_qda_keeps_no_more_of_its_rows_than_their_means_and_covariances(reg_param, n_batches):
    X, y = clusters(90, 400, zeros=0)
    states = []
    for table in X, with_the_same_moments(X, y):
        model = fastclf.QuadraticDiscriminantAnalysis(reg_param=reg_param)
        for rows in np.array_split(np.arange(90), n_batches):
            model.partial_fit(table[rows], y[rows], [0, 1, 2])
        arrays = model._scatters.matrices, model._scatters.factor, *vars(model._whiteners).values()
        states.append([abs(own) for own in arrays if np.ndim(own) == 3])
    assert len(states[0]) == 2
    for one, other in zip(*states, strict=True):
        assert_allclose(one, other, atol=1e-6 * one.max())


def test_wide_qda_with_a_negligible_ridge_takes_the_floor():
    X, y = clusters(60, 300)
    with pytest.warns(UserWarning, match="not full rank") as caught:
        model = fastclf.QuadraticDiscriminantAnalysis(reg_param=1e-12).fit(X, y)
    assert caught[0].filename == __file__
    assert_array_equal(model.predict(X), y)


def test_large_classes_are_summed_side_by_side_on_any_pool():
    X, y = clusters(4000, 270, 4, spread=0.1)
    y[:1500] = 0
    expected = [np.cov(X[y == code].T, bias=True) for code in range(4)]
    with spy(_scatters, "add_class_scatters") as kernel:
        one, other = (
            fastclf.QuadraticDiscriminantAnalysis(store_covariance=True, n_jobs=n).fit(X, y)
            for n in (1, 64)
        )
    assert kernel.call_args.args[3].size > 1
    assert_array_equal(one.covariance_, other.covariance_)
    assert_allclose(one.covariance_, expected, atol=1e-12)


@pytest.mark.parametrize("n_rows", [2**17 - 1, 2**17])
def test_tall_classes_are_summed_in_runs(n_rows):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(n_rows, 4)), random.choice(4, n_rows, p=[0.7, 0.1, 0.001, 0.199])
    weights = random.integers(3, size=n_rows) * (y != 1)
    one, other = (fastclf.GaussianNB(n_jobs=n).fit(X, y, weights) for n in (1, 64))
    assert_array_equal((one.theta_, one.var_), (other.theta_, other.var_))
    assert_array_equal(one.class_count_, np.bincount(y, weights))
    means = [np.average(X, axis=0, weights=weights * (y == code)) for code in (0, 2, 3)]
    assert_allclose(one.theta_[[0, 2, 3]], means, atol=1e-12)


def test_counts_of_a_tall_table_are_checked_in_every_run():
    X, y = np.ones((2**17, 16), np.float32), np.arange(2**17) % 2
    assert_array_equal(fastclf.MultinomialNB().fit(X, y).feature_count_, np.full((2, 16), 2**16))
    X[-1, -1] = -1
    with pytest.raises(ValueError, match="Negative"):
        fastclf.MultinomialNB().fit(X, y)


@pytest.mark.parametrize("name", [LDA, QDA, "GaussianNB"])
def test_many_classes_are_fitted_side_by_side_and_predicted_in_blocks(name):
    random, y = np.random.default_rng(0), np.arange(4800) % 600
    X = random.normal(size=(4800, 3)) + 9 * random.normal(size=(600, 3))[y]
    model, expected = getattr(fastclf, name)(n_jobs=8).fit(X, y), getattr(reference, name)()
    assert_array_equal(model.predict(X), expected.fit(X, y).predict_proba(X).argmax(axis=1))
    X[4321, 1] = np.nan
    with pytest.raises(ValueError, match="row 4321, column 1 "):
        model.predict(X)


@pytest.mark.parametrize("name", [LDA, QDA])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_discriminants_of_wide_rows_are_the_same_on_any_pool(name, dtype):
    X, y = clusters(9000, 140, spread=0.15)
    models = [getattr(fastclf, name)(n_jobs=n).fit(X.astype(dtype), y) for n in (1, 8)]
    assert_array_equal(*(model.decision_function(X[:300]) for model in models))


@pytest.mark.parametrize("n_jobs", [1, 8])
def test_lda_of_many_columns_multiplies_in_strips(n_jobs):
    X, y = clusters(1500, 333, spread=0.1)
    model = fastclf.LinearDiscriminantAnalysis(store_covariance=True, n_jobs=n_jobs).fit(X, y)
    expected = reference.LinearDiscriminantAnalysis().fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    centred = X - model.means_[y]
    assert_allclose(model.covariance_, centred.T @ centred / len(X), atol=1e-12)
    assert_allclose(np.cov((centred @ model.scalings_).T, bias=True), np.eye(2), atol=1e-2)


def test_constant_columns_need_no_eigenvalues():
    X, y = clusters(600, 30)
    X[:, 3], X[y == 1, 7] = 5, 2
    with spy(np.linalg, "eigh") as numpys, spy(linalg, "eigh") as scipys:
        lda = fastclf.LinearDiscriminantAnalysis().fit(X, y)
        with pytest.warns(UserWarning, match=r"classes \[0, 1, 2\] are not full rank"):
            qda = fastclf.QuadraticDiscriminantAnalysis().fit(X, y)
    assert numpys.call_count == scipys.call_count == 0
    rest = np.delete(X, 3, axis=1)
    expected = reference.LinearDiscriminantAnalysis().fit(rest, y).predict_proba(rest)
    assert_allclose(lda.predict_proba(X), expected, atol=1e-10)
    assert_allclose(qda.scalings_[1][-2:], [1e-8 * X[:, 7].var(), 1e-8], rtol=1e-6)


def test_qda_predicts_many_rows_in_slices():
    X, y = clusters(2**14 + 5, 5)
    model = fastclf.QuadraticDiscriminantAnalysis().fit(X, y)
    with spy(_mahalanobis, "squared_distances") as kernel:
        probabilities = model.predict_proba(X)
    assert [call.args[1] for call in kernel.call_args_list] == [2**14, 5]
    expected = reference.QuadraticDiscriminantAnalysis().fit(X, y)
    assert_allclose(probabilities, expected.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "kernel_name"),
    [("MultinomialNB", "multinomial_log_probs"), ("BernoulliNB", "bernoulli_log_probs")],
)
def test_a_large_vocabulary_is_smoothed_in_chunks(name, kernel_name):
    random, y = np.random.default_rng(0), np.arange(400) % 4
    places = np.arange(400).repeat(50), random.integers(150_000, size=20_000)
    X = sparse.csr_array((np.ones(20_000), places), (400, 150_000))
    with spy(_counts, kernel_name) as kernel, mock.patch.object(_counts, "_MOST_LOGS", 2**19 + 8):
        model = getattr(fastclf, name)(alpha=20).fit(X, y)
    _, n_columns, chunk_size, *_ = kernel.call_args_list[0].args
    assert (kernel.call_count, n_columns) == (2, 2 * chunk_size)
    expected = getattr(reference, name)(alpha=20).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)


def test_many_distinct_values_are_binned_from_a_sketch():
    X, y = np.random.default_rng(0).normal(size=(50_000, 1)), np.arange(50_000) % 2
    with spy(_discretizer.Discretizer, "of") as make:
        edges = fastclf.BayesNetClassifier().fit(X, y).bin_edges_[0]
    histogram = make.call_args.args[0]
    assert histogram.n_dropped_bits > 0
    assert len(histogram.lows) <= 4096
    assert_allclose(np.mean(edges >= X, axis=0), np.arange(1, 8) / 8, atol=2e-3)


@pytest.mark.parametrize("n_edges", [0, 1, 64, 65, 300])
def test_a_value_on_an_edge_is_in_the_lower_bin_among_few_edges_or_many(n_edges):
    values, edges = np.arange(-9, 1300) / 4, np.arange(n_edges, dtype=float)
    values[::7] = np.nan
    codes = _discretizer.Discretizer(edges=edges).encode(Column("x", values, None, False))
    assert_array_equal(codes, np.where(np.isnan(values), -1, edges.searchsorted(values)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.uint8])
def test_an_array_is_coded_at_once_as_a_sparse_one_is_by_columns(dtype, monkeypatch):
    random = np.random.default_rng(0)
    X, y = random.integers([5, 250, 9], size=(30_000, 3)).astype(dtype), np.arange(30_000) % 2
    rows, names = X[:, 2] % 4 > 0, [0, 1, 2]
    model = fastclf.BayesNetClassifier().fit(X[rows], y[rows])
    if X.dtype.kind == "f":
        X[random.random(X.shape) < 0.1] = np.nan
    by_long_columns = _discretizer.discretize(sparse.csc_array(X), names, model._discretizers)
    monkeypatch.setattr(_discretizer, "_LONG", len(X))
    with spy(_discretizer, "find_codes") as kernel:
        codes = _discretizer.discretize(X, names, model._discretizers)
        by_columns = _discretizer.discretize(sparse.csc_array(X), names, model._discretizers)
    assert kernel.call_count == 2
    assert_array_equal(codes, by_columns)
    assert_array_equal(codes, by_long_columns)


@pytest.mark.parametrize(("n_values", "are_categories"), [(64, True), (65, False)])
def test_many_whole_numbers_are_binned(n_values, are_categories):
    X = np.arange(n_values)[:, None]
    model = fastclf.BayesNetClassifier().fit(X, X[:, 0] % 2)
    assert (0 in model.categories_, 0 in model.bin_edges_) == (are_categories, not are_categories)
    assert_array_equal(
        model.categories_[0] if are_categories else model.bin_edges_[0],
        X[:, 0] if are_categories else np.arange(1, 8) * 8 + 0.5,
    )


def test_large_factors_are_eliminated_in_slices_of_rows():
    random = np.random.default_rng(0)
    X, y = random.integers(40, size=(5000, 4)) * 1.0, np.arange(5000) % 2
    X[:, 3] = (X[:, 3] < 10 + 20 * y) + 2 * (X[:, 0] < 9)
    queries, structure = X[:40].copy(), {3: [0, 1, 2]}
    queries[:, :3] = np.nan
    model = fastclf.BayesNetClassifier(structure).fit(X, y)
    with spy(_inference, "_sum_out") as sum_out:
        probabilities = model.predict_proba(queries)
    assert sum_out.call_count == 2 * 3  # slices, times missing columns
    _, firsts, inverse = np.unique(queries[:, 3], return_index=True, return_inverse=True)
    expected = reference.BayesNetClassifier(structure).fit(X, y).predict_proba(queries[firsts])
    assert_allclose(probabilities, expected[inverse], atol=1e-12)
