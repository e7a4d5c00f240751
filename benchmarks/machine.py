"""The most that this machine can compute and read, with all its cores."""

import functools
import time
from typing import NamedTuple

import llvmlite.binding
import numba
import numpy as np
from threadpoolctl import threadpool_info

from fastclf._base.threads import pool_for, thread_count
from fastclf._core.parallel import chunked
from fastclf._core.simd import aligned_zeros, full, lanes_in, load, store
from fastclf._core.tile import TILE_REGISTERS, TILE_ROWS, tile_width
from fastclf._core.words import GROUP, multiply_add

_KINDS = ("float32", np.float32, 1), ("float64", np.float64, 1), ("uint8", np.int32, GROUP)
_ROUNDS, _STEPS = 8, 3 * 10**6
_STREAMED_BYTES, _CHUNK_VALUES = 2**30, 2**20


class Limits(NamedTuple):
    """For each second. An operation is one multiplication or one addition."""

    operations: dict[str, float]  # by the type of the values
    n_bytes: float

    def best_with(self, other):
        rates = {name: max(own, other.operations[name]) for name, own in self.operations.items()}
        return Limits(rates, max(self.n_bytes, other.n_bytes))

    def __str__(self):
        rates = ", ".join(f"{rate / 1e9:,.0f} in {name}" for name, rate in self.operations.items())
        return f"{self.n_bytes / 1e9:.0f} GB/s, and as GFLOP/s {rates}"


@chunked
def _spin(chunk, n_steps, values):
    """Multiply and add on as many independent sums as the registers hold, without a load."""
    own, lanes = values[chunk.number], lanes_in(TILE_REGISTERS, values)
    a, b, c = load(own, (0, 0), lanes), load(own, (1, 0), lanes), load(own, (2, 0), lanes)
    d, e, f = load(own, (3, 0), lanes), load(own, (4, 0), lanes), load(own, (5, 0), lanes)
    x = own[0, 0]
    for _ in range(n_steps):
        a, b, c = multiply_add(x, a, a), multiply_add(x, b, b), multiply_add(x, c, c)
        d, e, f = multiply_add(x, d, d), multiply_add(x, e, e), multiply_add(x, f, f)
    for row, sums in enumerate((a, b, c, d, e, f)):
        store(own, (row, 0), sums)


@chunked
def _read(chunk, values, out):
    """Four streams at once, which keeps more reads under way than one."""
    lanes, quarter = lanes_in(1, values), (chunk.stop - chunk.start) // 4
    a = b = c = d = full(lanes, 0, values)
    for at in range(chunk.start, chunk.start + quarter, lanes):
        a, b = a + load(values, at, lanes), b + load(values, at + quarter, lanes)
        c += load(values, at + 2 * quarter, lanes)
        d += load(values, at + 3 * quarter, lanes)
    store(out, (chunk.worker, 0), a + b + c + d)


@functools.cache
def _stream():
    return np.ones(_STREAMED_BYTES // 4, np.float32)


def _best_seconds(job, *arguments):
    times = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        job(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def measure_limits():
    operations = {}
    pool = pool_for(None)
    for name, dtype, n_products in _KINDS:
        values = aligned_zeros((pool.size, TILE_ROWS, tile_width(dtype)), dtype)
        seconds = _best_seconds(_spin, pool, pool.size, 1, _STEPS, values)
        operations[name] = 2 * n_products * values.size * _STEPS / seconds
    return Limits(operations, read_rate(pool))


def read_rate(pool):
    """The bytes that these threads read from memory in a second."""
    stream, out = _stream(), np.empty((pool.size, 64), "f4")
    return stream.nbytes / _best_seconds(_read, pool, len(stream), _CHUNK_VALUES, stream, out)


def blas_kernels():
    libraries = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return sorted({pool.get("architecture") or pool["internal_api"] for pool in libraries})


def description():
    cpu, target = llvmlite.binding.get_host_cpu_name(), numba.config.CPU_NAME
    compiled = f", compiled for {target}" if target else ""
    return (
        f"{thread_count(None)} cores of {cpu}{compiled}. BLAS kernel: {', '.join(blas_kernels())}."
    )
