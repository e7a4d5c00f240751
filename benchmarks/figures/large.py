"""Data beyond memory."""

import contextlib
import multiprocessing
import os
import tempfile
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import fastclf

from ..cases import FASHION
from ..measures import header, row, seconds

FILE_BYTES, CAP_BYTES, N_COLUMNS, N_CLASSES = 4 * 2**30, 2**30, 784, 3
ROUNDS, ROUND_SECONDS = 3, 8  # more are taken while they have cost less
ONE_EPOCH = "max_iter=1, tol=None"
STREAMING = [
    f"Perceptron({ONE_EPOCH})",
    "LinearSVC(C=1e-6)",
    "LSSVC(kernel='linear')",
    "LSSVC(n_centers=200)",
    f"MLPClassifier(32, {ONE_EPOCH})",
    f"Autoencoder(16, pretrain_iter=0, {ONE_EPOCH})",
    "NearestCentroid()",
    "GaussianNB()",
    "MultinomialNB()",
    "BernoulliNB(binarize=7)",
    "LinearDiscriminantAnalysis()",
    "QuadraticDiscriminantAnalysis()",
    "BayesNetClassifier()",
]


def _model(source):
    return eval(f"fastclf.{source}", {"fastclf": fastclf})


@contextlib.contextmanager
def _pixel_file(n_bytes):
    """Yield a folder that has generated rows, and their labels."""
    with tempfile.TemporaryDirectory() as name:
        folder, random, n_rows = Path(name), np.random.default_rng(0), n_bytes // N_COLUMNS
        X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.uint8, (n_rows, N_COLUMNS))
        y = random.integers(N_CLASSES, size=n_rows, dtype=np.uint8)
        marks = (random.random((N_CLASSES, N_COLUMNS)) < 0.1).astype(np.uint8)
        for rows in np.array_split(np.arange(n_rows), 100):
            X[rows] = (
                random.integers(16, size=(len(rows), N_COLUMNS), dtype=np.uint8) + marks[y[rows]]
            )
        X.flush()
        del X
        np.save(folder / "y.npy", y)
        yield folder


def _in_memory(X):
    """The rows as float32, as bytes, and as a frame of float32 columns."""
    import pandas as pd

    columns = np.empty(X.shape[::-1], np.float32)
    for start in range(0, len(X), 256):
        columns[:, start : start + 256] = X[start : start + 256].T
    return np.array(X, np.float32), np.array(X), pd.DataFrame(columns.T, copy=False)


def _cap_the_growth():
    """Limit the heap and all private mappings, which a read-only file is not among."""
    import resource

    import psutil

    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + CAP_BYTES,) * 2)


def _fit_and_predict(model, X, y):
    """The seconds for each row, and the peak of the allocations."""
    tracemalloc.reset_peak()
    time = seconds(model.fit, X, y[: len(X)])
    time += seconds(getattr(model, "predict", None) or model.reconstruction_error, X)
    return time / len(X), tracemalloc.get_traced_memory()[1]


def _measure_models(folder):
    X, y = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy")
    tables, figures = (*_in_memory(X[: len(X) // 10]), X), []
    _cap_the_growth()
    tracemalloc.start()
    for source in STREAMING:
        model, rounds = _model(source), []
        for table in tables:  # which loads the kernels
            _fit_and_predict(model, table[:30000], y)
        while len(rounds) < ROUNDS and sum(own[-1][0] for own in rounds) * len(X) < ROUND_SECONDS:
            rounds.append([_fit_and_predict(model, table, y) for table in tables])
        figures.append(np.min(rounds, axis=0))
    return figures


def out_of_core():
    forms = "`uint8` array", "Peak", "float32 frame", "Peak", "`uint8` map", "Peak"
    yield header("Model", "float32 array", *forms)
    spawn = multiprocessing.get_context("spawn")
    with _pixel_file(FILE_BYTES) as folder, ProcessPoolExecutor(1, spawn) as process:
        figures = process.submit(_measure_models, folder).result()
    for source, ((plain, _), *others) in zip(STREAMING, figures, strict=True):
        cells = ((f"{time / plain:.2f}×", f"{peak / 2**20:.0f} MB") for time, peak in others)
        yield row(f"`{source.replace(ONE_EPOCH, '…')}`", f"{plain * 1e6:.2g} µs", *sum(cells, ()))


@contextlib.contextmanager
def _as_if_memory_were(n_bytes):
    """Make maps be read as they are under that limit."""
    with (
        mock.patch("fastclf._base.mapped.memory_limit", return_value=n_bytes),
        mock.patch("fastclf._base.shuffling.memory_limit", return_value=n_bytes),
    ):
        yield


def sorted_file():
    yield header("Model", "Shuffled, in memory", "Sorted map", "Sorted map, beyond memory")
    X, y, X_test, y_test = FASHION.load()
    X, X_test = (np.rint(255 * own).astype(np.uint8) for own in (X, X_test))
    order = y.argsort(kind="stable")
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), X[order])
        mapped = np.load(path, mmap_mode="r"), y[order]
        for source in "Perceptron(average=True)", "MLPClassifier(max_iter=5, tol=None)":
            model, scores = _model(source), np.zeros((3, 3))
            for seed, own in enumerate(scores):
                model.set_params(random_state=seed)
                own[0] = model.fit(X.astype(np.float32), y).score(X_test, y_test)
                own[1] = model.fit(*mapped).score(X_test, y_test)
                with _as_if_memory_were(X.nbytes):
                    own[2] = model.fit(*mapped).score(X_test, y_test)
            yield row(f"`{source}`", *(f"{score:.2%}" for score in scores.mean(axis=0)))


def _from_the_disk(job, folder):
    """The seconds of a job on the map, once the system's cache has dropped it."""
    with open(folder / "X.npy", "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return seconds(job, np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy"))


def cold_file():
    yield header("Fit", "Cached", "From the disk", "Without loading ahead")
    with _pixel_file(FILE_BYTES // 2) as folder:
        yield row(
            "Reading every page",
            "",
            f"{_from_the_disk(lambda X, _: X[::5, 0].max(), folder):.1f} s",
            "",
        )
        for source in STREAMING[0], "GaussianNB()", "LinearDiscriminantAnalysis()":
            fit, y = _model(source).fit, np.load(folder / "y.npy")
            fit(np.load(folder / "X.npy", mmap_mode="r")[:99999], y[:99999])
            with _as_if_memory_were(FILE_BYTES // 2):
                with mock.patch("fastclf._base.mapped.Prefetcher.load"):
                    plain = _from_the_disk(fit, folder)
                ahead = _from_the_disk(fit, folder)
                cached = seconds(fit, np.load(folder / "X.npy", mmap_mode="r"), y)
            times = (f"{time:.1f} s" for time in (cached, ahead, plain))
            yield row(f"`{source.replace(ONE_EPOCH, '…')}`", *times)


FIGURES = out_of_core, sorted_file, cold_file
