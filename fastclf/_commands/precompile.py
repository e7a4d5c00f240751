"""Filling the cache of kernels, by taking each model's routes on small made-up data."""

import itertools
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from tqdm import tqdm

from .._base import inputs, labels
from .._base.source import LocalSource
from .._base.threads import thread_count
from .._base.weights import MANY_WEIGHTS, check_weights, weight_sums
from .._core import cache_files
from .._models import MODELS, Model

_METHODS = "predict", "predict_proba", "transform", "radius_neighbors"
# Rows, columns, and the share of the values that isn't 0. Shapes choose the solvers.
_SHAPES = (90, 5, 1), (1200, 70, 0.03), (1200, 50, 0.12)
_WIDE_SHAPE, _WIDE_FAMILIES = (40, 1100, 0.03), ("linear", "svm")
# So many rows get a draft in float32. That model is the quickest of those that share the solver.
_TALL_SHAPE, _TALL_MODEL = (6000, 5, 1), "OneClassSVM"


class _Job(NamedTuple):
    """What one process compiles. A family's models share kernels, so they stay together."""

    dtype: str
    is_sparse: bool
    family: str


_FAMILIES = dict.fromkeys(model.family for model in MODELS)
_JOBS = [_Job(*job) for job in itertools.product(("float64", "float32"), (False, True), _FAMILIES)]


def _compile(job: _Job) -> None:
    with warnings.catch_warnings(action="ignore"):
        for entry in (entry for entry in MODELS if entry.family == job.family):
            use = _recall_bits if entry.takes == "bits" else _fit_and_predict
            for parameters in entry.routes:
                use(entry, entry.cls(**parameters), job)


def _prepare_many_rows() -> None:
    for dtype in "u1", "u2", "u4", "u8":
        codes = labels.encode_labels(np.arange(n := MANY_WEIGHTS).astype(dtype) % 2, n)[1]
    weight_sums(codes, check_weights(None, n), 2, 1)
    LocalSource(codes).shuffled(np.arange(n), np.random.RandomState(0))


def _labels(n_rows: int) -> Any:
    """Return two small classes and a large one, since their sizes choose routes too."""
    return np.where(np.arange(n_rows) < min(40, 2 * n_rows // 3), np.arange(n_rows) % 2, 2)


def _fit_and_predict(entry: Model, model: Any, job: _Job) -> None:
    random = np.random.default_rng(0)
    is_wide = job.family in _WIDE_FAMILIES and hasattr(model, "predict")
    is_tall = entry.name == _TALL_MODEL
    for *shape, density in _SHAPES + (_WIDE_SHAPE,) * is_wide + (_TALL_SHAPE,) * is_tall:
        X = (random.random(shape) * (random.random(shape) < density)).astype(job.dtype)
        y = _labels(len(X))
        if entry.takes == "sequences":
            X = np.stack([X, X], axis=1)
        elif job.is_sparse:
            X = sparse.csr_array(X)
        model.fit(X, y)
        for method, queries in itertools.product(set(_METHODS) & set(dir(model)), (X, X[:1])):
            getattr(model, method)(queries)
    if entry.takes != "sequences" and not job.is_sparse:
        _read_in_place(model, np.uint8 if job.dtype == "float32" else np.int64)
    if entry.keeps_bytes:
        pixels = random.integers(256, size=(900, 70), dtype=np.uint8)
        model.fit(pixels, _labels(len(pixels))).predict(pixels)


def _read_in_place(model: Any, dtype: Any) -> None:
    """Take the route of a large table, with a small one."""
    X = np.random.default_rng(0).integers(9, size=(1200, 70), dtype=dtype)
    large, inputs.LARGE_VALUES = inputs.LARGE_VALUES, X.size - 1
    try:
        model.fit(X, _labels(len(X)))
        for method in set(_METHODS) & set(dir(model)):
            getattr(model, method)(X)
    finally:
        inputs.LARGE_VALUES = large


def _recall_bits(entry: Model, model: Any, job: _Job) -> None:
    bits = np.random.default_rng(0).random((9, 70)) < 0.5
    for patterns in bits, bits.astype(int), bits.astype(job.dtype):
        for probes in patterns, patterns.repeat(30, axis=0):
            model.fit(patterns).recall(probes)
    model.fit(bits.repeat(30, axis=0)).recall(bits)  # too many for weights of one byte


def run() -> None:
    """Compile every model's kernels for each precision, dense and sparse, on several processes."""
    for folder in cache_files.own_folders():
        if _is_writable(folder):
            break
    else:
        raise SystemExit(f"{folder} can't be written. Set NUMBA_CACHE_DIR to a folder that can.")
    _prepare_many_rows()
    with ProcessPoolExecutor(
        min(8, thread_count(None)), multiprocessing.get_context("spawn")
    ) as executor:
        for _ in tqdm(executor.map(_compile, _JOBS), "Compiling", len(_JOBS), unit="job"):
            pass
    print(f"The kernels for this CPU are in {folder}")


def _is_writable(folder: Any) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
