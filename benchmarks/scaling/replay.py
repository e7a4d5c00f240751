"""Scheduling a record on many workers, by the rules of the real pool.

Whichever worker is free takes the next chunk or task of any open job. A loop's caller waits for
its chunks, while one that waits for tasks helps elsewhere. Only one worker runs Python at a time,
and kernels queue for the memory's bandwidth.
"""

from typing import NamedTuple

import numba
import numpy as np

from .record import CLOSE, END, ENTER, LEAVE, LOOP, TASKS

_WORKER = np.dtype(
    [
        ("time", "f8"),  # of its next step, or since when it is idle
        ("state", "i8"),
        ("event", "i8"),  # which it is working toward
        ("job", "i8"),
        ("has_memory_at", "f8"),  # when its kernel can have read its arrays
    ]
)
_IDLE, _LOOKING, _STARTING, _RUNNING, _WAITING = range(5)
_JOB = np.dtype(
    [
        ("next", "i8"),  # the first event of the next chunk or task, or else its CLOSE
        ("vacancies", "i8"),
        ("n_working", "i8"),
        ("caller", "i8"),  # -1 for tasks: the last to finish goes on
        ("outer", "i8"),
    ]
)
_MOST_JOBS = 4096


class Steps(NamedTuple):
    """For each event of a record, the stretch of work that leads up to it."""

    seconds: np.ndarray
    is_python: np.ndarray
    is_serial: np.ndarray  # outside all jobs, or in Python
    opener: np.ndarray  # the event that opened the innermost loop or kernel, or -1
    end: np.ndarray  # if it begins a chunk, a task or a kernel, the event that ends that


@numba.njit(cache=True)
def steps_of(events):
    n = len(events)
    is_python, is_serial = np.zeros(n, np.bool_), np.zeros(n, np.bool_)
    opener, end = np.full(n, -1), np.full(n, -1)
    openers, firsts = [-1], [0]
    for at in range(n):
        kind = events[at].kind
        opener[at], is_python[at] = openers[-1], openers[-1] < 0
        is_serial[at] = is_python[at] or len(firsts) == 1
        if kind in (LOOP, TASKS):
            firsts.append(at + 1)
        if kind in (LOOP, ENTER):
            openers.append(at)
        elif kind == END:
            end[firsts[-1]], firsts[-1] = at, at + 1
        elif kind == CLOSE:
            firsts.pop()
        if kind in (CLOSE, LEAVE) and not is_python[at]:
            openers.pop()
    return Steps(events["nanoseconds"] * 1e-9, is_python, is_serial, opener, end)


@numba.njit(cache=True)
def replay(events, steps, traffic, n_workers, costs):
    """Return each step's part of the time. Steps that run at once share that moment equally.

    `traffic` has the bytes that the kernel entered at each event takes from memory.
    """
    workers, jobs = np.zeros(n_workers, _WORKER), np.zeros(_MOST_JOBS, _JOB)
    workers["time"][1:], workers["job"][:] = -np.inf, -1
    workers[0].state = _STARTING
    shares = np.zeros(len(events))
    now = gil_free_at = memory_free_at = 0.0
    n_jobs = 0
    while True:
        number = _earliest(workers)
        worker = workers[number]
        _share_out(worker.time - now, workers, worker.event, shares)
        now, at = worker.time, worker.event
        if worker.state == _LOOKING:
            _join_a_job(worker, jobs[:n_jobs], events, steps)
            continue
        if worker.state == _STARTING:
            worker.state, worker.time = _RUNNING, now + steps.seconds[at]
            if steps.is_python[at]:
                worker.time += (gil_free_at - now + costs.wake) * (gil_free_at > now)
                gil_free_at = worker.time
            continue
        if at == len(events) - 1:
            return shares

        kind, worker.state, worker.event = events[at].kind, _STARTING, at + 1
        if kind == ENTER and traffic[at]:
            memory_free_at = max(memory_free_at, now) + traffic[at] / costs.bandwidth
            worker.has_memory_at = memory_free_at
        elif kind == LEAVE:
            worker.time = max(now, worker.has_memory_at)
        elif kind in (LOOP, TASKS) and events[at + 1].kind != CLOSE:
            place = np.argmin(jobs["n_working"][: n_jobs + 1])
            job, n_jobs = jobs[place], max(n_jobs, place + 1)
            job.next, job.vacancies, job.n_working = steps.end[at + 1] + 1, events[at].size - 1, 1
            job.caller, job.outer, worker.job = number if kind == LOOP else -1, worker.job, place
            _call_idle_workers(workers, job.vacancies, now, costs)
        elif kind == END:
            _go_on(number, workers, jobs[worker.job], events, steps, costs)


@numba.njit(cache=True)
def _earliest(workers):
    best, earliest = 0, np.inf
    for number in range(len(workers)):
        if workers[number].state not in (_IDLE, _WAITING) and workers[number].time < earliest:
            best, earliest = number, workers[number].time
    return best


@numba.njit(cache=True)
def _share_out(seconds, workers, otherwise, shares):
    if seconds:
        n_running = 0
        for worker in workers:
            n_running += worker.state == _RUNNING
        for worker in workers:
            if worker.state == _RUNNING:
                shares[worker.event] += seconds / n_running
        shares[otherwise] += seconds * (not n_running)


@numba.njit(cache=True)
def _call_idle_workers(workers, n_wanted, now, costs):
    """Spinning workers join one after another. Sleepers wake each other, two by two."""
    n_spinning = n_woken = 0
    for takes_sleepers in (False, True):
        for worker in workers:
            is_asleep = now - worker.time > costs.spin
            if worker.state == _IDLE and is_asleep == takes_sleepers:
                if n_spinning + n_woken == n_wanted:
                    return
                n_spinning, n_woken = n_spinning + (not is_asleep), n_woken + is_asleep
                delay = costs.wake * np.floor(np.log2(n_woken + 1))
                worker.state, worker.time = _LOOKING, now + delay + n_spinning * costs.dispatch / 2


@numba.njit(cache=True)
def _join_a_job(worker, jobs, events, steps):
    worker.state = _IDLE
    for place, job in enumerate(jobs):
        if job.n_working and job.vacancies and events[job.next].kind != CLOSE:
            job.vacancies, job.n_working = job.vacancies - 1, job.n_working + 1
            worker.state, worker.job = _STARTING, place
            worker.event, job.next = job.next, steps.end[job.next] + 1
            return


@numba.njit(cache=True)
def _go_on(number, workers, job, events, steps, costs):
    """After a chunk or a task, take the next, or leave the job. The last to leave closes it."""
    worker = workers[number]
    if events[job.next].kind != CLOSE:
        worker.event, job.next = job.next, steps.end[job.next] + 1
        return
    job.n_working -= 1
    worker.state = _WAITING if job.caller == number else _LOOKING
    if not job.n_working:
        caller = worker if job.caller < 0 else workers[job.caller]
        caller.state, caller.event, caller.job = _STARTING, job.next, job.outer
        caller.time = worker.time + costs.dispatch / 2
