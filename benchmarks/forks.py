"""Jobs in forked processes, which inherit the data and the warm kernels, and can be ended."""

import contextlib
import math
import multiprocessing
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


@contextlib.contextmanager
def _repeating(job):
    """Run `job` over and over in another process. Yield the pipe that its times come through."""
    times, sender = multiprocessing.Pipe(duplex=False)

    def repeat():
        while True:
            sender.send(seconds(job))

    with _forked(repeat):
        sender.close()  # so that a failure there ends the pipe
        yield times


def best_within(job, patience, least_seconds=0.3):
    """The job's best time, or infinity if one run takes longer than `patience`.

    A run that is longer than `least_seconds` is repeated once, since the first may load code.
    """
    times, end = [], time.perf_counter() + least_seconds
    with _repeating(job) as pipe:
        while (len(times) < 2 or time.perf_counter() < end) and pipe.poll(patience):
            times.append(pipe.recv())
    return min(times, default=math.inf)
