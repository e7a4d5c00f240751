"""Run scikit-learn's installed tests with fastclf's classes swapped in.

    python -m tools.scikit_learn_tests

It fails unless exactly the tests in scikit_learn_failures.toml fail.
"""

import importlib
import sys
import tomllib
from pathlib import Path

import pytest
import sklearn.ensemble  # before the swap, since its forests read private attributes of the tree

from fastclf._models import MODELS

EXPECTED = Path(__file__).with_name("scikit_learn_failures.toml")


class Failures(dict):
    """A pytest plugin that collects each failed test's name and message."""

    def pytest_runtest_logreport(self, report):
        if report.failed:
            message = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
            self[f"{Path(report.fspath).name}::{report.head_line}"] = " ".join(message.split())


def surprises(failures, expected):
    """Return a line for each failure that isn't expected, and each expected one that is absent."""
    new = [f"NEW FAILURE {name}: {text}" for name, text in failures.items() if name not in expected]
    return new + [f"NO LONGER FAILS {name}" for name in expected if name not in failures]


def main():
    listed = tomllib.loads(EXPECTED.read_text(encoding="utf-8"))
    root, failures, files = Path(sklearn.__file__).parent, Failures(), {}
    for entry in (entry for entry in MODELS if entry.sklearn_module):
        setattr(importlib.import_module(f"sklearn.{entry.sklearn_module}"), entry.name, entry.cls)
        files |= dict.fromkeys(str(root / file) for file in listed["files"][entry.name])
    options = ["-q", "--tb=no", "--no-summary", "-p", "no:cacheprovider", "--rootdir", str(root)]
    status = pytest.main([*options, *files], [failures])
    found = surprises(failures, [name for group in listed["failures"] for name in group["tests"]])
    print(*found or [f"All {len(failures)} failures are expected."], sep="\n")
    return bool(found) or status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)


if __name__ == "__main__":
    sys.exit(main())
