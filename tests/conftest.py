import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from fastclf._base import threads
from fastclf.linear import _ascent, _units
from fastclf.svm import _pairs

from .contracts.models import make

ROOT = Path(__file__).parents[1]


@pytest.fixture
def model(request):
    return make(request.param)


@pytest.fixture
def start_python(tmp_path):
    """Start code in a new interpreter, with some more environment variables."""

    def start(code, **variables):
        path = os.pathsep.join([str(ROOT), str(tmp_path)])
        return subprocess.Popen(
            [sys.executable, "-c", textwrap.dedent(code)],
            env=os.environ | {"PYTHONPATH": path} | variables,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture
def run_python(start_python):
    """Run code in a new interpreter to its successful end, and return what it printed."""

    def run(code, **variables):
        with start_python(code, **variables) as process:
            try:
                output, errors = process.communicate(timeout=600)
            finally:
                process.kill()
        assert process.returncode == 0, output + errors
        return output.strip()

    return run


@pytest.fixture
def eager_threads(monkeypatch):
    """Take the parallel routes even on small data."""
    monkeypatch.setattr(threads, "_WORTH_THREADS", 0)
    monkeypatch.setattr(_units, "_LEAST_GROUP_WORK", 1)
    monkeypatch.setattr(_ascent, "_WORTH_A_POOL", 0)
    monkeypatch.setattr(_pairs, "_WORTH_SHARING", 0)
    monkeypatch.setattr(_pairs, "_WORTH_A_POOL", 0)
