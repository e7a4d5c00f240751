"""float32 input gives the model and the scores of the same values as float64."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from fastclf import BernoulliNB, GaussianNB, MultinomialNB, NearestCentroid, distributed
from fastclf import LinearDiscriminantAnalysis as LDA
from fastclf import QuadraticDiscriminantAnalysis as QDA
from fastclf._base import blocks

from ..samples import clusters

DISCRIMINANTS = [
    LDA(),
    LDA("lsqr"),
    LDA("eigen", priors=[0.4, 0.6]),
    LDA("lsqr", 1e-7),
    QDA(),
    QDA(reg_param=1e-7),
    QDA(solver="eigen", shrinkage=1e-7),
]


def spectra(n_rows, n_points, noise=0.001, seed=0):
    """Sloping baselines that dwarf the noise, and in class 1 a peak of twice the noise."""
    random, t, y = np.random.default_rng(seed), np.linspace(0, 1, n_points), np.arange(n_rows) % 2
    X = random.normal(1, 0.3, (n_rows, 1)) * (1 + t) + random.normal(0, 0.3, (n_rows, 1))
    peaks = 2 * y[:, None] * np.exp(-(((t - 0.5) / 0.02) ** 2))
    return np.float32(X + noise * (random.normal(size=X.shape) + peaks)), y


def assert_same_scores(model, exact, X):
    expected = exact.predict_log_proba(X.astype(float))
    assert_allclose(model.predict_log_proba(X), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(("model", "least"), [(LDA(), 0.98), (QDA(), 0.85)], ids=repr)
def test_a_faint_peak_is_found(model, least):
    assert model.fit(*spectra(2000, 200)).score(*spectra(1000, 200, seed=1)) > least


@pytest.mark.parametrize("model", DISCRIMINANTS, ids=repr)
@pytest.mark.parametrize("noise", [1, 0.3, 0.1, 0.03, 1e-3])
def test_any_conditioning(model, noise):
    (X, y), queries = spectra(2400, 70, noise), spectra(200, 70, noise, seed=1)[0]
    assert_same_scores(clone(model).fit(X, y), clone(model).fit(X.astype(float), y), queries)


@pytest.mark.parametrize("model", [LDA(), LDA("eigen"), QDA()], ids=repr)
def test_block_by_block(model, tmp_path, monkeypatch):
    # The first batch is drafted and cleared, though the second leaves the sum ill-conditioned.
    (calm, y), (steep, _) = spectra(2400, 70, 1), spectra(2400, 70, 1e-3, seed=1)
    X, y = np.vstack([calm / 1000, steep]), np.tile(y, 2)
    exact, stream = clone(model).fit(X.astype(float), y), clone(model)
    for rows in np.split(np.arange(len(y)), [2400]):
        stream.partial_fit(X[rows], y[rows], [0, 1])
    assert_same_scores(stream, exact, X[::20])
    chunked = distributed.fit(clone(model), da.from_array(X, (2400, -1)), da.from_array(y, 2400))
    assert_same_scores(chunked, exact, X[::20])
    np.save(tmp_path / "X.npy", X)
    monkeypatch.setattr(blocks, "_MOST_BLOCK_ROWS", 2400)
    assert_same_scores(clone(model).fit(np.load(tmp_path / "X.npy", "r"), y), exact, X[::20])


@pytest.mark.parametrize(
    "model", [GaussianNB(), MultinomialNB(), BernoulliNB(), NearestCentroid()], ids=repr
)
@pytest.mark.parametrize(("unit", "origin"), [(1e-25, 0), (1, 1e5), (1e25, 0)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_models_of_sums_round_nothing(model, unit, origin, container):
    X, y = clusters(300, 80, spread=0.2, zeros=0.92)
    X = container(np.float32((abs(X) + origin * (X != 0)) * unit))
    expected = clone(model).fit(X.astype(float), y).predict_log_proba(X.astype(float))
    assert_allclose(clone(model).fit(X, y).predict_log_proba(X), expected, rtol=1e-9, atol=1e-9)
