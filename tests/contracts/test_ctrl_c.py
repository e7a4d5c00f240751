"""Contract 8: Ctrl-C answers within a second, and the earlier model stays.

The second is one of CPU time, which other work on the machine doesn't lengthen.
"""

import _thread
import contextlib
import functools
import signal
import threading
import time
import warnings

import numpy as np
import pytest
from numba.core import event
from numpy.testing import assert_array_equal
from scipy import sparse

import fastclf as f

from ..samples import clusters
from . import models
from .models import ENDLESS, scores

N_THREADS = 2
BUSY_SECONDS = 1.0


class Stopwatch(event.Listener):
    """Adds up a job's time between Python's chances to answer a signal, without compiling."""

    def __init__(self):
        self.n_compiling, self.total, self.longest, self._last = 0, 0.0, 0.0, self._clocks()

    def _clocks(self):
        # The caller works in a parallel kernel, but only waits for tasks on other threads.
        return np.array([time.thread_time(), time.process_time() / N_THREADS])

    def lap(self):
        if self._last is not None:
            wait = (self._clocks() - self._last).max()
            self.total, self.longest = self.total + wait, max(self.longest, wait)
        self._last = None if self.n_compiling else self._clocks()

    def on_start(self, _):
        self.n_compiling, self._last = self.n_compiling + 1, None

    def on_end(self, _):
        self.n_compiling -= 1


def longest_wait(job, busy_seconds=BUSY_SECONDS):
    """Send SIGINT all through `job`. Let it interrupt only once the job is well under way."""
    stopwatch, is_over = Stopwatch(), threading.Event()

    def on_signal(*_):
        stopwatch.lap()
        if stopwatch.total > busy_seconds and not (stopwatch.n_compiling or is_over.is_set()):
            is_over.set()
            raise KeyboardInterrupt

    def send_signals():
        while not is_over.wait(0.02):
            _thread.interrupt_main()

    with contextlib.ExitStack() as stack:
        stack.enter_context(event.install_listener("numba:compiler_lock", stopwatch))
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, on_signal))
        (sender := threading.Thread(target=send_signals)).start()
        stack.callback(sender.join)
        stack.callback(is_over.set)
        with pytest.raises(KeyboardInterrupt):
            job()
        stopwatch.lap()
    return stopwatch.longest


@pytest.mark.parametrize("name", ENDLESS)
@pytest.mark.parametrize("n_classes", [2, 6])
def test_ctrl_c_ends_a_fit_and_keeps_the_earlier_model(name, n_classes, monkeypatch):
    # Without room for the interior-point method, which would soon end it, LinearSVC's dual goes on.
    monkeypatch.setattr("fastclf.linear._interior_point.memory_limit", lambda: 0)
    X, y = clusters(60000, 10, n_classes, spread=0)
    model = getattr(models, name)(n_jobs=N_THREADS)
    with warnings.catch_warnings(action="ignore"):
        before = scores(model.fit(X[:50], y[:50]), X[:50])
    assert longest_wait(lambda: model.set_params(**ENDLESS[name]).fit(X, y)) < 1
    assert_array_equal(scores(model, X[:50]), before)


def recall_for_ever(n):
    network = f.HopfieldNetwork(temperature=1, max_sweeps=n**2, n_jobs=N_THREADS)
    network.fit(np.eye(50)).recall(np.eye(50))


def grow_a_chain(n):
    f.DecisionTreeClassifier(n_jobs=N_THREADS).fit(np.arange(n)[:, None], np.arange(n) % 2)


def search_all_pairs(n):
    X = np.random.default_rng(0).random((n, 40))
    f.KNeighborsClassifier(n_jobs=N_THREADS).fit(X, np.arange(n) % 2).predict(None)


@pytest.mark.parametrize("job", [recall_for_ever, grow_a_chain, search_all_pairs])
def test_ctrl_c_ends_other_long_jobs(job):
    assert longest_wait(lambda: job(200_000)) < 1


def random_table(n_rows, n_columns, per_row=None):
    """Uniform values: dense, or with so many in each sparse row."""
    random = np.random.default_rng(0)
    if per_row is None:
        return random.random((n_rows, n_columns), np.float32)
    rows = np.arange(n_rows).repeat(per_row)
    at = rows, random.integers(n_columns, size=len(rows))
    return sparse.csr_array((random.random(len(rows)), at), (n_rows, n_columns))


def search(X, **parameters):
    model = f.KNeighborsClassifier(n_jobs=N_THREADS, **parameters)
    return functools.partial(model.fit(X, np.arange(X.shape[0]) % 2).predict, None)


def fit(model, X, y=None):
    y = np.arange(X.shape[0]) % 2 if y is None else y
    return functools.partial(model.set_params(n_jobs=N_THREADS).fit, X, y)


def recall(model, n_patterns, n_units):
    bits = random_table(n_patterns + 20000, n_units) < 0.5
    return functools.partial(fit(model, bits[:n_patterns])().recall, bits[n_patterns:])


def predict_down_a_chain():
    tree = f.DecisionTreeClassifier(n_jobs=N_THREADS)
    tree.fit(np.arange(3000)[:, None], np.arange(3000) % 2)
    return functools.partial(tree.predict, np.resize([0.0, 3000], (10**6, 1)))


def predict_one_long_sequence():
    model = f.RecurrentClassifier(600, max_iter=1, tol=None).fit(np.ones((2, 2, 1)), [0, 1])
    return functools.partial(model.predict, np.ones((1, 10**6, 1)))


# Each costs far more than the size of its input suggests.
COSTLY = {
    "knn-powers-in-a-tree": lambda: search(random_table(30000, 100), p=3.5),
    "knn-powers-by-brute-force": lambda: search(random_table(30000, 200), p=1.5),
    "knn-sparse-powers": lambda: search(random_table(20000, 5000, 50), p=3.5),
    "knn-sparse-chebyshev": lambda: search(random_table(20000, 5000, 50), p=np.inf),
    "knn-ties": lambda: search(np.ones((60000, 200), np.float32)),
    "knn-large-k": lambda: search(random_table(100_000, 3), n_neighbors=30000),
    "tree-of-rare-columns": lambda: fit(
        f.DecisionTreeClassifier(max_features=10**5), random_table(20000, 10**6, 1)
    ),
    "tree-chain": predict_down_a_chain,
    "storkey": lambda: fit(f.HopfieldNetwork("storkey"), random_table(3000, 3000) < 0.5),
    "hopfield-soft": lambda: recall(f.HopfieldNetwork("dense", beta=0.05), 20000, 256),
    "hopfield-synchronous": lambda: recall(
        f.HopfieldNetwork("storkey", update="synchronous"), 500, 1000
    ),
    "mlp-one-batch": lambda: fit(
        f.MLPClassifier((1500,) * 3, batch_size=6000), random_table(6000, 2).astype(float)
    ),
    "recurrent-hops": lambda: fit(
        f.RecurrentClassifier(hops=2000), np.ones((12, 4000, 1)), np.eye(12, 4000)
    ),
    "recurrent-one-sequence": predict_one_long_sequence,
}


@pytest.mark.parametrize("name", COSTLY)
def test_ctrl_c_ends_jobs_whose_cost_depends_on_the_data(name):
    assert longest_wait(COSTLY[name](), busy_seconds=0.5) < 1


def test_a_call_that_keeps_ctrl_c_waiting_is_noticed():
    def deaf():
        # Python answers no signal while `any` drives an iterator that is written in C.
        any(map((time.thread_time() + 1.1).__lt__, iter(time.thread_time, None)))
        while True:
            time.sleep(0.01)

    assert longest_wait(deaf) > 1
