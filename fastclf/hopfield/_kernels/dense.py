"""The dense memory: patterns ξ of mass m, with the energy -log(Σ m exp(β ξ·s)) / β.

Overlaps ξ·s come from packed bits. The sum's terms are held as 64-bit integers, relative to the
largest overlap, so sums vectorise and have no order. Only the `near` patterns are followed from
flip to flip: the others' terms add up to less than one unit.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from ..._core.jit import Array, implements, inline, inner
from ..._core.parallel import Chunk, chunked
from .dynamics import Seat, energy, follow, next_restless, preference, take_chunk, take_probe

# The near patterns' count and largest overlap, a bound on the others', the sum of the terms,
# and which word of the near patterns is in `column`.
TALLY = np.dtype([(name, np.int64) for name in ("n_near", "top", "outside", "sum", "word")])
_SLACK = 8  # of overlap, so that a few flips the wrong way need no new search


class Overlaps(NamedTuple):
    words: Array  # (words, patterns): a set bit is +1
    masses: Array
    terms: Array  # for each gap below the top, exp(-β gap) in units for a mass of 1
    beta: float
    resting_overlap: int  # a probe stops as soon as it comes this near to a pattern
    tallies: Array  # (workers, padding): only the first column is used
    scratch: Array  # (workers, 4, patterns): the near ones' numbers, overlaps, terms and column


@intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


@inner
def _find_overlaps(words: Array, state: Array, overlaps: Array) -> int:
    """Write the state's overlap with each pattern, and return the largest."""
    for pattern in range(len(overlaps)):
        overlaps[pattern] = 0
    for word in range(len(words)):
        ups = known = 0
        for bit, spin in enumerate(state[64 * word : 64 * word + 64]):
            ups, known = ups | (spin > 0) << bit, known | (spin != 0) << bit
        n_known, theirs = _count_bits(known), words[word]
        for pattern in range(len(overlaps)):
            overlaps[pattern] += n_known - 2 * _count_bits((theirs[pattern] ^ ups) & known)
    top = -len(state)
    for pattern in range(len(overlaps)):
        top = max(top, overlaps[pattern])
    return top


@inline
def _weigh(memory: Overlaps, worker: int) -> None:
    tally, scratch = memory.tallies[worker, 0], memory.scratch[worker]
    top, last, total = tally.top, len(memory.terms) - 1, 0
    for near in range(tally.n_near):
        gap, pattern = np.uintp(min(top - scratch[1, near], last)), np.uintp(scratch[0, near])
        scratch[2, near] = np.int64(memory.masses[pattern] * memory.terms[gap])
        total += scratch[2, near]
    tally.sum = total


@implements(take_chunk, Overlaps)
def _nothing_at_once(memory: Overlaps, worker: int, states: Array) -> None:
    pass


@implements(take_probe, Overlaps, inlined=False)
def _find_near(memory: Overlaps, seat: Seat, state: Array) -> None:
    tally, scratch = memory.tallies[seat[0], 0], memory.scratch[seat[0]]
    numbers, overlaps = scratch[0], scratch[1]
    tally.top = _find_overlaps(memory.words, state, overlaps)
    outside, n_near = tally.top - len(memory.terms) - _SLACK, 0
    for pattern in range(len(overlaps)):
        if overlaps[pattern] > outside:
            numbers[n_near], overlaps[n_near] = pattern, overlaps[pattern]
            n_near += 1
    tally.n_near, tally.outside, tally.word = n_near, outside, -1
    _weigh(memory, seat[0])


@implements(next_restless, Overlaps)
def _skip_all_or_none(memory: Overlaps, seat: Seat, unit: int) -> int:
    is_resting = memory.tallies[seat[0], 0].top >= memory.resting_overlap
    return 64 * len(memory.words) if is_resting else unit


@inline
def _fetch_column(memory: Overlaps, worker: int, unit: int) -> None:
    tally, scratch = memory.tallies[worker, 0], memory.scratch[worker]
    if tally.word != unit // 64:
        tally.word, words = unit // 64, memory.words[unit // 64]
        for near in range(tally.n_near):
            scratch[3, near] = words[np.uintp(scratch[0, near])]


@implements(preference, Overlaps)
def _log_odds(memory: Overlaps, seat: Seat, unit: int, spin: int) -> float:
    _fetch_column(memory, seat[0], unit)
    tally, scratch = memory.tallies[seat[0], 0], memory.scratch[seat[0]]
    terms, column, bit, for_up = scratch[2], scratch[3], unit % 64, 0
    for near in range(tally.n_near):
        for_up += terms[near] & -(column[near] >> bit & 1)
    # Take the unit's own part out of the overlaps. Each term was rounded by up to one unit.
    gain = math.exp(memory.beta)
    own = gain if spin > 0 else 1 / gain if spin < 0 else 1.0
    up, down = for_up / own, (tally.sum - for_up) * own
    if abs(up - down) <= 1e-13 * (up + down) + (tally.n_near + 1) * (own + 1 / own):
        return 0.0
    return math.log((up * gain + down / gain) / (up / gain + down * gain)) / memory.beta


@implements(follow, Overlaps, inlined=False)
def _move_overlaps(memory: Overlaps, seat: Seat, state: Array, unit: int, change: int) -> None:
    _fetch_column(memory, seat[0], unit)
    tally, scratch = memory.tallies[seat[0], 0], memory.scratch[seat[0]]
    overlaps, column, bit, top = scratch[1], scratch[3], unit % 64, -len(state)
    for near in range(tally.n_near):
        overlaps[near] += change * (2 * (column[near] >> bit & 1) - 1)
        top = max(top, overlaps[near])
    tally.top, tally.outside = top, tally.outside + abs(change)
    if top - tally.outside < len(memory.terms) and tally.n_near < len(overlaps):
        take_probe(memory, seat, state)
    else:
        _weigh(memory, seat[0])


@implements(energy, Overlaps)
def _log_sum(memory: Overlaps, seat: Seat, state: Array) -> float:
    tally = memory.tallies[seat[0], 0]
    return -tally.top - math.log(tally.sum / memory.terms[0]) / memory.beta


@chunked
def vote(
    chunk: Chunk,
    words: Array,
    masses: Array,
    codes: Array,
    states: Array,
    scratch: Array,
    out: Array,
) -> None:
    """For each state, add the masses of its nearest patterns to their classes' columns of `out`."""
    overlaps = scratch[chunk.worker]
    for probe in range(chunk.start, chunk.stop):
        top = _find_overlaps(words, states[probe], overlaps)
        for pattern in range(len(overlaps)):
            if overlaps[pattern] == top:
                out[probe, codes[pattern]] += masses[pattern]
