"""Jobs in forked processes, which inherit the data and the warm kernels, and can be ended."""

import contextlib
import itertools
import math
import multiprocessing
import operator
import os
import signal
import time

from .measures import seconds


@contextlib.contextmanager
def _forked(target):
    process = multiprocessing.get_context("fork").Process(target=target, daemon=True)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


@contextlib.contextmanager
def companions(job, count):
    """Keep processes that repeat `job`, but only within the context manager that this yields."""

    def repeat():
        while True:
            job()

    def send(number):
        for process in processes:
            os.kill(process.pid, number)

    @contextlib.contextmanager
    def running():
        send(signal.SIGCONT)
        yield
        send(signal.SIGSTOP)

    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(_forked(repeat)) for _ in range(count)]
        with running():
            job()  # After a fork, both sides pay once for each page that they write to.
        yield running


def side_by_side(*jobs):
    """Return the results of jobs that start together, each in a process of its own."""
    with contextlib.ExitStack() as stack:
        pipes = [stack.enter_context(_sending(map(operator.call, [job]))) for job in jobs]
        return [pipe.recv() for pipe in pipes]


@contextlib.contextmanager
def _sending(results):
    """Go through an iterator in another process. Yield the pipe that its items come through."""
    pipe, sender = multiprocessing.Pipe(duplex=False)

    def send():
        for result in results:
            sender.send(result)

    with _forked(send):
        sender.close()  # so that a failure there ends the pipe
        yield pipe


def ends_within(job, patience):
    """Whether the job takes no longer than that. It is ended if it does."""
    with _sending(map(seconds, [job])) as pipe:
        return pipe.poll(patience)


def best_within(job, patience, least_seconds=0.3):
    """The job's best time, or infinity if one run takes longer than `patience`.

    A run that is longer than `least_seconds` is repeated once, since the first may load code.
    """
    times, end = [], time.perf_counter() + least_seconds
    with _sending(map(seconds, itertools.repeat(job))) as pipe:
        while (len(times) < 2 or time.perf_counter() < end) and pipe.poll(patience):
            times.append(pipe.recv())
    return min(times, default=math.inf)
