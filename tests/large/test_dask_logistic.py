"""Logistic regression from chunks and from blocks of a map, by each route that those can take."""

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastclf import LogisticRegression, distributed
from fastclf._base import blocks
from fastclf.reference.logistic import objective

from ..linear.logistic import least_objective, table, take_route
from .test_dask_wide import TEXT, TOPICS, fit_counting

ROUTES = pytest.mark.parametrize(
    ("route", "l1_ratio"),
    [
        ("sampled", 0),
        ("blocks", 0),
        ("diagonal", 0),
        ("from-sample", 0),
        ("hessian", 1),
        ("columns", 0.7),
    ],
)
X, Y = table("units", 3)
X, Y = X[Y.argsort()], np.sort(Y)
WEIGHTS = 1.0 * ((np.arange(300) < 130) | (np.arange(300) >= 180))


def assert_minimal(model):
    rows, y = X[WEIGHTS > 0], Y[WEIGHTS > 0]
    reached = objective(rows, y, model.coef_, model.intercept_, 1, model.l1_ratio)
    assert reached <= (1 + model.tol) * least_objective(rows, y, 1, model.l1_ratio)


def fit_chunks(model, rows, y, weights=None):
    lazy = da.from_array(rows, ((0, 1, 129, 50, len(y) - 180), -1), asarray=False)
    with dask.config.set(scheduler="sync"):
        return distributed.fit(model, lazy, y, weights)


@ROUTES
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_chunks_that_are_empty_weightless_or_of_one_class(monkeypatch, route, l1_ratio, layout):
    take_route(monkeypatch, route)
    assert_minimal(fit_chunks(LogisticRegression(l1_ratio=l1_ratio), layout(X), Y, WEIGHTS))


@ROUTES
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("is_cached", [True, False])
def test_a_map(monkeypatch, tmp_path, route, l1_ratio, order, is_cached):
    take_route(monkeypatch, route)
    monkeypatch.setattr(blocks, "_MOST_BLOCK_ROWS", 45)
    monkeypatch.setattr(blocks.BlockSource, "is_cached", is_cached)
    np.save(tmp_path / "X.npy", np.asarray(X, order=order))
    rows = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_minimal(LogisticRegression(l1_ratio=l1_ratio).fit(rows, Y, WEIGHTS))


def test_separation_is_noticed_across_chunks():
    with pytest.warns(ConvergenceWarning, match="separable") as caught:
        fit_chunks(LogisticRegression(C=np.inf), *table("rare", 2))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("y", "most_passes"), [(TOPICS, 3), (TOPICS > 6, 40)])
def test_text(y, most_passes):
    model, n_passes = fit_counting(LogisticRegression(C=10), TEXT, y)
    assert model.objective_ == pytest.approx(clone(model).fit(TEXT, y).objective_, rel=model.tol)
    assert n_passes <= most_passes
