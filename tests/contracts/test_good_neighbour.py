"""Contract 8: threads, forks, progress and import."""

import os

import pytest

from ..samples import clusters
from .models import each, having

posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")

PRELUDE = """
        import numpy as np
        from tests.contracts.models import MODELS, make, scores
        from tests.samples import clusters
        X, y = clusters(1500, 120, spread=0.3)
        def answer(name, n_jobs=None):
            return scores(make(name).set_params(n_jobs=n_jobs).fit(X, y), X)
"""


@posix_only
def test_threads_and_forks_get_the_serial_result(run_python):
    code = f"""{PRELUDE}
        import numba, os, pytest
        from concurrent.futures import ThreadPoolExecutor
        from fastclf._core.pool.workers import _workers
        serial = {{name: answer(name, 1) for name in MODELS}}
        assert not _workers._n_started, "n_jobs=1 has started threads"
        agrees = lambda name: (answer(name, 2) == serial[name]).all()
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(agrees, 2 * list(MODELS)))
            for name in MODELS:
                model = make(name).fit(X, y)
                results = pool.map(scores, [model] * 8, [X] * 8)
                assert all((result == serial[name]).all() for result in results)
        if (child := os.fork()) == 0:
            os._exit(0 if all(map(agrees, MODELS)) else 1)
        pytest.raises(ValueError, numba.threading_layer)  # Numba's threads have never started
        print(os.waitpid(child, 0)[1], _workers._n_wanted)
    """
    assert run_python(code, NUMBA_NUM_THREADS="2") == "0 1"


def test_a_model_loaded_read_only_in_another_process(run_python):
    save = """
        import joblib
        models = [make(name).fit(X, y) for name in MODELS]
        joblib.dump([(model, scores(model, X)) for model in models], "models")
    """
    load = """
        import joblib
        for model, expected in joblib.load("models", mmap_mode="r"):
            assert (scores(model, X) == expected).all()
            getattr(model, "partial_fit", model.fit)(X[:50], y[:50])
        print("same")
    """
    run_python(PRELUDE + save)
    assert run_python(PRELUDE + load) == "same"


@each([name for name in having("verbose") if not name.startswith("knn")])  # which has no solver
def test_verbose_shows_a_bar_and_the_default_shows_nothing(model, capsys):
    model.fit(*clusters())
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(*clusters())
    last = capsys.readouterr().err.strip().split("\r")[-1]
    assert last.startswith(f"{type(model).__name__}: 100%")
    assert any(measure in last for measure in ("violation=", "loss=", "gap=", "columns", "trees"))


def test_import_compiles_nothing_and_changes_no_setting(run_python, tmp_path):
    code = """
        import os, threading, warnings
        import numba.core.event, numpy, pytest, scipy.optimize, sklearn.base, threadpoolctl
        def settings():
            pools = threadpoolctl.threadpool_info()
            state = numpy.geterr(), numpy.random.get_state()[1].tolist(), threading.active_count()
            return dict(os.environ), list(warnings.filters), pools, state, dict(vars(numba.config))
        before = settings()
        with numba.core.event.install_recorder("numba:compile") as recorder:
            from fastclf import *
        pytest.raises(ValueError, numba.threading_layer)
        print(len(recorder.buffer), settings() == before)
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "0 True"
