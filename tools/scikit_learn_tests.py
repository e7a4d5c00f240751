"""Run scikit-learn's installed tests with fastclf's classes swapped in.

    python -m tools.scikit_learn_tests [test_search.py ...]

Names of files restrict it to those. It fails unless exactly the tests in
scikit_learn_failures.toml fail.
"""

import importlib
import sys
import tomllib
from pathlib import Path

import pytest
import sklearn.ensemble  # before the swap, since its forests read private attributes of the tree

from fastclf._models import MODELS, Model

EXPECTED = Path(__file__).with_name("scikit_learn_failures.toml")
SEARCHES = [
    Model(name, "search", "tuning", "model_selection")
    for name in ("GridSearchCV", "RandomizedSearchCV")
]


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


def main(only):
    listed = tomllib.loads(EXPECTED.read_text(encoding="utf-8"))
    root, failures, files = Path(sklearn.__file__).parent, Failures(), {}
    for entry in (entry for entry in (*MODELS, *SEARCHES) if entry.sklearn_module):
        setattr(importlib.import_module(f"sklearn.{entry.sklearn_module}"), entry.name, entry.cls)
        files |= dict.fromkeys(str(root / file) for file in listed["files"][entry.name])
    files = [file for file in files if not only or Path(file).name in only]
    names = {Path(file).name for file in files}
    if unknown := set(only) - names:
        return f"{EXPECTED.name} lists no {', '.join(sorted(unknown))}."
    options = ["-q", "--tb=no", "--no-summary", "-p", "no:cacheprovider", "--rootdir", str(root)]
    status = pytest.main([*options, *files], [failures])
    expected = [
        name
        for group in listed["failures"]
        for name in group["tests"]
        if name in failures or not group.get("may_pass")  # as one that hangs on rounding may
    ]
    found = surprises(failures, [name for name in expected if name.partition("::")[0] in names])
    print(*found or [f"All {len(failures)} failures are expected."], sep="\n")
    return bool(found) or status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
