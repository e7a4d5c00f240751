"""Contract 8: threads, forks, Ctrl-C, progress and import."""

import os
import signal

import pytest

from ..samples import clusters
from .models import ENDLESS, each, having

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
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_and_forks_get_the_serial_result(run_python, layer):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    code = f"""{PRELUDE}
        import numba, os, pytest
        from concurrent.futures import ThreadPoolExecutor
        serial = {{name: answer(name, 1) for name in MODELS}}
        pytest.raises(ValueError, numba.threading_layer)  # n_jobs=1 has not started it
        agrees = lambda name: (answer(name, 2) == serial[name]).all()
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(agrees, 2 * list(MODELS)))
            for name in MODELS:
                model = make(name).fit(X, y)
                results = pool.map(scores, [model] * 8, [X] * 8)
                assert all((result == serial[name]).all() for result in results)
        if (child := os.fork()) == 0:
            os._exit(0 if all(map(agrees, MODELS)) else 1)
        print(os.waitpid(child, 0)[1], numba.threading_layer())
    """
    assert run_python(code, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2") == f"0 {layer}"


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


@posix_only
@pytest.mark.parametrize("name", ENDLESS)
@pytest.mark.parametrize("n_classes", [2, 6])
def test_ctrl_c_ends_a_fit_and_keeps_the_earlier_model(start_python, name, n_classes):
    code = f"""
        import signal, threading
        from tests.contracts.models import {name}, scores
        from tests.samples import clusters
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y = clusters(60000, 10, {n_classes}, spread=0)
        model = {name}().fit(X[:50], y[:50])
        before = scores(model, X[:50])
        threading.Timer(1.5, print, ["busy"], {{"flush": True}}).start()
        try:
            model.set_params(**{ENDLESS[name]!r}).fit(X, y)
        except KeyboardInterrupt:
            print("kept" if (scores(model, X[:50]) == before).all() else "lost")
    """
    assert interrupted(start_python, code) == "kept\n"


@posix_only
@pytest.mark.parametrize(
    "job",
    [
        "HopfieldNetwork(temperature=1, max_sweeps=n**2).fit(np.eye(50)).recall(np.eye(50))",
        "DecisionTreeClassifier().fit(np.arange(n)[:, None], np.arange(n) % 2)",
        "KNeighborsClassifier().fit(np.random.rand(n, 40), np.arange(n) % 2).predict(None)",
    ],
)
def test_ctrl_c_ends_other_long_jobs(start_python, job):
    code = f"""
        import signal, threading, numpy as np, fastclf
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run = lambda n: fastclf.{job}
        run(9)
        threading.Timer(1.5, print, ["busy"], {{"flush": True}}).start()
        try:
            run(10**6)
        except KeyboardInterrupt:
            print("ended")
    """
    assert interrupted(start_python, code) == "ended\n"


def interrupted(start_python, code):
    with start_python(code) as process:
        try:
            assert process.stdout.readline() == "busy\n"
            process.send_signal(signal.SIGINT)
            return process.communicate(timeout=120)[0]
        finally:
            process.kill()


@each([name for name in having("verbose") if not name.startswith("knn")])  # which has no solver
def test_verbose_shows_a_bar_and_the_default_shows_nothing(model, capsys):
    model.fit(*clusters())
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(*clusters())
    last = capsys.readouterr().err.strip().split("\r")[-1]
    assert last.startswith(f"{type(model).__name__}: 100%")
    assert any(measure in last for measure in ("violation=", "loss=", "gap=", "columns"))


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
