"""Killing one of a test's own workers at a chosen point of a fit."""

import contextlib
import itertools
import os
import signal
from unittest import mock

from fastclf.distributed._graph import Layer

from .chunks import losing_a_worker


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
