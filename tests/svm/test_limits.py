"""A fit's time and memory: `max_time`, the progress bar, and the cache that sizes itself."""

import contextlib
import itertools
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from fastclf import SVC
from fastclf._base import machine
from fastclf.svm._exact import (
    budget,
    classifier,
    driver,
    ill_conditioned,
    large_pairs,
    one_vs_one,
    refinement,
    svc,
    work,
)

from ..samples import blobs, clusters
from .oracle import assert_optimal, gram_of, pair_problems

GB, LEAST = 2**30, 200 * 2**20


@pytest.fixture
def clock(monkeypatch):
    """Each look at it takes a second."""
    ticks = itertools.count()
    for module in svc, driver, work, ill_conditioned, one_vs_one, refinement:
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: next(ticks)))


def assert_has_its_true_gap(model, K, y, rtol):
    for (rows, signs, alpha, b), gap in zip(
        pair_problems(model, y), model.duality_gap_, strict=True
    ):
        assert ((alpha >= 0) & (alpha <= model.C)).all()
        assert abs(signs @ alpha) <= 1e-10 * alpha.sum()
        margins = signs * (K[np.ix_(rows, rows)] @ (signs * alpha) + b)
        expected = model.C * np.maximum(1 - margins, 0).sum() - alpha @ (1 - margins)
        assert gap == pytest.approx(expected, rel=rtol, abs=1e-6)


@pytest.mark.parametrize("max_time", [0.5, 12, 25])
@pytest.mark.usefixtures("clock")
def test_every_pair_has_a_model_when_time_runs_out(max_time, monkeypatch):
    monkeypatch.setattr(large_pairs, "WORTH_DRAFTING", 6000)  # a draft's gap is in float32
    X, y = clusters(3000, spread=0.6)
    with pytest.warns(ConvergenceWarning, match=f"max_time={max_time}"):
        model = SVC(C=10, max_time=max_time, n_jobs=1, probability=True).fit(X, y)
    assert model.fit_status_ == 1
    assert_has_its_true_gap(model, gram_of(model, X), y, 1e-6)
    best = SVC(C=10).fit(X, y).score(X, y)
    assert model.score(X, y) > best - 0.12
    assert (model.predict_proba(X).argmax(axis=1) == y).mean() > best - 0.12


@pytest.mark.usefixtures("clock")
def test_a_stream_learns_its_new_classes_when_time_runs_out():
    X, y = clusters(3000, spread=3)
    model = SVC(n_jobs=1).partial_fit(X[y < 2], y[y < 2], classes=[0, 1, 2])
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_time=0.5).partial_fit(X, y)
    assert model.score(X, y) > SVC().fit(X, y).score(X, y) - 0.05


def test_a_cache_beyond_any_memory_is_only_a_limit():
    X, y = clusters(3000, spread=3)
    assert_optimal(model := SVC(cache_size=1e305).fit(X, y), gram_of(model, X), y)


def test_ample_time_gives_the_optimum():
    X, y = clusters(3000, spread=0.6)
    model = SVC(C=10, max_time=1e6).fit(X, y)
    assert_optimal(model, gram_of(model, X), y)


@pytest.mark.usefixtures("clock")
def test_a_draft_that_there_is_no_time_to_finish_stands_with_a_warning(monkeypatch):
    monkeypatch.setattr(large_pairs, "WORTH_DRAFTING", 0)
    X, y = blobs(1000, 3, gap=1)
    K, n_short = gram_of(SVC(), X), 0
    for max_time in range(1, 16):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = SVC(max_time=max_time).fit(X, y)
        assert len(caught) == model.fit_status_
        n_short += model.fit_status_
        assert_has_its_true_gap(model, K, y, 0.05)
        if not caught:
            assert_optimal(model, K, y)
    assert 0 < n_short < 15


@pytest.mark.usefixtures("clock")
def test_the_interior_point_method_stops_too():
    X, y = blobs(600, 2, gap=1)
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel="linear", max_time=15).fit(1e6 * X, y)
    assert np.isfinite(model.decision_function(X)).all()


def test_the_bar_follows_the_gram_values(monkeypatch):
    smo_loop, done, shown = driver.smo_loop, [0], []

    def counted(pool, matrix, state, *rest):
        outcome = smo_loop(pool, matrix, state, *rest)
        done[0] += len(state.rows) * int(state.status[0]["n_updates"])
        return outcome

    def advance(amount, **_):
        shown.append((amount, done[0]))

    monkeypatch.setattr(driver, "smo_loop", counted)
    monkeypatch.setattr(classifier, "progress", lambda *_: contextlib.nullcontext(advance))
    X, y = blobs(8000, 12, gap=0.4)
    SVC(C=10).fit(X.astype(np.float32), y)
    amounts, values = np.transpose(shown)
    assert amounts.sum() == pytest.approx(1)
    assert np.abs(amounts.cumsum() - values / values[-1]).max() < 0.3


def claim(sizes, work_per_value=30, **options):
    matrix = SimpleNamespace(dtype=np.dtype(np.float64), work_per_value=work_per_value)
    return budget.extra_cache_bytes(SVC(**options), SimpleNamespace(draft=matrix), sizes)


@pytest.fixture
def eight_cores_and_gigabytes(monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda: 8 * GB)
    monkeypatch.setattr(budget, "core_limit", lambda: 8)
    monkeypatch.setattr(budget, "concurrent_threads", lambda n_jobs: n_jobs or 8)


@pytest.mark.usefixtures("eight_cores_and_gigabytes")
def test_the_cache_grows_only_where_that_pays_and_is_allowed():
    for job in claim([900, 900]), claim([10**6] * 2, 4), claim([10**6] * 2, cache_size=200):
        with job as extra:
            assert extra == 0
    with claim([20_000, 20_000]) as extra:
        assert LEAST + extra == pytest.approx(6400**2 * 8 + 1e8)


@pytest.mark.usefixtures("eight_cores_and_gigabytes")
def test_concurrent_fits_and_workers_leave_memory_free(monkeypatch):
    with contextlib.ExitStack() as fits:
        extras = [fits.enter_context(claim([10**6] * 2)) for _ in range(30)]
    assert extras[0] == 2 * GB - LEAST
    assert sum(extras) < 8 * GB
    monkeypatch.setattr(budget, "concurrent_threads", lambda _: 2)
    with claim([10**6] * 2) as extra:
        assert extra == GB / 2 - LEAST


@pytest.mark.parametrize(("limit", "expected"), [("max", 6 * GB), (4 * GB, 2 * GB), (GB, 0)])
def test_free_memory_is_the_least_of_the_machine_and_the_group(
    limit, expected, tmp_path, monkeypatch
):
    for name, text in {
        "meminfo": f"MemFree: 1 kB\nMemAvailable:  {6 * 2**20} kB",
        "cgroup": "0::/",
        "memory.max": limit,
        "memory.current": 3 * GB,
        "memory.stat": f"anon 5\ninactive_file {GB}",
    }.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_MEMINFO", tmp_path / "meminfo")
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert machine.free_memory() == expected
