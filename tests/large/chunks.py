"""The rows and the models that the tests of Dask share."""

import gc
import time

import dask.array as da
import numpy as np

import fastclf
from fastclf import (
    LSSVC,
    LinearSVC,
)

from ..contracts.models import MODELS, SUMMED
from ..samples import clusters

X, Y = clusters(400, spread=0.8)
X, Y = X[Y.argsort()], np.array(["007", "b", "€"])[np.sort(Y)]  # so that chunks hold one class
CHUNKS = (0, 1, 90, 0, 209, 100), (3, 4)
EXACT = SUMMED | {
    name: MODELS[name]
    for name in ("network", "linear-svc", "linear-svc-free", "lssvc-linear", "lssvc-nystroem")
}
EXACT |= {
    "logistic": fastclf.LogisticRegression(tol=1e-13, class_weight="balanced"),
    "logistic-l1": fastclf.LogisticRegression(C=0.1, l1_ratio=1, tol=1e-13),
    "ridge": fastclf.RidgeClassifier([1, 2, 3], fit_intercept=False, class_weight="balanced"),
    "ridge-positive": fastclf.RidgeClassifier(positive=True, tol=1e-9),
    "ridge-cv": fastclf.RidgeClassifierCV(np.logspace(0, 3, 30)),
    "balanced": LinearSVC(tol=1e-14, class_weight="balanced"),
    "no-class": LSSVC(n_centers=30, class_weight={"b": 0}, random_state=1),
    "qda-auto": fastclf.QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto"),
}


def lazy(table=X, labels=Y):
    return da.from_array(table, CHUNKS), da.from_array(labels, 150)


def never_read(chunk):
    raise AssertionError("a chunk was computed")


def held_keys(client, expected=()):
    """Return the keys that the scheduler knows, once it has heard of all that were released."""
    gc.collect()
    for _ in range(1200):
        keys = client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))
        if keys == set(expected):
            break
        time.sleep(0.05)
    return keys
