"""SVC on sets that are too large for the peers, against an earlier release of our own."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from ..measures import header, marked, row
from .cores import LARGE_SVCS

RELEASE = "74bcc3e"
_ROOT = Path(__file__).parents[2]
_TARGETS = 2.5, 2.5, 4, 4, 2
_MARGIN = 0.001  # of the error
_CHECKED_ROWS = 10000
_FIT = f"""
import json, sys, time, tracemalloc
import numpy as np
from fastclf import SVC

X, y = (np.load(f"{{sys.argv[1]}}/{{name}}.npy") for name in "Xy")
model, step = SVC(**json.loads(sys.argv[2])), len(X) // {_CHECKED_ROWS}
model.fit(X[::step].copy(), y[::step])
tracemalloc.start()
start = time.perf_counter()
model.fit(X, y)
seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
error = np.mean(model.predict(X[::step]) != y[::step])
print(json.dumps([seconds, peak / 2**20, error, len(model.support_)]))
"""


def _fit(checkout, folder, parameters):
    command = [sys.executable, "-c", _FIT, folder, json.dumps(parameters)]
    variables = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output(command, cwd=checkout, env=variables))


def table(fits=LARGE_SVCS):
    yield (
        f"One fit each, against commit {RELEASE}, both with their default `cache_size`. The error\n"
        f"is on {_CHECKED_ROWS:,} of the training rows.\n"
    )
    yield header("Fit", "Ours", RELEASE, "Ratio", "Error", "Support vectors", "Peak")
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "fastclf"], cwd=_ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        for fit in fits:
            target = _TARGETS[LARGE_SVCS.index(fit)]
            for name, values in zip("Xy", fit.load(), strict=True):
                np.save(Path(folder, name), values)
            results = (_fit(checkout, folder, fit.parameters) for checkout in (_ROOT, folder))
            times, peaks, errors, counts = zip(*results, strict=True)
            ratio = times[1] / times[0]
            line = row(
                fit.title,
                *(f"{own:.3g} s" for own in times),
                marked(f"{ratio:.1f}× ({target}×)", is_miss=ratio < target),
                marked("{:.4f}, {:.4f}".format(*errors), is_loss=errors[0] > errors[1] + _MARGIN),
                "{:,}, {:,}".format(*counts),
                "{:,.0f} MB, {:,.0f} MB".format(*peaks),
            )
            print(line, flush=True)
            yield line
