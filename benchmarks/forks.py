"""Jobs in forked processes, which inherit the data and the warm kernels, and can be ended."""

import contextlib
import math
import multiprocessing
import time

from .measures import seconds


@contextlib.contextmanager
def repeating(job):
    """Run `job` over and over in another process. Yield the pipe that its times come through."""
    context = multiprocessing.get_context("fork")
    times, sender = context.Pipe(duplex=False)

    def repeat():
        while True:
            sender.send(seconds(job))

    process = context.Process(target=repeat, daemon=True)
    process.start()
    sender.close()  # so that a failure there ends the pipe
    try:
        yield times
    finally:
        process.kill()
        process.join()


def best_within(job, patience, least_seconds=0.3):
    """The job's best time, or infinity if one run takes longer than `patience`.

    A run that is longer than `least_seconds` is repeated once, since the first may load code.
    """
    times, end = [], time.perf_counter() + least_seconds
    with repeating(job) as pipe:
        while (len(times) < 2 or time.perf_counter() < end) and pipe.poll(patience):
            times.append(pipe.recv())
    return min(times, default=math.inf)
