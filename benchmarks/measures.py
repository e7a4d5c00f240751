"""What the figures measure, and how they print it."""

import statistics
import time
import tracemalloc

SETTLING_SECONDS = 0.25  # the last contender's idle threads spin for up to this long
_IDLE_SECONDS = 0.025
LEAST_SECONDS = 0.05


def settle():
    """Wait until the last contender's threads have gone to sleep."""
    for _ in range(round(SETTLING_SECONDS / _IDLE_SECONDS)):
        start = time.process_time()
        time.sleep(_IDLE_SECONDS)
        if time.process_time() - start < _IDLE_SECONDS / 20:
            return


def seconds(job, *arguments):
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def best_of_repeats(job, first, least_seconds=LEAST_SECONDS):
    """The job's best time, given its `first`. A short one repeats, so that it is timed warm."""
    best = spent = first
    while spent < least_seconds:
        best, spent = min(best, own := seconds(job)), spent + own
    return best


def best_times(*jobs, n_rounds=3, least_seconds=LEAST_SECONDS):
    """Each warm job's best time. They take turns, and a short one repeats within its turn."""
    bests = [float("inf")] * len(jobs)
    for _ in range(n_rounds):
        for at, job in enumerate(jobs):
            settle()
            bests[at] = min(bests[at], best_of_repeats(job, seconds(job), least_seconds))
    return bests


def mean_times(*jobs, least_seconds=1.5):
    """Each warm job's mean time, over turns that fill that long. A best time would hide stalls."""
    rounds, end = [], time.perf_counter() + least_seconds
    while not rounds or time.perf_counter() < end:
        rounds.append([seconds(job) for job in jobs])
    return [statistics.fmean(own) for own in zip(*rounds, strict=True)]


def peak_megabytes(job, *arguments):
    """Kernels can't allocate, so Python's tracer sees all that a job does."""
    tracemalloc.start()
    job(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def marked(text, *, is_loss=False, is_miss=False):
    return f"**{text}, {'a loss' if is_loss else 'missed'}**" if is_loss or is_miss else text


def row(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*titles):
    return row(*titles) + "\n" + "|---" * len(titles) + "|"
