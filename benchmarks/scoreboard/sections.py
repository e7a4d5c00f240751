"""The sections of the scoreboard, and the comparisons with the peers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest
from joblib.externals.loky import get_reusable_executor

from ..cases import BY_NAME, FAMILIES
from ..compare.results import RESULTS
from ..machine import description
from . import (
    busy,
    cores,
    corners,
    large_svc,
    ourselves,
    search,
    shapes,
    special_paths,
    sweep,
    switches,
)

_COMPARE = Path(__file__).parents[1] / "compare"
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
    "OPENBLAS_CORETYPE": "Haswell",
}
_ON_AVX2 = [
    "svc-letter",
    "svc-float64-10000x200",
    "perceptron-fashion",
    "perceptron-news20",
    "linear-svc-news20",
    "linear-svc-50000x12",
    "lssvc-exact",
    "gram-rbf-fashion",
    "mlp-fashion-100-200",
    "knn-fashion",
    "knn-letter",
    "centroid-fashion",
    "tree-covtype",
    "gaussian-nb-fashion",
    "multinomial-nb-news20",
    "lda-fashion",
]
_QUICK = [
    "svc-letter",
    "perceptron-covtype",
    "logistic-adult",
    "linear-svc-news20",
    "ridge-fashion",
    "mlp-covtype-100-200",
    "knn-letter",
    "knn-30000x40",
    "tree-covtype",
    "forest-adult",
    "gaussian-nb-fashion",
    "multinomial-nb-news20",
]
_TITLES = {
    "svc": "SVC",
    "sparse-svc": "SVC on sparse data",
    "nu": "NuSVC and OneClassSVM",
    "perceptron": "Perceptron",
    "sgd": "SGDClassifier",
    "logistic": "Logistic regression",
    "linear-svc": "LinearSVC",
    "lssvc": "LSSVC",
    "ridge": "Ridge classifiers",
    "features": "Gram matrices and feature maps",
    "networks": "Neural networks",
    "hopfield": "Hopfield memories",
    "neighbors": "Neighbours and centroids",
    "tree": "Decision tree",
    "forest": "Forests",
    "bayes": "Bayes and discriminants",
}


class Section(NamedTuple):
    title: str
    lines: Callable
    variables: dict = {}  # of the environment, which libraries read as they load

    def measure(self):
        lines = list(self.lines())
        return [f"On {description()}", *lines]


def comparisons(cases, against=None):
    names = ",".join(case.name for case in cases)
    arguments = [str(_COMPARE), "-q", "--benchmark-quiet", "--end-slow-peers", f"--cases={names}"]
    arguments += [f"--against={against}"] * bool(against)
    if pytest.main(arguments):
        raise SystemExit("A contender failed, or our answers were worse.")
    if not RESULTS.limits:
        raise SystemExit("None of this section's data is at hand.")
    if not against and (absent := RESULTS.absent_peers(cases)):
        yield f"**Without these peers: {', '.join(absent)}.**"
    yield f"The limits reached {RESULTS.limits}.\n"
    yield from RESULTS.table(cases)
    yield from RESULTS.ended_peers(cases)
    yield from RESULTS.bystanders_table(cases)


def on_avx2():
    """The targets hold for a CPU's own instructions. Here we only aim to stay ahead."""
    cases = [BY_NAME[name].without_targets() for name in _ON_AVX2]
    return comparisons(cases, against="sklearn")


def quick():
    """A few cases whose peers are soon done."""
    return comparisons([BY_NAME[name] for name in _QUICK])


SCOREBOARD = {
    name: Section(_TITLES[name], partial(comparisons, cases)) for name, cases in FAMILIES.items()
}
# These take far longer, and most compare fastclf with itself.
STUDIES = {
    "search": Section("Grid searches", search.opening),  # whose rows are stored one by one
    "cores": Section("More cores", cores.table),
    "large-svc": Section("A large SVC", large_svc.table),
    "large-svc-cores": Section("A large SVC on more cores", partial(cores.table, cores.LARGE_SVCS)),
    "avx2": Section("With AVX2 only", on_avx2, _AVX2),
    "shapes": Section("Any shape, and one row", shapes.table),
    "sweep": Section("One axis at a time", sweep.table),
    "switches": Section("Switches of route", switches.table),
    "corners": Section("Many classes, text labels and wide rows", corners.table),
    "busy": Section("A busy machine", busy.table, {"NUMBA_NUM_THREADS": str(busy.MANY_THREADS)}),
    "float64": Section("float64", ourselves.precisions),
    "growth": Section("Ten times the rows", ourselves.growth),
    "special-paths": Section("Special paths", special_paths.table),
}
SECTIONS = SCOREBOARD | STUDIES | {"quick": Section("A quick look", quick)}


def measure(name):
    try:
        return SECTIONS[name].measure()
    finally:  # or this process would wait five minutes for a peer's idle workers
        get_reusable_executor().shutdown()
