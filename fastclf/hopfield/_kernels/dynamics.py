"""Sweeps over the units, written once for both kinds of memory.

A state is a row of int8 spins: ±1, or 0 for a unit that is still unknown. A memory is a named
tuple with scratch, which implements the operations below. `seat` is a worker's number, and a
probe's place in its chunk.
"""

import math
from typing import Any, NamedTuple

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.random import bits, uniform

RUNNING, FIXED, CYCLING = range(3)
Seat = tuple[int, int]


def take_chunk(memory: Any, worker: int, states: Array) -> None:
    """Do what is faster for all probes of a chunk at once."""


def take_probe(memory: Any, seat: Seat, state: Array) -> None:
    """Make this probe the one that the other operations are about."""


def next_restless(memory: Any, seat: Seat, unit: int) -> Any:
    """Skip from `unit` over some that are sure to keep their spin at temperature 0."""


def preference(memory: Any, seat: Seat, unit: int, spin: int) -> Any:
    """The energy with the unit at -1, less that with it at +1. Within rounding, exactly 0."""


def follow(memory: Any, seat: Seat, state: Array, unit: int, change: int) -> None:
    """Take in that `state[unit]` has just changed by `change`."""


def energy(memory: Any, seat: Seat, state: Array) -> Any:
    """The energy of the probe as it is now."""


class Dynamics(NamedTuple):
    is_synchronous: bool
    temperature: float
    key: int
    first_sweep: int
    n_sweeps: int


class Probes(NamedTuple):
    states: Array  # (probes, units)
    clamped: Array  # booleans like `states`, or one row for all
    n_sweeps: Array
    outcomes: Array
    energies: Array  # (probes, 1 + sweeps): before the first and after each. Or no columns.


@inline
def _chosen(gain: float, spin: int, temperature: float, key: int, unit: int) -> int:
    if temperature:
        return 1 if uniform(key, unit) * (1 + math.exp(-gain / temperature)) < 1 else -1
    return 1 if gain > 0 else -1 if gain < 0 else spin


@inline
def _sweep(
    memory: Any, seat: Seat, state: Array, clamped: Array, rule: Dynamics, key: int, spare: Array
) -> int:
    """Update every unit once, and return the outcome. `spare[1]` holds the state before last."""
    wanted, earlier, has_changed, is_cycle = spare[0], spare[1], False, rule.is_synchronous
    may_skip = not (rule.is_synchronous or rule.temperature)
    unit = -1
    while (unit := next_restless(memory, seat, unit + 1) if may_skip else unit + 1) < len(state):
        spin = old = state[unit]
        if not clamped[unit]:
            spin = _chosen(preference(memory, seat, unit, old), old, rule.temperature, key, unit)
        if rule.is_synchronous:
            wanted[unit] = spin
        elif spin != old:
            state[unit], has_changed = spin, True
            follow(memory, seat, state, unit, spin - old)
    for unit in range(len(state) if rule.is_synchronous else 0):
        spin, old = wanted[unit], state[unit]
        is_cycle, earlier[unit] = is_cycle and spin == earlier[unit], old
        if spin != old:
            state[unit], has_changed = spin, True
            follow(memory, seat, state, unit, spin - old)
    if rule.temperature:
        return RUNNING
    return FIXED if not has_changed else CYCLING if is_cycle else RUNNING


@chunked
def settle(
    chunk: Chunk, memory: Any, rule: Dynamics, probes: Probes, first: int, spares: Array
) -> None:
    """Sweep each running probe, from number `first` on, until it rests or its sweeps are over."""
    start, spare = first + chunk.start, spares[chunk.worker]
    take_chunk(memory, chunk.worker, probes.states[start : first + chunk.stop])
    for probe in range(start, first + chunk.stop):
        state, energies = probes.states[probe], probes.energies[probe]
        seat, clamped = (chunk.worker, probe - start), probes.clamped[probe % len(probes.clamped)]
        take_probe(memory, seat, state)
        for unit in range(len(state) if rule.is_synchronous else 0):
            spare[1, unit] = state[unit]
        for sweep in range(rule.n_sweeps + 1):
            if len(energies):
                energies[sweep] = energy(memory, seat, state)
            if sweep == rule.n_sweeps or probes.outcomes[probe] != RUNNING:
                break
            key = bits(bits(rule.key, probe), rule.first_sweep + sweep)
            probes.outcomes[probe] = _sweep(memory, seat, state, clamped, rule, key, spare)
            probes.n_sweeps[probe] += 1
