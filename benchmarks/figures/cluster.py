"""Fits on a Dask cluster."""

import numpy as np
from scipy import sparse

import fastclf
from fastclf import LSSVC, LinearSVC, MLPClassifier, Perceptron

from ..cases import COVTYPE, NEWS
from ..measures import header, row, seconds


def _noisy_planes(seed, n_rows, n_columns):
    planes, random = (
        np.random.default_rng(0).normal(size=(n_columns, 10)),
        np.random.default_rng(seed),
    )
    X = random.standard_normal((n_rows, n_columns), np.float32)
    return X, (X @ planes + 9 * random.normal(size=(n_rows, 10))).argmax(axis=1)


def _persisted(client, n_rows=160000, n_columns=400, n_chunks=8):
    import dask
    from dask import array

    pairs = [dask.delayed(_noisy_planes, nout=2)(1 + n, n_rows, n_columns) for n in range(n_chunks)]
    X = array.vstack([array.from_delayed(own, (n_rows, n_columns), np.float32) for own, _ in pairs])
    y = array.hstack([array.from_delayed(own, (n_rows,), int) for _, own in pairs])
    return client.persist([X, y])


def _fit_on(client, X, y, model):
    """The seconds, those that the workers spent computing, and the bytes sent."""
    from dask import distributed

    with client.as_current(), distributed.get_task_stream(client) as stream:
        before = _loopback_bytes()
        time = seconds(fastclf.distributed.fit, model, X, y)
        sent = _loopback_bytes() - before
    spans = (span for task in stream.data for span in task["startstops"])
    return time, sum(s["stop"] - s["start"] for s in spans if s["action"] == "compute"), sent


def dask_scaling():
    from dask.distributed import Client

    yield header("Workers", "Time", "Speed-up", "Computing", "Passes", "Sent in each", "Data")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with Client(n_workers=1, **options) as one, Client(n_workers=2, **options) as two:
        clusters, model = [(client, *_persisted(client)) for client in (one, two)], LinearSVC()
        for client, X, y in clusters:
            _fit_on(client, X, y, LinearSVC(tol=1e9))  # which loads the kernels
        rounds = [[_fit_on(client, X, y, model) for client, X, y in clusters] for _ in range(3)]
    bests, n_passes = list(map(min, *rounds)), 2 * model.n_iter_ + 3
    for n_workers, (time, busy, sent) in enumerate(bests, 1):
        times = f"{time:.1f} s", f"{bests[0][0] / time:.2f}×", f"{busy:.1f} s"
        sizes = f"{sent / n_passes / 2**20:.0f} MB", f"{clusters[0][1].nbytes / 2**20:,.0f} MB"
        yield row(n_workers, *times, n_passes, *sizes)


def _loopback_bytes():
    import psutil

    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def dask_mixing():
    from dask import array

    counts = 2, 4, 16
    yield header("Model", "Local", *(f"{count} shards" for count in counts))
    X, y, *test = COVTYPE.load()
    options = {"max_iter": 20, "tol": None}
    chunks = array.from_array(X, (-(-len(y) // 16), -1)), y
    for title, model in {
        "Perceptron(average=True)": Perceptron(average=True, **options),
        "MLPClassifier()": MLPClassifier(**options),
    }.items():
        scores = np.zeros((3, 1 + len(counts)))
        for seed, own in enumerate(scores):
            own[0] = model.set_params(random_state=seed).fit(X, y).score(*test)
            own[1:] = [
                fastclf.distributed.fit(model, *chunks, n_shards=n).score(*test) for n in counts
            ]
        yield row(f"`{title}`", *(f"{score:.2%}" for score in scores.mean(axis=0)))


def _fit_counting(model, X, y, n_chunks):
    """Fit on Dask's own threads, and return how often each chunk was read."""
    from dask import array

    reads, rows = [], array.from_array(X, (-(-len(y) // n_chunks), -1), asarray=False)
    rows = rows.map_blocks(lambda chunk: reads.append(1) or chunk, meta=X[:0])
    fastclf.distributed.fit(model, rows, y)
    return len(reads) / n_chunks


def dask_wide():
    yield header("Model", "20 newsgroups", "Chunks", "Passes", "Weights differ by", "Duality gap")
    X, y, *_ = NEWS.load()
    X, order = sparse.csr_matrix(X), y.argsort(kind="stable")
    places = np.random.default_rng(0).integers(2**20, size=X.shape[1])[X.indices]
    hashed = sparse.csr_matrix((X.data, places, X.indptr), (len(y), 2**20), copy=True)
    for title, table, labels, n_chunks in [
        ("TF-IDF", X, y, 4),
        ("Sorted by label", X[order], y[order], 16),
        ("Hashed to 2²⁰ columns", hashed, y, 4),
    ]:
        for model in LinearSVC(), LSSVC(kernel="linear"):
            local = model.fit(table, labels).coef_
            n_passes = _fit_counting(model, table, labels, n_chunks)
            error = np.linalg.norm(model.coef_ - local) / np.linalg.norm(local)
            has_gap = hasattr(model, "duality_gap_")
            gap = f"{(model.duality_gap_ / model.objective_).max():.1e}" if has_gap else ""
            yield row(f"`{model}`", title, n_chunks, f"{n_passes:g}", f"{error:.1e}", gap)


FIGURES = dask_scaling, dask_mixing, dask_wide
