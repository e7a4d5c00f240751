"""`python -m fastclf --precompile`."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import fastclf
from fastclf._commands import jobs, precompile, routes
from fastclf._core import levels
from fastclf._models import MODELS

from .samples import clusters
from .test_commands import command

needs_avx2 = pytest.mark.skipif("+avx2" not in levels.host_features, reason="this CPU has no AVX2")
SERVE = """
    import numpy as np, fastclf
    from numba.core import event
    from fastclf._core.cpu import LEVEL
    with event.install_recorder("numba:compile") as compiled:
        model, X = fastclf.load("model.npz"), np.random.default_rng(0).random((3000, 4))
        for rows in X[:1].tolist(), X[:50].astype("f4"), X:
            model.predict(rows), model.predict_proba(rows)
    print(LEVEL.name, len(compiled.buffer))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A copy of the package where new processes start, and a stored model beside it."""
    for name in "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "FASTCLF_CPU", "NUMBA_CACHE_DIR":
        monkeypatch.delenv(name, raising=False)
    fastclf.save(fastclf.MultinomialNB().fit(np.eye(4), [0, 1, 2, 2]), tmp_path / "model.npz")
    without = shutil.ignore_patterns("kernels")
    return shutil.copytree(Path(fastclf.__file__).parent, tmp_path / "fastclf", ignore=without)


@needs_avx2
def test_a_file_precompiled_for_a_lower_level_is_served_without_compiling(install, run_python):
    output = run_python(command("--precompile", "model.npz", "--cpu", "sse4"))
    assert output == f"The kernels for sse4 are in {install / '__pycache__' / 'kernels'}"
    assert run_python(SERVE, NUMBA_CACHE_DIR=str(install.parent / "empty")) == "sse4 0"
    assert not (install.parent / "empty").exists()


@pytest.mark.slow
@needs_avx2
def test_a_level_that_the_build_machine_lacks_is_compiled_without_running(install, run_python):
    without_avx = {"NUMBA_ENABLE_AVX": "0"}
    run_python(command("--precompile", "model.npz", "--cpu", "avx2"), **without_avx)
    assert run_python(SERVE) == "avx2 0"
    assert run_python(SERVE, **without_avx) == "sse4 0"


def test_our_fitted_models_are_found_wherever_they_are_held():
    X, y = clusters(90, 4)
    features = make_column_transformer((fastclf.QuadraticFeatures(), [0, 1]))
    pipeline = make_pipeline(features, CalibratedClassifierCV(fastclf.GaussianNB(), cv=2))
    grid = {"calibratedclassifiercv__estimator__var_smoothing": [0.1]}
    found = jobs.models_in(fastclf.GridSearchCV(pipeline, grid, cv=2).fit(X, y))
    names = sorted(type(model).__name__ for model in found)
    assert names == ["GaussianNB", "GaussianNB", "QuadraticFeatures"]


def test_routes_are_listed_for_real_models():
    assert routes._ROUTES.keys() <= {model.name for model in MODELS}


@pytest.mark.parametrize(
    ("target", "cause"), [("SVCC", "Did you mean SVC"), ("x.npz", "neither"), ("text", "text")]
)
def test_what_is_no_model_is_refused(tmp_path, monkeypatch, target, cause):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("no model")
    with pytest.raises(SystemExit, match=cause):
        precompile.jobs_for([target])


def test_a_cache_that_cannot_be_written_is_refused(start_python, tmp_path):
    (tmp_path / "file").touch()
    with start_python(command("--precompile"), NUMBA_CACHE_DIR=str(tmp_path / "file")) as process:
        assert "can't be written" in process.communicate(timeout=120)[1]


def use_every_model():
    from scipy import sparse

    from .contracts.models import MODELS, make, scores

    X, y = clusters(300, 40, zeros=0.5)
    for dtype in np.float32, np.float64:
        for table in dtype(X), sparse.csr_array(dtype(X)):
            for name in MODELS.keys() - {"recurrent"}:
                scores(make(name).fit(table, y), table)
        for tol in 1e-3, 1e-6:
            X_tall, y_tall = clusters(6500, 3, 2, zeros=0)
            fastclf.NuSVC(nu=0.7, tol=tol).fit(dtype(X_tall), y_tall)
        X_tall, y_tall = clusters(15000, 10, 2, zeros=0)
        fastclf.SVC().fit(dtype(X_tall), y_tall).predict(dtype(X_tall))


def run_every_benchmark():
    """On the real data where that is at hand. A search keeps enough of its grid to share work."""
    from dataclasses import replace

    from benchmarks.case import OURS
    from benchmarks.cases import CASES
    from benchmarks.searches import SEARCHES, USUAL_SEARCHES

    def load(data, most_rows):
        return (data if "FASTCLF_DATA" in os.environ else data.stand_in(most_rows)).load()

    for case in CASES:
        X, y, X_test, _ = load(case.data, max(7000, case.warm_up_rows))
        case.use(model := case.make(OURS).fit(X, y), X_test)
        if "fit_predict" not in case.targets:
            case.use(model, X_test[:1])
    for search in map(SEARCHES.get, USUAL_SEARCHES):
        X, y, _, _ = load(search.data, 2000)
        grid = {name: own[: 2 if name == "gamma" else 7] for name, own in search.grid.items()}
        replace(search, grid=grid).ours(X).fit(X, y)


@pytest.mark.slow
def test_nothing_compiles_after_all_models_are_precompiled(start_python):
    # Builds that other tests have cached must not hide a miss, so any look in the cache is one.
    code = """
        import warnings
        from fastclf._commands import precompile
        from fastclf._core.cache import KernelCache
        from tests.test_precompile import run_every_benchmark, use_every_model
        warnings.simplefilter("ignore")
        for job in precompile.jobs_for([]):
            job()
        load = KernelCache.load_overload
        KernelCache.load_overload = lambda *given: print(given[0].name, given[1]) or load(*given)
        use_every_model()
        run_every_benchmark()
    """
    with start_python(code) as process:
        misses, errors = process.communicate()
    assert process.returncode == 0, errors
    assert misses == ""
