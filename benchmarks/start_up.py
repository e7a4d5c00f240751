"""Times that only a new process can show."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .cases import BY_MODEL

IMPORTS = ["import fastclf", "from fastclf import SVC", "from fastclf import *"]
_DEPENDENCIES = "import numba, numpy, scipy.linalg, scipy.sparse, sklearn.base, tqdm"


def _seconds(setup, statement, afterwards="", **variables):
    code = f"{setup}\nimport time\nstart = time.perf_counter()\n{statement}\n"
    code += f"print(time.perf_counter() - start)\n{afterwards}"
    # The project's root comes last, so that an installed commit is the one that is timed.
    code = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n{code}"
    command = [sys.executable, "-P", "-W", "ignore", "-c", code]
    # An installed package has its bytecode.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    return float(subprocess.check_output(command, env=variables))


def import_seconds(statement):
    """Beyond that of the dependencies."""
    return min(_seconds(_DEPENDENCIES, statement) for _ in range(5))


def _setup(model):
    return (
        "from benchmarks.case import OURS\n"
        "from benchmarks.cases import BY_NAME\n"
        f"case = BY_NAME[{BY_MODEL[model].name!r}]\n"
        "model, (X, y, X_test, _) = case.make(OURS), case.data.stand_in(300).load()\n"
    )


def first_use_seconds(model, path=None):
    """The first fit and predict: with an empty cache, and in the next process.

    The model is then stored at `path`, if there is one.
    """
    statement, store = "case.use(model.fit(X, y), X_test)", ""
    if path:  # The searches for neighbours are timed through a `peers.Lazy`.
        store = f"import fastclf; fastclf.save(getattr(model, 'model', model), {str(path)!r})"
    with tempfile.TemporaryDirectory() as cache:
        times = [_seconds(_setup(model), statement, store, NUMBA_CACHE_DIR=cache) for _ in range(2)]
        if not os.listdir(cache):
            raise RuntimeError("Nothing was compiled. Delete the cache that --precompile filled.")
        return times


def first_load_seconds(model, path):
    """Loading the model that is stored at `path`, and its first predict, with an empty cache."""
    method = list(BY_MODEL[model].targets)[-1].removeprefix("fit_")
    method = "kneighbors" if model == "NearestNeighbors" else method
    setup, statement = "from fastclf import load", f"load({str(path)!r}).{method}(X_test)"
    with tempfile.TemporaryDirectory() as cache:
        return _seconds(_setup(model) + setup, statement, NUMBA_CACHE_DIR=cache)
