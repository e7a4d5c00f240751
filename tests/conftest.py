import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

# Before NumPy and Numba load. Eight threads work on any machine, and only an explicit `n_jobs` gets
# more than the cores. Test processes share the cores, so other libraries' threads must not spin.
os.environ |= {"NUMBA_NUM_THREADS": "8", "OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}

from .contracts.models import make

ROOT = Path(__file__).parents[1]
THRESHOLDS = {"_WORTH_THREADS": 0, "_WORTH_TASKS": 0, "_WORTH_SHARING": 0, "_LEAST_GROUP_WORK": 1}


def pytest_configure():
    # A shell's background job starts with SIGINT ignored, and the tests of Ctrl-C would run on.
    signal.signal(signal.SIGINT, signal.default_int_handler)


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
    """Take the parallel routes even on small data, and with more tasks at once than cores."""
    monkeypatch.setattr("fastclf._base.threads.core_limit", lambda: 8)
    modules = [module for name, module in sys.modules.items() if name.startswith("fastclf.")]
    for name, value in THRESHOLDS.items():
        holders = [module for module in modules if name in vars(module)]
        assert holders, f"no module has {name}"
        for module in holders:
            monkeypatch.setattr(module, name, value)
