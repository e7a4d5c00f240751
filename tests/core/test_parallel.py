"""The pool of threads. Chunks that wait for each other prove who runs them, with no clock."""

import ctypes
import os
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from fastclf._base.threads import pool_for, run_tasks, thread_count
from fastclf._core.parallel import chunked
from fastclf._core.pool import scheduler, workers
from fastclf._core.pool.primitives import fetch_add, load, yield_core
from fastclf._core.pool.workers import thread_pool

needs_two_cores = pytest.mark.skipif(thread_count(None) < 2, reason="needs two cores")
posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
PATIENCE = 60  # seconds, after which a thread that never comes fails its test


@chunked
def sign(chunk, visits, numbers, workers, failing):
    if chunk.number == failing:
        raise ValueError("this chunk fails")
    for item in range(chunk.start, chunk.stop):
        visits[item] += 1
        numbers[item], workers[item] = chunk.number, chunk.worker


@chunked
def meet(chunk, counter, n_expected, workers):
    """Note the worker, if `n_expected` chunks come to be in here at once."""
    fetch_add(counter, 1)
    for _ in range(10**8):
        if load(counter) >= n_expected:
            workers[chunk.number] = chunk.worker
            return
        yield_core()


@chunked
def nest(chunk, pool, counter, workers):
    meet(pool, workers.shape[1], 1, counter, workers.size, workers[chunk.number])


def workers_that_meet(size):
    counter, found = np.zeros(1, np.int64), np.full(size, -1)
    meet(pool_for(size), size, 1, counter.ctypes.data, size, found)
    return sorted(found.tolist())


def visit_all(pool, n_items=1000):
    visits, numbers, found = np.zeros((3, n_items), int)
    sign(pool, n_items, 7, visits, numbers, found, -1)
    assert (visits == 1).all()
    assert (numbers == np.arange(n_items) // 7).all()
    return set(found)


@pytest.mark.parametrize("n_threads", [1, 3, 8])
@pytest.mark.parametrize("n_items", [0, 1, 7, 8, 1000])
def test_each_item_is_in_one_fixed_chunk(n_threads, n_items):
    allowed = set(range(min(n_threads, -(-n_items // 7))))
    for _ in range(50):
        assert visit_all(pool_for(n_threads), n_items) <= allowed


@pytest.mark.parametrize("n_threads", [1, 3, 8])
def test_an_error_in_a_chunk_reaches_the_caller(n_threads):
    with pytest.raises(ValueError, match="this chunk fails"):
        sign(pool_for(n_threads), 100, 7, *np.zeros((3, 100), int), 1)


@pytest.mark.parametrize("size", [2, 3, 8])
def test_every_thread_comes_with_a_number_of_its_own(size):
    for _ in range(20):
        assert workers_that_meet(size) == list(range(size))


def test_a_job_needs_no_worker():
    without_threads = pool_for(8)._replace(address=workers._Workers().address)
    assert visit_all(without_threads) == {0}


def test_nested_jobs_share_the_workers():
    counter, found = np.zeros(1, np.int64), np.full((2, 4), -1)
    nest(pool_for(8), 2, 1, pool_for(4), counter.ctypes.data, found)
    assert np.sort(found).tolist() == [[0, 1, 2, 3]] * 2


def test_two_callers_each_get_workers():
    counter, found = np.zeros(1, np.int64), np.full((2, 3), -1)
    pool = thread_pool(3, n_cores=8)
    with ThreadPoolExecutor(2) as callers:
        list(callers.map(lambda own: meet(pool, 3, 1, counter.ctypes.data, 6, own), found))
    assert np.sort(found).tolist() == [[0, 1, 2]] * 2


def test_many_callers_at_once():
    with ThreadPoolExecutor(6) as callers:
        found = callers.map(lambda n: visit_all(pool_for(2 + n % 7)), range(3000))
        assert all(max(own) < 2 + n % 7 for n, own in enumerate(found))


def test_with_too_many_open_jobs_the_caller_works_alone():
    pool = pool_for(2)._replace(address=workers._Workers().address)
    jobs = [scheduler.open_job(pool.address, 0, 0, 0) for _ in range(scheduler._MOST_JOBS + 1)]
    assert jobs.index(0) == len(jobs) - 1
    assert visit_all(pool) == {0}


def test_idle_workers_sleep_and_wake_again():
    assert workers_that_meet(8) == list(range(8))
    n_spinning = ctypes.c_int64.from_address(pool_for(8).address + scheduler._N_SPINNING)
    assert any(threading.Event().wait(0.01) or not n_spinning.value for _ in range(100 * PATIENCE))
    assert workers_that_meet(8) == list(range(8))


def test_tasks_run_at_once_on_the_caller_and_the_workers_and_may_open_jobs():
    barrier, threads = threading.Barrier(3, timeout=PATIENCE), {}

    def task(item):
        barrier.wait()
        visit_all(pool_for(4))
        threads[item] = threading.get_ident(), np.geterr()["over"]

    with np.errstate(over="ignore"):
        run_tasks(task, range(9), 3, threading.Event())
    assert sorted(threads) == list(range(9))
    assert len(set(threads.values())) == 3
    assert (threading.get_ident(), "ignore") in threads.values()
    assert {state for _, state in threads.values()} == {"ignore"}


@pytest.mark.parametrize("fails_in_the_caller", [True, False])
def test_a_task_that_fails_stops_the_others_and_its_error_is_raised(fails_in_the_caller):
    barrier, stop = threading.Barrier(2, timeout=PATIENCE), threading.Event()
    caller, begun = threading.get_ident(), []

    def task(item):
        begun.append(item)
        barrier.wait()
        if (threading.get_ident() == caller) == fails_in_the_caller:
            raise ValueError("this task fails")
        assert stop.wait(PATIENCE)
        raise CancelledError

    with pytest.raises(ValueError, match="this task fails"):
        run_tasks(task, range(9), 2, stop)
    assert sorted(begun) == [0, 1]


@posix_only
@pytest.mark.parametrize("parent_has_workers", [False, True])
def test_a_child_has_workers_even_if_its_parent_ran_prange(run_python, parent_has_workers):
    code = f"""
        import os, numba, fastclf

        @numba.njit(parallel=True)
        def users_own(n):
            total = 0
            for i in numba.prange(n):
                total += i
            return total

        def meeting():
            from tests.core.test_parallel import workers_that_meet
            return workers_that_meet(3) == [0, 1, 2]

        numba.set_num_threads(2)
        assert users_own(5) == 10
        assert not {parent_has_workers} or meeting()
        if (child := os.fork()) == 0:
            os._exit(0 if meeting() else 1)
        print(os.waitpid(child, 0)[1], numba.get_num_threads(), users_own(5))
    """
    assert run_python(code) == "0 2 10"


@needs_two_cores
def test_thread_count_respects_the_limits_of_workers(monkeypatch, run_python):
    cores = thread_count(None)
    assert cores <= os.cpu_count()
    assert [thread_count(n) for n in (1, 2, -1, -2, -999)] == [1, 2, cores, cores - 1, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(2)) == (1, 2)
    monkeypatch.delenv("OMP_NUM_THREADS")
    code = "from fastclf._base.threads import thread_count as n; print(n(None), n(8))"
    assert run_python(code, NUMBA_NUM_THREADS="1") == "1 1"


@posix_only
def test_a_spare_worker_joins_a_task_while_the_caller_waits_and_no_longer(run_python):
    code = """
import threading
from fastclf._base import threads
from tests.core.test_parallel import PATIENCE, visit_all, workers_that_meet

threads.core_limit = lambda: 2
caller, barrier = threading.get_ident(), threading.Barrier(2, timeout=PATIENCE)

def task(_):
    barrier.wait()
    if threading.get_ident() != caller:
        print(workers_that_meet(2))

threads.run_tasks(task, range(2), 2, threading.Event())
too_many = threads.pool_for(2)._replace(size=3)
print(max(len(visit_all(too_many, 10**5)) for _ in range(200)) <= 2)
"""
    assert run_python(code) == "[0, 1]\nTrue"


@pytest.mark.parametrize(("n_jobs", "size"), [(None, 8), (8, 8), (7, 2), (3, 1)])
def test_tasks_and_their_loops_together_keep_to_n_jobs(n_jobs, size, monkeypatch):
    monkeypatch.setattr("fastclf._base.threads.thread_count", lambda own: own or 8)
    sizes = []
    run_tasks(lambda _: sizes.append(pool_for(n_jobs).size), range(6), 3, threading.Event())
    assert sizes == [size] * 6
    assert pool_for(n_jobs).size == (n_jobs or 8)
