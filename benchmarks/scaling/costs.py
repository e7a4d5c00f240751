"""What a replay assumes of the machine."""

import statistics
import time
from typing import NamedTuple

import numpy as np

from fastclf._base.threads import pool_for
from fastclf._core.jit import kernel
from fastclf._core.parallel import SERIAL, chunked
from fastclf._core.pool.primitives import pause
from fastclf._core.pool.scheduler import WORKER_SPINS

from ..machine import read_rate
from ..measures import seconds


class Costs(NamedTuple):
    """In seconds, and bytes a second. The defaults are round figures for a server."""

    dispatch: float = 1e-6  # what a loop adds to its chunks, with one worker that spins
    wake: float = 5e-5  # until a sleeping worker runs
    spin: float = 2e-4  # until an idle worker sleeps
    core_bandwidth: float = 4e10
    bandwidth: float = 4e11  # assumed: a socket with twelve channels of DDR5

    def __str__(self):
        return (
            f"a dispatch costs {self.dispatch * 1e6:.1f} µs, idle workers sleep after "
            f"{self.spin * 1e6:.0f} µs and wake in {self.wake * 1e6:.0f} µs, and one core reads "
            f"{self.core_bandwidth / 1e9:.0f} GB/s"
        )


@chunked
def _idle(chunk, n_pauses):
    for _ in range(n_pauses):
        pause()


@kernel
def _loops(pool, n_loops, n_chunks, n_pauses):
    for _ in range(n_loops):
        _idle(pool, n_chunks, 1, n_pauses)


def _overhead(n_loops, n_pauses, rest):
    """What two chunks side by side take beyond one alone, after the workers have had a rest."""
    excesses = []
    for _ in range(100):
        time.sleep(rest)
        both = seconds(_loops, pool_for(2), n_loops, 2, n_pauses)
        excesses.append((both - seconds(_loops, SERIAL, n_loops, 1, n_pauses)) / n_loops)
    return max(0.0, statistics.median(excesses))


def measure_costs():
    """Measure all but the bandwidth of the larger machine. This needs two idle cores."""
    spin = np.min([seconds(_loops, SERIAL, 1, 1, WORKER_SPINS) for _ in range(10)])
    dispatch, wake = _overhead(1000, 200, rest=0), _overhead(1, WORKER_SPINS, rest=0.005)
    return Costs(dispatch, wake, float(spin), read_rate(SERIAL))
