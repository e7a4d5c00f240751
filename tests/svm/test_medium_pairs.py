"""Pairs that the solver's loop takes several at a time."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclf import SVC
from fastclf.svm._exact import medium_pairs

from .oracle import assert_optimal, gram_of
from .test_pairs import classes_of

pytestmark = pytest.mark.usefixtures("no_batches")
SIZES = [140, 400, 130, 333, 20]


@pytest.mark.parametrize("form", ["float64", "float32", "bytes", "one-hot", "poly"])
def test_each_pair_is_at_its_optimum(form, by_solver):
    X, y = classes_of(SIZES, 70 if form in ("bytes", "one-hot") else 5)
    X = {"float32": np.float32(X), "bytes": np.uint8(X > 0), "one-hot": 1.0 * (X > 1.8)}.get(
        form, X
    )
    model = SVC(C=3, gamma=0.1, kernel="poly" if form == "poly" else "rbf")
    weights, K = np.random.default_rng(1).uniform(0.5, 2, len(y)), gram_of(model, X)
    assert_optimal(model.fit(X, y, weights), K, y, weights, 2e-4 if form == "float32" else 1e-9)
    assert sorted(map(sorted, by_solver)) == [[0, 4], [2, 4]]  # which are too small


@pytest.mark.usefixtures("eager_threads")
def test_neither_threads_nor_the_cache_change_a_bit():
    X, y = classes_of([*SIZES, 500, 450, 300])
    one, other = SVC(n_jobs=1).fit(X, y), SVC(n_jobs=5, cache_size=0.3).fit(X, y)
    assert_array_equal(one.dual_coef_, other.dual_coef_)
    assert_array_equal(one.n_iter_, other.n_iter_)


def test_a_pair_that_takes_long_is_left_to_the_solver(by_solver, monkeypatch):
    monkeypatch.setattr(medium_pairs, "PATIENCE", 150)
    X, y = classes_of(SIZES, 5)
    assert_optimal(model := SVC(gamma=0.1).fit(X, y), gram_of(model, X), y)
    assert 2 < len(by_solver) < 10
