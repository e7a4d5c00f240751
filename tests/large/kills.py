"""Killing one of a test's own workers at a chosen point of a fit."""

import contextlib
import itertools
import os
import signal
import time
from unittest import mock

from fastclf.distributed._graph import Layer


def dying_once(path, on_call, function=lambda chunk: chunk):
    """Return a `function` that kills the worker that makes that call of it."""

    def call(*arguments):
        # Appending is atomic, so each call gets a number of its own, though two come at once.
        with open(path, "ab", buffering=0) as file:
            file.write(b".")
            if file.tell() == on_call:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(60)
        return function(*arguments)

    return call


@contextlib.contextmanager
def losing_a_worker(client):
    """Check that exactly one worker is replaced meanwhile."""
    before = set(client.run(os.getpid).values())
    yield
    # The scheduler may not have heard of the death yet, and the new worker is slow to start.
    for _ in range(1200):
        after = set(client.run(os.getpid, on_error="ignore").values())
        if len(after) == 2 and after != before:
            break
        time.sleep(0.1)
    assert len(before - after) == len(after - before) == 1


@contextlib.contextmanager
def a_worker_dies(client, after_rounds):
    """Kill the worker that holds the most, once so many layers of tasks have been computed."""
    pids, rounds, compute = client.run(os.getpid), itertools.count(), Layer.compute

    def kill_and_compute(*arguments):
        if next(rounds) == after_rounds:
            held = client.has_what()
            os.kill(pids[max(held, key=lambda worker: len(held[worker]))], signal.SIGTERM)
        return compute(*arguments)

    with losing_a_worker(client), mock.patch.object(Layer, "compute", kill_and_compute):
        yield
