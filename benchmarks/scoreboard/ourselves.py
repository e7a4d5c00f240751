"""Each model against itself: in float64, and on ten times the rows."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from ..case import OURS
from ..cases import BY_MODEL, BY_NAME
from ..measures import best_times, header, marked, peak_megabytes, row

_MOST_FOR_FLOAT64 = 2.2
_ROWS, _COLUMNS, _QUERIES = 20000, 50, 1000
_SLACK = 1.5  # for data that has outgrown a cache


def _fit_and_use(case, X, y, X_test):
    model = case.make(OURS).fit(X, y)
    case.use(model, X_test)
    return model


def precisions():
    yield f"Our time to fit and predict, in float64 over float32 ({_MOST_FOR_FLOAT64}× at most).\n"
    yield header("Model", "Case", "float32", "float64", "Ratio")
    for name, case in sorted(BY_MODEL.items()):
        tables = [replace(case.data, dtype=dtype).load()[:3] for dtype in (np.float32, np.float64)]
        single, double = best_times(*(partial(_fit_and_use, case, *own) for own in tables))
        ratio = marked(f"{double / single:.2f}×", is_miss=double > _MOST_FOR_FLOAT64 * single)
        yield row(f"`{name}`", case.name, f"{single:.3g} s", f"{double:.3g} s", ratio)


def _units_of_time(model, n_rows):
    """The complexity table's time, with all but the rows, and what grows with them, left out."""
    name = type(model).__name__
    if name == "SVC":
        return n_rows * len(model.support_)
    if name == "LSSVC" and model.n_centers is None:
        return n_rows**3
    if name == "DecisionTreeClassifier":
        return model.tree_.n_node_samples.sum()
    return n_rows * (np.log(n_rows) if name == "HopfieldClassifier" else 1)


def _growth_of(case):
    is_exact = case.name == "lssvc-exact"
    n_rows = 1000 if is_exact else 4000 if case.model_name == "SVC" else _ROWS
    shape = {"n_rows": 10 * n_rows, "n_classes": 3, "n_columns": _COLUMNS, "is_sparse": False}
    takes_counts = case.model_name in ("MultinomialNB", "ComplementNB", "CategoricalNB")
    data = replace(case.data, name=None, is_raw=takes_counts, **shape)
    X, y, X_test, _ = data.load()
    sizes = n_rows, 10 * n_rows
    jobs = [partial(_fit_and_use, case, X[:size], y[:size], X_test[:_QUERIES]) for size in sizes]
    few, many = (_units_of_time(job(), size) for job, size in zip(jobs, sizes, strict=True))
    yield f"{n_rows:,}"
    for (small, large), bound in [
        (best_times(*jobs), many / few),
        (map(peak_megabytes, jobs), 100 if is_exact else 10),
    ]:
        yield marked(
            f"{large / small:.1f}× ({bound:,.0f}×)", is_miss=large > _SLACK * bound * small
        )


def growth():
    yield (
        f"A fit on generated rows of {_COLUMNS} columns, with {_QUERIES:,} predictions. In\n"
        "brackets is what the [complexity table](large_data.md#what-each-model-needs) allows.\n"
        f"A miss is {_SLACK} times that, since the larger data outgrows the cache.\n"
    )
    yield header("Model", "From rows", "Time", "Peak memory")
    nystroem = BY_NAME["lssvc-nystroem"]
    nystroem = replace(nystroem, parameters=nystroem.parameters | {"n_centers": 500})
    cases = BY_MODEL | {"LSSVC(n_centers=500)": nystroem}
    with warnings.catch_warnings(action="ignore"):
        for name, case in sorted(cases.items()):
            yield row(f"`{name}`", *_growth_of(case))
