"""Data beyond memory."""

import multiprocessing
import tempfile
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import fastclf  # noqa: F401

from ..measures import header, row, seconds

FILE_BYTES, CAP_BYTES, N_COLUMNS, N_CLASSES = 4 * 2**30, 2**30, 784, 3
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


def _write_pixels(folder):
    random, n_rows = np.random.default_rng(0), FILE_BYTES // N_COLUMNS
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.uint8, (n_rows, N_COLUMNS))
    y = random.integers(N_CLASSES, size=n_rows, dtype=np.uint8)
    marks = (random.random((N_CLASSES, N_COLUMNS)) < 0.1).astype(np.uint8)
    for rows in np.array_split(np.arange(n_rows), 100):
        X[rows] = random.integers(16, size=(len(rows), N_COLUMNS), dtype=np.uint8) + marks[y[rows]]
    X.flush()
    np.save(folder / "y.npy", y)


def _fit_and_predict_under_the_cap(source, folder):
    import resource

    # This counts the heap and all private mappings, but not a read-only file.
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    X, y = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy")
    model, figures = eval(f"fastclf.{source}"), []
    use = getattr(model, "predict", None) or model.reconstruction_error
    tracemalloc.start()
    for n_rows in 20000, len(X) // 10, len(X):
        tracemalloc.reset_peak()
        time = seconds(model.fit, X[:n_rows], y[:n_rows]) + seconds(use, X[:n_rows])
        figures.append((n_rows, time, tracemalloc.get_traced_memory()[1]))
    return figures[1:]


def out_of_core():
    yield header("Model", "Time", "Over a tenth's", "Peak", "More for each row")
    with tempfile.TemporaryDirectory() as folder:
        _write_pixels(Path(folder))
        for source in STREAMING:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                job = process.submit(_fit_and_predict_under_the_cap, source, Path(folder))
                (few, short, small), (many, long, large) = job.result()
            growth = f"{large / 2**20:.0f} MB", f"{(large - small) / (many - few):.0f} bytes"
            yield row(
                f"`{source.replace(ONE_EPOCH, '…')}`",
                f"{long:.0f} s",
                f"{long / short:.1f}×",
                *growth,
            )


FIGURES = (out_of_core,)
