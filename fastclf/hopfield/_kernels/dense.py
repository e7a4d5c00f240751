"""The dense memory: patterns ξ of weight w, with the energy -log(Σ w exp(β ξ·s)) / β.

Overlaps ξ·s come from packed bits. The sum's terms are 64-bit fixed-point numbers, relative to the
largest overlap. So their sums vectorise and have no order, and a bound on their rounding tells a
tie from a small field. Only an active set of patterns is tracked from flip to flip: the others'
terms add up to less than the last bit.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline, inner, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.simd import popcount
from .dynamics import (
    Slot,
    energy,
    energy_gap,
    next_unstable,
    prepare_chunk,
    prepare_probe,
    track_flip,
)

ACTIVE_SET = np.dtype(
    [
        ("count", np.int64),
        ("largest", np.int64),  # of the active overlaps
        ("bound", np.int64),  # no other overlap is above this
        ("total", np.int64),  # of the terms
        ("dominant", np.int64),  # the pattern that outweighs all others at every unit, or -1
        ("word", np.int64),  # which word of the active patterns is in the scratch
    ]
)
_INDICES, _OVERLAPS, _TERMS, _WORDS = range(4)  # rows of the scratch, each for the active patterns
_SLACK = 8  # of overlap, so that a few flips the wrong way need no new search


class Overlaps(NamedTuple):
    """A dense memory, with the scratch that tracks a probe's overlaps."""

    words: Array  # (words, patterns): a set bit is +1
    pattern_weights: Array
    exponentials: Array  # exp(-β k) in fixed point, for an overlap k below the largest
    beta: float
    stop_overlap: int  # a probe stops as soon as it comes this near to a pattern
    active_sets: Array  # ACTIVE_SET (workers, padding): only the first column is used
    scratch: Array  # (workers, 4, patterns)


class LabelledPatterns(NamedTuple):
    """The patterns that a classifier has stored."""

    words: Array  # (words, patterns)
    weights: Array
    codes: Array  # each one's class


@inner
def _find_overlaps(words: Array, state: Array, overlaps: Array) -> int:
    """Write the state's overlap with each pattern, and return the largest."""
    for pattern in range(len(overlaps)):
        overlaps[pattern] = 0
    for word in range(len(words)):
        ups = known = 0
        for bit, spin in enumerate(state[64 * word : 64 * word + 64]):
            ups, known = ups | (spin > 0) << bit, known | (spin != 0) << bit
        n_known, stored = popcount(known), words[word]
        for pattern in range(len(overlaps)):
            overlaps[pattern] += n_known - 2 * popcount((stored[pattern] ^ ups) & known)
    largest = -len(state)
    for pattern in range(len(overlaps)):
        largest = max(largest, overlaps[pattern])
    return largest


@inline
def _update_terms(memory: Overlaps, worker: int) -> None:
    """Recompute the active patterns' terms, and their total, from their overlaps."""
    active, scratch = memory.active_sets[worker, 0], memory.scratch[worker]
    largest, last, total = active.largest, len(memory.exponentials) - 1, 0
    top = 0
    for i in range(active.count):
        below = np.uintp(min(largest - scratch[_OVERLAPS, i], last))
        weight = memory.pattern_weights[np.uintp(scratch[_INDICES, i])]
        scratch[_TERMS, i] = np.int64(weight * memory.exponentials[below])
        total, top = total + scratch[_TERMS, i], max(top, scratch[_TERMS, i])
    active.total, active.dominant = total, -1
    # Leaving a unit out of the overlaps changes the ratio of two terms by exp(2β) at most.
    if top * (memory.exponentials[2] / memory.exponentials[0]) > total - top:
        for i in range(active.count):
            if scratch[_TERMS, i] == top:
                active.dominant = scratch[_INDICES, i]
                break


@inline
def _gather_words(memory: Overlaps, worker: int, unit: int) -> None:
    """Copy each active pattern's word that holds `unit` to the scratch, unless it is there."""
    active, scratch = memory.active_sets[worker, 0], memory.scratch[worker]
    if active.word != unit // 64:
        active.word, words = unit // 64, memory.words[unit // 64]
        for i in range(active.count):
            scratch[_WORDS, i] = words[np.uintp(scratch[_INDICES, i])]


@implements(prepare_chunk, Overlaps)
def _prepare_chunk(memory: Overlaps, worker: int, states: Array) -> None:
    pass


@implements(prepare_probe, Overlaps, inlined=False)
def _select_active_set(memory: Overlaps, slot: Slot, state: Array) -> None:
    active, scratch = memory.active_sets[slot[0], 0], memory.scratch[slot[0]]
    indices, overlaps = scratch[_INDICES], scratch[_OVERLAPS]
    active.largest = _find_overlaps(memory.words, state, overlaps)
    bound, count = active.largest - len(memory.exponentials) - _SLACK, 0
    for pattern in range(len(overlaps)):
        if overlaps[pattern] > bound:
            indices[count], overlaps[count] = pattern, overlaps[pattern]
            count += 1
    active.count, active.bound, active.word = count, bound, -1
    _update_terms(memory, slot[0])


@implements(next_unstable, Overlaps)
def _skip_agreeing(memory: Overlaps, slot: Slot, state: Array, unit: int) -> int:
    active = memory.active_sets[slot[0], 0]
    if active.largest >= memory.stop_overlap:
        return len(state)
    if active.dominant < 0:
        return unit
    words = memory.words[:, active.dominant]
    while unit < len(state) and state[unit] == 2 * (words[unit >> 6] >> (unit & 63) & 1) - 1:
        unit += 1
    return unit


@implements(energy_gap, Overlaps)
def _log_odds(memory: Overlaps, slot: Slot, unit: int, spin: int) -> float:
    _gather_words(memory, slot[0], unit)
    active, scratch = memory.active_sets[slot[0], 0], memory.scratch[slot[0]]
    terms, words, bit, total_up = scratch[_TERMS], scratch[_WORDS], unit % 64, 0
    for i in range(active.count):
        total_up += terms[i] & -(words[i] >> bit & 1)
    # Take the unit's own part out of the overlaps. Each term was rounded by up to its last bit.
    base = math.exp(memory.beta)
    factor = base if spin > 0 else 1 / base if spin < 0 else 1.0
    up, down = total_up / factor, (active.total - total_up) * factor
    if abs(up - down) <= 1e-13 * (up + down) + (active.count + 1) * (factor + 1 / factor):
        return 0.0
    return math.log((up * base + down / base) / (up / base + down * base)) / memory.beta


@implements(track_flip, Overlaps, inlined=False)
def _update_overlaps(memory: Overlaps, slot: Slot, state: Array, unit: int, change: int) -> None:
    _gather_words(memory, slot[0], unit)
    active, scratch = memory.active_sets[slot[0], 0], memory.scratch[slot[0]]
    overlaps, words, bit, largest = scratch[_OVERLAPS], scratch[_WORDS], unit % 64, -len(state)
    for i in range(active.count):
        overlaps[i] += change * (2 * (words[i] >> bit & 1) - 1)
        largest = max(largest, overlaps[i])
    active.largest, active.bound = largest, active.bound + abs(change)
    # An inactive pattern may have come near enough to count.
    if largest - active.bound < len(memory.exponentials) and active.count < len(overlaps):
        prepare_probe(memory, slot, state)
    else:
        _update_terms(memory, slot[0])


@implements(energy, Overlaps)
def _log_sum_exp(memory: Overlaps, slot: Slot, state: Array) -> float:
    active = memory.active_sets[slot[0], 0]
    return -active.largest - math.log(active.total / memory.exponentials[0]) / memory.beta


@chunked
def vote_nearest(
    chunk: Chunk, patterns: LabelledPatterns, states: Array, scratch: Array, votes: Array
) -> None:
    """Add the weights of each state's nearest patterns to `votes` (states, classes).

    `scratch` is int64 (workers, patterns).
    """
    overlaps = scratch[chunk.worker]
    for probe in range(chunk.start, chunk.stop):
        largest = _find_overlaps(patterns.words, states[probe], overlaps)
        for pattern in range(len(overlaps)):
            if overlaps[pattern] == largest:
                votes[probe, patterns.codes[pattern]] += patterns.weights[pattern]


@kernel
def is_stable_under_hebb(
    words: Array, counts: Array, n_units: int, pattern: int, overlaps: Array
) -> bool:
    """Tell whether a pattern is a fixed point of Hebb's weights, with a field at some unit.

    `counts` says how often each pattern is stored. `overlaps` is int64 scratch like it.
    """
    for other in range(len(counts)):
        overlaps[other] = n_units
    for stored in words:
        own = stored[pattern]
        for other in range(len(counts)):
            overlaps[other] -= 2 * popcount(stored[other] ^ own)
    agreeing, has_field = 0, False  # the field times the spin, if all patterns agreed at a unit
    for other in range(len(counts)):
        overlaps[other] *= counts[other]
        agreeing += overlaps[other] - counts[other]
    for unit in range(n_units):
        stored, bit, opposed = words[unit // 64], unit % 64, 0
        own = stored[pattern]
        for other in range(len(counts)):
            opposed += overlaps[other] & -((stored[other] ^ own) >> bit & 1)
        if agreeing < 2 * opposed:
            return False
        has_field |= agreeing > 2 * opposed
    return has_field
