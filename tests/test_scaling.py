"""The replay, on records whose schedule is known, and the record of a real fit."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclf import GaussianNB
from fastclf._base import threads

pytest.importorskip("fcntl", reason="needs a clock for each thread")

from benchmarks.scaling.costs import Costs
from benchmarks.scaling.projection import projection_of
from benchmarks.scaling.record import CLOSE, END, ENTER, EVENT, LEAVE, LOOP, TASKS, Record, record

from .core.test_parallel import visit_all

FREE = Costs(dispatch=0, wake=0, spin=0, core_bandwidth=1e9, bandwidth=np.inf)


def kernel(chunks, *, before=0, n_workers=64, n_bytes=0):
    """Python for `before` seconds, and then a kernel with one loop."""
    ends = [(END, seconds, 0) for seconds in chunks]
    loop = [(LOOP, 0, min(n_workers, len(chunks))), *ends, (CLOSE, 0, 0)]
    return [(ENTER, before, n_bytes), *loop, (LEAVE, 0, 0)]


def tasks(*bodies):
    events = [event for body in bodies for event in [*body, (END, 0, 0)]]
    return [(TASKS, 0, len(bodies)), *events, (CLOSE, 0, 0)]


def projected(events, n_workers, costs=FREE):
    rows = [(kind, seconds * 10**9, size, 0) for kind, seconds, size in [*events, (LEAVE, 0, 0)]]
    return projection_of(Record(np.array(rows, EVENT), [("kernel", "line")]), n_workers, costs)


@pytest.mark.parametrize(
    ("events", "n_workers", "seconds"),
    [
        (kernel([1] * 16, before=4), 1, 20),
        (kernel([1] * 16, before=4), 8, 6),  # Amdahl's law
        (kernel([1] * 17), 16, 2),
        (kernel([3, 1, 1, 1, 2]), 2, 5),  # whoever is free takes the next
        (kernel([1] * 16, n_workers=2), 16, 8),
        (tasks(kernel([1] * 4), kernel([1] * 4)), 8, 1),  # loops within tasks
        (tasks(kernel([1]), kernel([1] * 9)), 2, 5),  # a worker that is out of tasks helps
        (tasks(*[kernel([2], before=1)] * 4), 4, 6),  # the GIL
    ],
)
def test_the_replay_gives_the_known_schedule(events, n_workers, seconds):
    result = projected(events, n_workers)
    assert result.seconds == pytest.approx(seconds)
    assert sum(part.seconds for part in result.parts) == pytest.approx(seconds)


def test_dispatch_waking_and_bandwidth_cost_time():
    assert projected(kernel([4, 4]), 2, FREE._replace(wake=1)).seconds == pytest.approx(5)
    assert projected(
        kernel([4, 4]), 2, FREE._replace(dispatch=2, spin=np.inf)
    ).seconds == pytest.approx(6)
    streaming = kernel([1] * 16, n_bytes=8 * 10**9)
    assert projected(streaming, 16, FREE._replace(bandwidth=2e9)).seconds == pytest.approx(4)


def test_the_serial_share_counts_python_within_tasks():
    result = projected(kernel([1] * 4, before=1) + tasks(*[kernel([1], before=1.5)] * 2), 4)
    assert result.serial_share == pytest.approx(4 / 10)


def test_a_record_has_each_chunk_and_task_and_decides_as_for_many_threads():
    def job():
        threads.run_tasks(lambda _: visit_all(threads.pool_for(None), 700), "ab", 2, stop)

    stop, n_cores = threading.Event(), threads.thread_count(None)
    job()
    events = record(job, 37).events
    assert np.bincount(events["kind"])[[TASKS, LOOP, END, CLOSE]].tolist() == [1, 2, 202, 3]
    assert events["size"][events["kind"] == LOOP].tolist() == [37, 37]
    assert threads.thread_count(None) == n_cores


def test_a_recorded_fit_gives_the_same_model():
    X, y = np.random.default_rng(0).random((40000, 50)), np.arange(40000) % 3
    expected, model = GaussianNB().fit(X, y), GaussianNB()
    assert LOOP in record(lambda: model.fit(X, y), 16).events["kind"]
    assert_array_equal(model.var_, expected.var_)
