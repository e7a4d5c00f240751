"""The exact SVC on a Dask cluster, beside the local fit."""

import numpy as np

import fastclf
from fastclf import SVC

from ..cases import COVTYPE, FASHION
from ..measures import best_times, header, marked, row

_MOST_RATIO, _N_CHUNKS = 1.5, 8


def _two_largest_classes(X, y, X_test, y_test):
    largest = np.bincount(y).argsort()[-2:]
    kept, tested = np.isin(y, largest), np.isin(y_test, largest)
    return X[kept], y[kept], X_test[tested], y_test[tested]


def _beside_the_local_fit(title, X, y, X_test, y_test, n_rounds=3):
    """Two workers of one thread against two threads, from persisted chunks and from an array."""
    from dask import array
    from dask.distributed import Client, wait

    local, spread, size = SVC(C=10, n_jobs=2), SVC(C=10), -(-len(y) // _N_CHUNKS)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    few = X[:7000], y[:7000] == y[0]
    local.fit(*few)  # which loads the kernels
    with Client(n_workers=2, **options) as client:
        chunks = client.scatter([X[at : at + size] for at in range(0, len(y), size)])
        shapes = [X[at : at + size].shape for at in range(0, len(y), size)]
        table = array.vstack(list(map(array.from_delayed, chunks, shapes, [X.dtype] * len(shapes))))
        table, labels = client.persist([table, array.from_array(y, size)])
        wait([table, labels])
        client.run(SVC(C=10, n_jobs=1).fit, *few)
        ours, theirs = best_times(
            lambda: fastclf.distributed.fit(spread, table, labels),
            lambda: local.fit(X, y),
            n_rounds=n_rounds,
        )
    ratio = marked(f"{ours / theirs:.2f}×", is_miss=ours / theirs > _MOST_RATIO)
    scores = ", ".join(f"{own.score(X_test, y_test):.2%}" for own in (local, spread))
    yield header("Data", "Rows", "Local", "Dask", f"Ratio (at most {_MOST_RATIO})", "Accuracies")
    yield row(title, f"{len(y):,}", f"{theirs:.2f} s", f"{ours:.2f} s", ratio, scores)


def dask_svc_pairs():
    return _beside_the_local_fit("Fashion-MNIST", *FASHION.load())


def dask_svc_rounds():
    title = "covtype's two largest classes"
    return _beside_the_local_fit(title, *_two_largest_classes(*COVTYPE.load()))


FIGURES = dask_svc_pairs, dask_svc_rounds
