"""Memories in a symmetric weight matrix W, with the energy -½ sᵀWs.

Each unit's local field, its entry of Ws, is computed once on the tile and then updated by flips.
With few patterns, the way through their overlaps is much shorter than that through W.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, implements, kernel
from ..._core.parallel import Chunk, ThreadPool, chunked
from ..._core.simd import fma, full, lanes_in, lanes_where, load, popcount, store, total
from ..._core.tile import multiply
from .dynamics import (
    Slot,
    energy,
    energy_gap,
    next_unstable,
    prepare_chunk,
    prepare_probe,
    track_flip,
)

_STORKEY_ROWS = 64
_OCTETS_AT_ONCE = 31  # whose set bits a byte can count
_SPINS, _PRODUCTS, _OVERLAPS = range(3)  # parts of the scratch


class LocalFields(NamedTuple):
    """A matrix memory, with the scratch that tracks the probes' fields.

    The couplings are W / scale, and also `left @ right` off the diagonal, or `right` alone.
    """

    couplings: Array  # (units, units padded to whole registers)
    left: Array  # (units, padded rank), or no columns
    right: Array  # (rank, padded units)
    diagonal: Array  # of `left @ right`, or zeros
    scale: float
    field_tolerance: float  # a field up to this size is rounding
    scratch: Array  # (workers, 3, probes in a chunk, padded units)
    fields: Array  # (workers, probes in a chunk, padded units), in the narrowest exact type


@implements(prepare_chunk, LocalFields)
def _find_fields(memory: LocalFields, worker: int, states: Array) -> None:
    n_probes, n_units = states.shape
    scratch = memory.scratch[worker]
    spins, products, overlaps = scratch[_SPINS, :n_probes], scratch[_PRODUCTS], scratch[_OVERLAPS]
    for probe in range(n_probes):
        state, row = states[probe], spins[probe]
        for unit in range(n_units):
            row[unit] = state[unit]
    if memory.left.size:
        multiply(spins[:, :n_units], memory.left, overlaps)
        multiply(overlaps[:n_probes, : len(memory.right)], memory.right, products)
    else:
        multiply(spins[:, :n_units], memory.right, products)
    for probe in range(n_probes):
        fields, sums, row = memory.fields[worker, probe], products[probe], spins[probe]
        for unit in range(n_units):
            fields[unit] = sums[unit] - memory.diagonal[unit] * row[unit]


@implements(prepare_probe, LocalFields)
def _prepare_probe(memory: LocalFields, slot: Slot, state: Array) -> None:
    pass


@implements(next_unstable, LocalFields)
def _skip_stable(memory: LocalFields, slot: Slot, state: Array, unit: int) -> int:
    spins, fields = memory.scratch[slot[0], _SPINS, slot[1]], memory.fields[slot]
    lanes = lanes_in(1, spins)
    for start in range(unit - unit % lanes, len(fields), lanes):
        alignment = load(spins, start, lanes) * load(fields, start, lanes)
        unstable = ~lanes_where(alignment > 0.0) & (1 << lanes) - (1 << max(unit - start, 0))
        if unstable:
            return start + trailing_zeros(unstable)
    return len(fields)


@implements(energy_gap, LocalFields)
def _twice_the_field(memory: LocalFields, slot: Slot, unit: int, spin: int) -> float:
    field = memory.fields[slot][unit]
    return 2 * memory.scale * field if abs(field) > memory.field_tolerance else 0.0


@implements(track_flip, LocalFields)
def _update_fields(memory: LocalFields, slot: Slot, state: Array, unit: int, change: int) -> None:
    fields, row = memory.fields[slot], memory.couplings[unit]
    memory.scratch[slot[0], _SPINS, slot[1], unit], factor = state[unit], fields.dtype.type(change)
    for at in range(len(row)):
        fields[at] += factor * row[at]


@implements(energy, LocalFields)
def _quadratic_energy(memory: LocalFields, slot: Slot, state: Array) -> float:
    fields, alignment = memory.fields[slot], 0.0
    for unit in range(len(state)):
        alignment += float(fields[unit]) * state[unit]
    return -memory.scale * alignment / 2


@chunked
def learn_hebb(
    chunk: Chunk, octets: Array, n_patterns: int, counts: Array, couplings: Array
) -> None:
    """Add Σ ξξᵀ to a chunk of the rows of `couplings`.

    `octets` (bytes, padded units) has a bit for each pattern, since a vector unit counts the bits
    of bytes fastest. `counts` (workers, padded units) is scratch of uint8 zeros.
    """
    own = counts[chunk.worker]
    for unit in range(chunk.start, chunk.stop):
        row = couplings[unit]
        for first in range(0, len(octets), _OCTETS_AT_ONCE):
            for bits in octets[first : first + _OCTETS_AT_ONCE]:
                unit_bits = bits[unit]
                for other in range(len(own)):
                    own[other] += popcount(np.uint8(bits[other] ^ unit_bits))
            count = min(8 * _OCTETS_AT_ONCE, n_patterns - 8 * first)
            for other in range(len(couplings)):
                row[other] += np.int32(count - 2 * own[other])
            own[:] = 0


@chunked
def _storkey_rows(
    chunk: Chunk, weights: Array, patterns: Array, fields: Array, number: int
) -> None:
    """Learn `patterns[number]` in these rows, and write the fields that the next one then has."""
    pattern, next_pattern = patterns[number], patterns[number + 1]
    current, next_fields = fields[number % 2], fields[(number + 1) % 2]
    lanes, rate = lanes_in(1, weights), 1 / len(weights)
    for unit in range(chunk.start, chunk.stop):
        row, spin, field = weights[unit], pattern[unit], current[unit]
        sums = full(lanes, 0, weights)
        for at in range(0, len(row), lanes):
            spins, old = load(pattern, at, lanes), load(row, at, lanes)
            predicted = spin * load(current, at, lanes) + field * spins
            new = old + rate * (spin * spins - predicted + 2.0 * old)
            store(row, at, new)
            sums = fma(new, load(next_pattern, at, lanes), sums)
        next_fields[unit], row[unit] = total(sums) - row[unit] * next_pattern[unit], 0


@kernel
def learn_storkey(pool: ThreadPool, weights: Array, patterns: Array, fields: Array) -> None:
    """Learn all padded `patterns` but the last, into `weights` (units, padded units).

    Storkey's rule is Hebb's, less what the other units' fields already do for each pair.
    `fields` (2, padded units) starts with the first pattern's in row 0, and its rows alternate.
    """
    for number in range(len(patterns) - 1):
        _storkey_rows(pool, len(weights), _STORKEY_ROWS, weights, patterns, fields, number)
