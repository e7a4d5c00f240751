"""Shapes with a target of their own: many classes, text labels, and very wide sparse rows."""

import pickle
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import clone, svm

import fastclf

from .. import generated
from ..measures import best_times, header, marked, peak_megabytes, row, seconds
from .sweep import Shape, labels_as, table_of

_MANY_CLASSES_LEAD, _MOST_FOR_TEXT = 5, 1.3
_LABELLED = Shape(n_rows=10**6, n_columns=50, n_classes=5)
_WIDE_ROWS, _WIDE_COLUMNS, _STORED_IN_A_ROW = 500, 2**22, 50


def _many_classes():
    yield f"scikit-learn's time over ours to fit `SVC` ({_MANY_CLASSES_LEAD}×).\n"
    yield header("Data", "Ours", "Ratio", "With `probability=True`", "Ratio")
    tables = {
        "150 classes of 5 rows": table_of(Shape(n_rows=750, n_classes=150)),
        "5,000 embeddings in 500 classes": generated.embeddings(5000),
    }
    for title, (X, y) in tables.items():
        cells = []
        for options in {}, {"probability": True, "random_state": 0}:
            ours, peer = (partial(own(**options).fit, X, y) for own in (fastclf.SVC, svm.SVC))
            own, once = best_times(ours)[0], seconds(peer)
            ratio = (once if once > 1 else best_times(peer)[0]) / own
            cells += f"{own:.3g} s", marked(f"{ratio:.1f}×", is_miss=ratio < _MANY_CLASSES_LEAD)
        yield row(title, *cells)


def _labels():
    yield (
        f"\nLDA on {_LABELLED.n_rows:,} rows of {_LABELLED.n_columns} columns "
        f"({_MOST_FOR_TEXT}× at most).\n"
    )
    yield header("Labels", "`fit` over that with integers", "`score` over `predict`")
    (X, codes), model = table_of(_LABELLED), fastclf.LinearDiscriminantAnalysis
    for kind in "integers", "text", "objects", "pandas text", "categories":
        y = labels_as(kind, codes)
        fitted = model().fit(X, y)
        plain, fit, predict, score = best_times(
            *(partial(model().fit, X, own) for own in (codes, y)),
            partial(fitted.predict, X),
            partial(fitted.score, X, y),
            least_seconds=0.2,
        )
        ratios = fit / plain, score / predict
        yield row(kind, *(marked(f"{own:.2f}×", is_miss=own > _MOST_FOR_TEXT) for own in ratios))


def _wide_rows():
    yield f"\nFitting {_WIDE_ROWS} sparse rows of {_WIDE_COLUMNS:,} columns in 3 classes.\n"
    yield header("Model", "Peak", "Of that, the model")
    columns = np.random.default_rng(0).integers(_WIDE_COLUMNS, size=_WIDE_ROWS * _STORED_IN_A_ROW)
    rows = np.arange(len(columns)) // _STORED_IN_A_ROW
    X = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (_WIDE_ROWS, _WIDE_COLUMNS))
    for name in "NearestCentroid", "GaussianNB", "MultinomialNB", "BernoulliNB":
        model, y = getattr(fastclf, name)(), np.arange(_WIDE_ROWS) % 3
        peak = peak_megabytes(clone(model.fit(X, y)).fit, X, y)
        yield row(f"`{name}`", f"{peak:,.0f} MB", f"{len(pickle.dumps(model)) / 2**20:,.0f} MB")


def table():
    with warnings.catch_warnings(action="ignore"):
        yield from (*_many_classes(), *_labels(), *_wide_rows())
