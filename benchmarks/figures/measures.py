"""What the figures measure, and how they print it."""

import time
import tracemalloc


def seconds(job, *arguments):
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def peak_megabytes(job, *arguments):
    """Kernels can't allocate, so Python's tracer sees all that a job does."""
    tracemalloc.start()
    job(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def row(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*titles):
    return row(*titles) + "\n" + "|---" * len(titles) + "|"
