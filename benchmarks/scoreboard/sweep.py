"""Each model against scikit-learn's, along one axis at a time from a modest table."""

import functools
import math
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..forks import best_within
from ..measures import header, marked, row
from .shapes import MODELS, contenders

_PATIENCE = 15  # seconds, for us
# A peer is ended when it has taken this many times as long as we, and at least this long.
_CLEAR_LEAD, _LEAST_PATIENCE = 3, 1.0
_MOST_QUERIES = 2000
_EPOCHS = {"max_iter": 5, "n_iter_no_change": 5}


class Shape(NamedTuple):
    n_rows: int = 3000
    n_columns: int = 20
    n_classes: int = 3
    density: float = 1
    labels: str = "integers"


POINTS = {
    **{f"{n:,} rows": Shape(n_rows=n) for n in (100, 1000, 10**4, 10**5, 10**6)},
    **{f"{n:,} columns": Shape(n_columns=n) for n in (2, 200, 2000, 10000)},
    **{f"{n:,} classes": Shape(n_classes=n) for n in (2, 30, 1000)},
    "10% of 1,000 columns": Shape(n_columns=1000, density=0.1),
    "0.1% of 10,000 columns": Shape(n_columns=10000, density=0.001),
    **{f"Labels as {kind}": Shape(labels=kind) for kind in ("text", "objects", "categories")},
}


@functools.lru_cache(1)
def table_of(shape):
    """Positive rows, scattered around a centre for each class."""
    random = np.random.default_rng(0)
    y = random.permutation(shape.n_rows) % shape.n_classes
    centres = random.random((shape.n_classes, shape.n_columns), np.float32)
    noise = random.standard_normal((shape.n_rows, shape.n_columns), np.float32)
    X = np.abs(centres[y] + noise * min(1, math.sqrt(shape.n_columns) / 12))
    if shape.density < 1:
        X = sparse.csr_array(X * (random.random(X.shape) < 2 * shape.density * centres[y]))
    return X, labels_as(shape.labels, y)


def labels_as(kind, codes):
    names = np.char.add("class ", np.arange(codes.max() + 1).astype(str).tolist())
    return {
        "integers": lambda: codes,
        "text": lambda: names[codes],
        "objects": lambda: names.astype(object)[codes],
        "pandas text": lambda: pd.Series(names[codes], dtype="string"),
        "categories": lambda: pd.Series(pd.Categorical.from_codes(codes, names)),
    }[kind]()


def fit_and_predict(model, X, y):
    return model.fit(X, y).predict(X[: min(X.shape[0] // 4, _MOST_QUERIES)])


def _ratio(name, shape):
    X, y = table_of(shape)
    models = contenders(name)
    if sparse.issparse(X) and not models[1].__sklearn_tags__().input_tags.sparse:
        return "-"
    models = [own.set_params(**_EPOCHS) if name == "MLPClassifier" else own for own in models]
    ours, *peers = (partial(fit_and_predict, model, X, y) for model in models)
    own = best_within(ours, _PATIENCE)
    patience = min(max(_CLEAR_LEAD * own, _LEAST_PATIENCE), _PATIENCE)
    theirs = min(best_within(peer, patience) for peer in peers)
    if theirs == math.inf:
        return "both slow" if own == math.inf else f">{min(patience / own, 99):.3g}×"
    return marked(f"{theirs / own:.1f}×", is_loss=theirs < own)


def table(names=tuple(MODELS), points=tuple(POINTS)):
    centre = Shape()
    yield (
        f"scikit-learn's time over ours, to fit and predict (1×). Each line changes a table of\n"
        f"{centre.n_rows:,} rows, {centre.n_columns} columns and {centre.n_classes} classes. "
        f'">" means that scikit-learn was ended there,\n"both slow" that neither finished in '
        f'{_PATIENCE} s, and "-" that it takes no sparse data.\n'
    )
    yield header("", *(f"`{name}`" for name in names))
    with warnings.catch_warnings(action="ignore"):
        for name in names:  # Load the kernels once, for every fork.
            fit_and_predict(contenders(name)[0], *table_of(centre))
        for title in points:
            line = row(title, *(_ratio(name, POINTS[title]) for name in names))
            print(line, flush=True)
            yield line
