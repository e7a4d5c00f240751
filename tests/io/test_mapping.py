"""`load(mmap_mode="r")`."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import make_pipeline

import fastclf
from fastclf import load, save

from .specimens import SPECIMENS, STORED, carry_on, fitted, results, table_for

RANDOM = np.random.default_rng(0)
TALL, WIDE = RANDOM.random((900, 300)), RANDOM.random((60, 6000))


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_mapped_model_does_the_same_with_the_same_kernels(name, path, monkeypatch):
    def use(model):
        return results(model, table), results(carry_on(model, table), table)

    save(fitted(name), path)
    table, before = table_for(name), path.read_bytes()
    expected = use(load(path))
    monkeypatch.setattr("fastclf._core.jit._Entry.compile", lambda *_: pytest.fail("it compiles"))
    assert_equal(use(load(path, mmap_mode="r")), expected)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["svc", "svc-sparse", "knn", "mlp", "tree"])
def test_an_unaligned_file_gives_the_same_model(name):
    stored, table = STORED / "format-1" / f"{name}.npz", table_for(name)
    assert_equal(results(load(stored, mmap_mode="r"), table), results(load(stored), table))


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (fastclf.SVC(), TALL),
        (fastclf.SVC(), sparse.csr_array(TALL)),
        (fastclf.RandomForestClassifier(50, random_state=0), TALL),
        (fastclf.MLPClassifier(300, max_iter=1, tol=None), TALL),
        (fastclf.MultinomialNB(), WIDE),
        (make_pipeline(TruncatedSVD(50, random_state=0), fastclf.GaussianNB()), WIDE),
    ],
    ids=["svc", "svc-sparse", "forest", "mlp", "bayes", "pipeline"],
)
def test_neither_loading_nor_predicting_keeps_a_copy(model, X, path):
    save(model.fit(X, np.arange(X.shape[0]) % 10), path)
    expected, shares = load(path).predict(X[:1]), {}
    for mode in None, "r":
        tracemalloc.start()
        copy = load(path, mmap_mode=mode)
        assert_array_equal(copy.predict(X[:1]), expected)
        shares[mode] = tracemalloc.get_traced_memory()[0] / path.stat().st_size
        tracemalloc.stop()
    assert shares["r"] < 0.25 < 0.9 < shares[None]


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="asks Linux about its pages")
def test_two_processes_have_the_same_pages(path, run_python):
    save(fastclf.GaussianNB().fit(WIDE, np.arange(60) % 10), path)
    model = load(path, mmap_mode="r")
    assert (model.theta_.ctypes.data % 64, model.theta_.flags.writeable) == (0, False)
    code = r"""
        import fastclf, pathlib, re
        model = fastclf.load("model.npz", mmap_mode="r")
        pages = pathlib.Path("/proc/self/smaps").read_text().partition("model.npz")[2]
        print(*re.findall(r"Shared_\w+: +(\d+) kB", pages)[:2])
    """
    assert 1024 * sum(map(int, run_python(code).split())) > 0.9 * path.stat().st_size


@pytest.mark.skipif(os.name != "posix", reason="Windows doesn't replace a file that is mapped")
def test_a_mapped_model_outlives_its_file(path):
    save(first := fitted("svc"), path)
    model, table = load(path, mmap_mode="r"), table_for("svc")
    save(model, path)
    save(fitted("tree"), path)
    assert isinstance(load(path, mmap_mode="r"), fastclf.DecisionTreeClassifier)
    path.unlink()
    assert_equal(results(model, table), results(first, table))


def test_other_libraries_steps_train_on_without_changing_the_file(run_python):
    # In another process, since a write to a read-only map kills it.
    code = """
        import fastclf, numpy as np
        from sklearn.linear_model import SGDClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        X, y = np.random.default_rng(0).random((20, 3)), np.arange(20) % 2
        model = make_pipeline(StandardScaler(), SGDClassifier(random_state=0)).fit(X, y)
        fastclf.save(model, "model.npz")
        mapped, stored = fastclf.load("model.npz", mmap_mode="r"), model[1].coef_.copy()
        for step in *model, *mapped:
            step.partial_fit(X, 1 - y)
        assert (mapped.decision_function(X) == model.decision_function(X)).all()
        assert (mapped[1].coef_ != stored).all()
        assert (fastclf.load("model.npz")[1].coef_ == stored).all()
    """
    run_python(code)


def test_our_steps_stay_read_only(path):
    pipeline = make_pipeline(TruncatedSVD(2, random_state=0), fastclf.GaussianNB())
    save(pipeline.fit(WIDE, np.arange(60) % 2), path)
    theirs, ours = load(path, mmap_mode="r")
    assert (theirs.components_.flags.writeable, ours.theta_.flags.writeable) == (True, False)


def test_a_map_may_exceed_the_memory(path, monkeypatch):
    save(fitted("svc"), path)
    monkeypatch.setattr("fastclf._base.memory.memory_limit", lambda: 1000)
    load(path, mmap_mode="r")
    for file, mode in (path, None), (STORED / "format-1" / "svc.npz", "r"):
        with pytest.raises(ValueError, match="would need"):
            load(file, mmap_mode=mode)


def test_no_mode_writes(path):
    with pytest.raises(ValueError, match="mmap_mode"):
        load(path, mmap_mode="r+")
