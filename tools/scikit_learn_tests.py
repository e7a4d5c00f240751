"""Run scikit-learn's installed tests with fastclf's classes swapped in.

    python tools/scikit_learn_tests.py [pytest options]

It fails if under 75% pass, of the cases that really use one of those classes.
"""

import functools
import importlib
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import sklearn

import fastclf

LEAST_SHARE = 0.75
# For each module of scikit-learn: the classes to swap, and its test files.
SWAPS = {
    "linear_model": (["Perceptron"], ["linear_model/tests/test_perceptron.py"]),
    "svm": (
        ["SVC", "LinearSVC"],
        ["svm/tests/test_svm.py", "svm/tests/test_sparse.py", "svm/tests/test_bounds.py"],
    ),
    "neural_network": (["MLPClassifier"], ["neural_network/tests/test_mlp.py"]),
    "neighbors": (
        ["KNeighborsClassifier", "NearestCentroid"],
        ["neighbors/tests/test_neighbors.py", "neighbors/tests/test_nearest_centroid.py"],
    ),
    "naive_bayes": (["GaussianNB", "MultinomialNB", "BernoulliNB"], ["tests/test_naive_bayes.py"]),
    "discriminant_analysis": (
        ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"],
        ["tests/test_discriminant_analysis.py"],
    ),
    "tree": (["DecisionTreeClassifier"], ["tree/tests/test_tree.py"]),
}


class Tally:
    """A pytest plugin. A case counts if it makes or fits one of our models."""

    def __init__(self):
        self.is_used, self.outcomes, self.failures = False, defaultdict(Counter), []

    def watch(self, cls, name):
        method = getattr(cls, name)

        @functools.wraps(method)
        def watched(*arguments, **keywords):
            self.is_used = True
            return method(*arguments, **keywords)

        setattr(cls, name, watched)

    def pytest_runtest_logstart(self):
        self.is_used = False

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and self.is_used and not report.skipped:
            self.outcomes[Path(report.fspath).name][report.outcome] += 1
            if report.failed:
                reason = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
                self.failures.append(f"{report.head_line}: {' '.join(reason.split())[:200]}")


def main():
    tally, root, paths = Tally(), Path(sklearn.__file__).parent, []
    for home, (names, files) in SWAPS.items():
        paths += [str(root / file) for file in files]
        for name in names:
            ours = getattr(fastclf, name)
            tally.watch(ours, "__init__")
            tally.watch(ours, "fit")
            setattr(importlib.import_module(f"sklearn.{home}"), name, ours)
    options = ["-q", "--tb=no", "--no-summary", "-p", "no:cacheprovider", "--rootdir", str(root)]
    pytest.main([*options, *paths, *sys.argv[1:]], [tally])
    print(*tally.failures, sep="\n")
    whole = sum(tally.outcomes.values(), Counter())
    for name, counts in (*tally.outcomes.items(), ("all", whole)):
        print(f"{name}: {counts['passed']} of {counts.total()} pass")
    return int(whole["passed"] < LEAST_SHARE * max(1, whole.total()))


if __name__ == "__main__":
    sys.exit(main())
