"""Step 3: update the gradient after some coefficients changed, through the cache of Gram rows."""

from typing import NamedTuple

from ...._core.cpu import CACHE_LINE_BYTES
from ...._core.jit import Array, inner, kernel
from ...._core.parallel import Chunk, ThreadPool, chunked
from ...._core.simd import fma, full, lanes_in, load, load_part, prefetch, store, store_part
from ...._core.tile import TILE_REGISTERS
from ..._gram._kernels.blocks import (
    KernelParams,
    LeftRows,
    Points,
    RightRows,
    gram_block,
    pack_left,
)
from ..._gram._kernels.boxes import BOX_ROWS, WORD_BITS, find_far_boxes
from ..._gram._kernels.rough_sums import RoughTerms, subtract_rough_sums, write_rough_terms
from .state import Updates

_LOOKAHEAD = 16
_PACKED_AT_ONCE, _BOXES_AT_ONCE = 12, 4
_CHUNKS_PER_THREAD = 8  # with fewer, the smallest chunks are used

NOWHERE = -1
# The rows of a plan. For each update: the slot to read its Gram row from, and the slot to write
# it to. Then the rows of the data whose Gram rows have to be computed.
_READ, _WRITE, _MISSING = range(3)


class Slots(NamedTuple):
    """The Gram rows that one segment has cached.

    The solver returns to its free variables in turn. So their rows are pinned even when the cache
    is full: evicting the least recently used would evict each just before it is needed.
    """

    values: Array  # (slots, the segment's columns padded to the tile's width)
    slot_of: Array  # for each row of the data
    owner: Array  # for each slot: its row of the data
    is_pinned: Array  # for each slot
    cursor: Array  # one number: where the search for a slot goes on


class Segment(NamedTuple):
    """Some columns of the kernel matrix, with a cache of their own."""

    size: int
    right: RightRows  # the rows of the data that those columns stand for
    slots: Slots
    boxes: Array  # around those rows, if far boxes are skipped. It then has no slots.


class CachedMatrix(NamedTuple):
    """A problem's kernel matrix. The segments' columns, end to end, are its variables."""

    params: KernelParams
    points: Points
    segments: tuple[Segment, ...]
    negligible: float  # the most that skipping a box may leave out of one update of a value
    is_rough: bool  # whether to take `rough_sums`, which go past the cache


class NearUpdates(NamedTuple):
    """Room to find the updates that matter to each box, and for each worker to list them."""

    is_far: Array  # (words, updates), with a bit for each box
    rows: Array  # (workers, updates)
    deltas: Array
    rough: Array  # (workers, updates, 2)
    packed: Array  # (workers, updates, packed columns)


class UpdateScratch(NamedTuple):
    """Room for the updates that are applied together."""

    plan: Array  # (3, updates)
    packed: Array  # (updates, packed columns)
    rough: Array  # (updates, 2)
    fresh: Array  # (workers, updates, columns in a chunk): the Gram values that no slot has
    least_chunk: int  # of columns
    near: NearUpdates


class _Terms(NamedTuple):
    """The updates' deltas, and those of their rows that aren't cached."""

    params: KernelParams
    missing: LeftRows
    deltas: Array
    rough: Array  # from `write_rough_terms`, or empty


@kernel
def update_gradient(
    pool: ThreadPool,
    matrix: CachedMatrix,
    updates: Updates,
    scratch: UpdateScratch,
    neg_gradient: Array,
) -> None:
    """Subtract `K[:, updates.rows] @ updates.deltas` from `neg_gradient` (variables,)."""
    (rows, deltas, is_free), size = updates, len(scratch.packed)
    for at in range(0, len(rows), size):
        some = Updates(rows[at : at + size], deltas[at : at + size], is_free[at : at + size])
        _apply_updates(pool, matrix, some, scratch, neg_gradient)


@inner
def _apply_updates(
    pool: ThreadPool,
    matrix: CachedMatrix,
    updates: Updates,
    scratch: UpdateScratch,
    neg_gradient: Array,
) -> None:
    """Do that for as many updates as `scratch` has room for."""
    params, points, segments, negligible, is_rough = matrix
    start, deltas = 0, updates.deltas
    for segment in segments:
        size, own = segment.size, neg_gradient[start:]
        rows = updates.rows
        if not is_rough:
            rows = scratch.plan[_MISSING][: _assign_slots(segment.slots, updates, scratch.plan)]
        n_missing, missing = len(rows), LeftRows(points, rows, scratch.packed)
        terms = _Terms(params, missing, deltas, scratch.rough[: n_missing * is_rough])
        _pack_missing(pool, n_missing, _PACKED_AT_ONCE, segment.right, terms)
        if segment.boxes.size:
            each, is_far = (points, rows, deltas), scratch.near.is_far
            find_far_boxes(
                pool, n_missing, _PACKED_AT_ONCE, params, each, negligible, segment.boxes, is_far
            )
            _update_boxes(pool, size, _BOXES_AT_ONCE * BOX_ROWS, terms, segment, scratch, own)
        else:
            chunk_size = scratch.fresh.shape[2]
            if pool.size > 1 and size < _CHUNKS_PER_THREAD * pool.size * chunk_size:
                chunk_size = scratch.least_chunk
            _update_columns(pool, size, chunk_size, terms, segment, scratch, own)
        start += size


@inner
def _assign_slots(slots: Slots, updates: Updates, plan: Array) -> int:
    """Look each update's row up, evict to make room for free ones, and count the missing rows."""
    n_updates, n_slots, cursor = len(updates.rows), len(slots.owner), slots.cursor[0]
    for update in range(n_updates):
        slot = slots.slot_of[updates.rows[update]]
        plan[_READ, update], plan[_WRITE, update] = slot, NOWHERE
        if slot != NOWHERE:
            slots.is_pinned[slot] = True
    n_missing, unseen = 0, n_slots
    for update in range(n_updates):
        if plan[_READ, update] != NOWHERE:
            continue
        row = plan[_MISSING, n_missing] = updates.rows[update]
        n_missing += 1
        if not updates.is_free[update]:
            continue
        while unseen and slots.is_pinned[cursor]:
            cursor, unseen = (cursor + 1) % n_slots, unseen - 1
        if unseen:
            if slots.owner[cursor] != NOWHERE:
                slots.slot_of[slots.owner[cursor]] = NOWHERE
            slots.owner[cursor], slots.is_pinned[cursor] = row, True
            slots.slot_of[row] = plan[_WRITE, update] = cursor
    slots.cursor[0] = cursor
    for update in range(n_updates):
        slot = max(plan[_READ, update], plan[_WRITE, update])
        if slot != NOWHERE:
            slots.is_pinned[slot] = updates.is_free[update]
    return n_missing


@chunked
def _pack_missing(chunk: Chunk, right: RightRows, terms: _Terms) -> None:
    params, (points, rows, packed), deltas, rough = terms
    own = LeftRows(points, rows[chunk.start : chunk.stop], packed[chunk.start :])
    pack_left(right, own)
    if len(rough):
        write_rough_terms(params.gamma, own, deltas[chunk.start :], rough[chunk.start :])


@chunked
def _update_columns(
    chunk: Chunk, terms: _Terms, segment: Segment, scratch: UpdateScratch, neg_gradient: Array
) -> None:
    fresh, span = scratch.fresh[chunk.worker], (chunk.start, chunk.stop)
    _update_span(span, terms, segment, scratch.plan, fresh, neg_gradient)


@chunked
def _update_boxes(
    chunk: Chunk, terms: _Terms, segment: Segment, scratch: UpdateScratch, neg_gradient: Array
) -> None:
    """Update the columns of some boxes, each by the updates that are near enough to matter."""
    params, missing, deltas, rough = terms
    near, fresh = scratch.near, scratch.fresh[chunk.worker]
    rows, kept = near.rows[chunk.worker], near.deltas[chunk.worker]
    packed, kept_rough = near.packed[chunk.worker], near.rough[chunk.worker, : len(rough)]
    lanes, length = lanes_in(1, packed), packed.shape[1]
    for start in range(chunk.start, chunk.stop, BOX_ROWS):
        word, bit = divmod(start // BOX_ROWS, WORD_BITS)
        count = 0
        for update in range(len(deltas)):  # with no branch, which would be a guess
            rows[count] = update
            count += ~near.is_far[word, update] >> bit & 1
        for at in range(count):
            update = rows[at]
            rows[at], kept[at] = missing.rows[update], deltas[update]
            if len(rough):
                kept_rough[at, 0], kept_rough[at, 1] = rough[update, 0], rough[update, 1]
            for lane in range(0, length, lanes):
                values = load_part(missing.packed, (update, lane), lanes, length - lane)
                store_part(packed, (at, lane), values, length - lane)
        if count:
            span = start, min(start + BOX_ROWS, chunk.stop)
            left = LeftRows(missing.points, rows[:count], packed)
            own = _Terms(params, left, kept[:count], kept_rough)
            _update_span(span, own, segment, scratch.plan, fresh, neg_gradient)


@inner
def _update_span(
    span: tuple[int, int],
    terms: _Terms,
    segment: Segment,
    plan: Array,
    fresh: Array,
    neg_gradient: Array,
) -> None:
    """Compute a span of the missing Gram rows, and use it while it is near the core."""
    params, missing, deltas, rough = terms
    if len(rough):
        given = RoughTerms(params.gamma, missing, rough)
        subtract_rough_sums(segment.right, span, given, fresh, neg_gradient)
    else:
        gram_block(segment.right, span, params, missing, fresh)
        _subtract_rows(span, plan, segment.slots.values, fresh, deltas, neg_gradient)


@inner
def _subtract_rows(
    span: tuple[int, int],
    plan: Array,
    cached: Array,
    fresh: Array,
    deltas: Array,
    neg_gradient: Array,
) -> None:
    """Subtract a span of each update's Gram row times its delta, and cache the fresh rows.

    The sum runs in the order of the updates, so the cache's content can't change its rounding.
    """
    n_updates, width = len(deltas), lanes_in(TILE_REGISTERS, fresh)
    first, stop = span
    for start in range(first, stop, width):
        sums, n_read = load_part(neg_gradient, start, width, stop - start), 0
        for update in range(n_updates):
            # The rows lie far apart, and the hardware can't guess which comes next.
            ahead = min(update + _LOOKAHEAD, n_updates - 1)
            slot = max(plan[_READ, ahead], plan[_WRITE, ahead])
            if slot != NOWHERE:
                for lane in range(0, width, CACHE_LINE_BYTES // cached.itemsize):
                    prefetch(cached, (slot, start + lane))
            if plan[_READ, update] != NOWHERE:
                values = load(cached, (plan[_READ, update], start), width)
            else:
                values = load(fresh, (n_read, start - first), width)
                n_read += 1
                if plan[_WRITE, update] != NOWHERE:
                    store(cached, (plan[_WRITE, update], start), values)
            sums = fma(values, full(width, -deltas[update], sums), sums)
        store_part(neg_gradient, start, sums, stop - start)
