"""The cache of Gram rows, which the solver's caller creates and may keep from solve to solve."""

import numpy as np

from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.simd import aligned_empty
from ..._core.tile import tile_width
from .._gram._kernels.blocks import PrecomputedColumns
from .._gram.kernel_matrix import KernelMatrix
from .._gram.locality import LEAST_BOXED_ROWS, bounding_boxes
from ._kernels.update import NOWHERE, CachedMatrix, Segment, Slots


class RowCache:
    """Some columns of a kernel matrix, with up to `n_bytes` of their rows. LIBSVM's Q and Cache.

    Its `columns` are the variables of the problems that it serves. They come in segments, each
    with cached rows of its own, so one segment can stay while another is replaced:

        cache.divide(len(first), len(second))
        cache.push(pool, first)
        cache.push(pool, second)
        ...  # solve any number of problems
        cache.pop()
        cache.push(pool, third)  # no longer than `second`

    The columns must be distinct rows of the data, as int64. What is cached never changes a result.
    """

    def __init__(self, matrix: KernelMatrix, n_bytes: float) -> None:
        self.matrix, self._n_bytes = matrix, n_bytes
        self.segments: list[Segment] = []
        self._columns: list[Array] = []  # of each segment
        self._memory = np.empty(0, matrix.dtype)
        self._shares: list[Array] = []  # of the memory, for each segment

    @classmethod
    def in_halves(
        cls,
        pool: ThreadPool,
        matrix: KernelMatrix,
        n_bytes: float,
        columns: Array,
        other: KernelMatrix | None = None,
    ) -> "RowCache":
        """Return a cache of two segments, as a pair's is, for which the kernels are compiled."""
        cache, halves = cls(matrix, n_bytes), np.array_split(columns, 2)
        cache.divide(*map(len, halves))
        for half in halves:
            cache.push(pool, half, other)
        return cache

    @property
    def columns(self) -> Array:
        """The row of the data that each column stands for."""
        return np.concatenate(self._columns)

    @property
    def n_columns(self) -> int:
        return sum(map(len, self._columns))

    def divide(self, *sizes: int) -> None:
        """Drop all segments, and share the memory between new ones of up to `sizes` columns."""
        self.segments, self._columns, self._shares = [], [], []
        widths, dtype = [self._row_width(size) for size in sizes], self.matrix.dtype
        n_slots = int(min(self._n_bytes / (sum(widths) * dtype.itemsize), sum(sizes)))
        if self.matrix.form is PrecomputedColumns:
            n_slots = 0
        if len(self._memory) < n_slots * sum(widths):
            del self._memory  # or both would be held at once
            self._memory = aligned_empty(n_slots * sum(widths), dtype)
        start = 0
        for width in widths:
            self._shares.append(self._memory[start : start + n_slots * width])
            start += n_slots * width

    def push(self, pool: ThreadPool, columns: Array, other: KernelMatrix | None = None) -> None:
        """Add a segment of `columns`, with no rows cached, in the next share of the memory.

        For updates alone, they may be rows of some `other` matrix in the same layout.
        """
        memory, width = self._shares[len(self.segments)], self._row_width(len(columns))
        n_slots = min(len(memory) // width, self.matrix.n_rows)
        right = (other or self.matrix).pack_right(pool, columns)
        boxes = np.empty((0, 0, 0), memory.dtype)
        if self.matrix.is_ordered and len(columns) >= LEAST_BOXED_ROWS:
            n_slots, boxes = 0, bounding_boxes(pool, right, len(columns))
        slots = Slots(
            values=memory[: n_slots * width].reshape(n_slots, width),
            slot_of=np.full(self.matrix.n_rows, NOWHERE, np.int32),
            owner=np.full(n_slots, NOWHERE),
            is_pinned=np.zeros(n_slots, bool),
            cursor=np.zeros(1, np.int64),
        )
        self.segments.append(Segment(len(columns), right, slots, boxes))
        self._columns.append(columns)

    def pop(self) -> None:
        """Drop the last segment."""
        del self.segments[-1], self._columns[-1]

    def unpin(self) -> None:
        """Let any row be evicted: the next problem has other free variables."""
        for segment in self.segments:
            segment.slots.is_pinned[:] = False

    def restricted(
        self, pool: ThreadPool, kept: Array, n_slots: int, matrix: KernelMatrix
    ) -> "RowCache":
        """Return a cache of only `columns[kept]`, for rising `kept`, in memory taken from this one.

        It has up to `n_slots` rows of `matrix`, which is this one's in either precision, and is
        valid until this one is next used.
        """
        cache, start = RowCache(matrix, 0), 0
        for segment, columns, share in zip(
            self.segments, self._columns, self._shares, strict=False
        ):
            first, stop = kept.searchsorted([start, start + segment.size])
            n_values = (
                n_slots * cache._row_width(stop - first) * matrix.dtype.itemsize // share.itemsize
            )
            cache._shares.append(_lend(segment.slots, share, n_values).view(matrix.dtype))
            cache.push(pool, columns[kept[first:stop] - start])
            start += segment.size
        return cache

    def for_kernels(self, negligible: float = 0.0, is_rough: bool = False) -> CachedMatrix:
        """View the cache as the compiled steps take it."""
        params, points = self.matrix.params, self.matrix.points
        return CachedMatrix(params, points, tuple(self.segments), negligible, is_rough)

    def _row_width(self, n_columns: int) -> int:
        """Pad to an odd number of panels, so a strip of many rows spreads over the CPU's cache."""
        width = tile_width(self.matrix.dtype)
        return (-(-n_columns // width) | 1) * width


def _lend(slots: Slots, memory: Array, n_values: int) -> Array:
    """Return the last `n_values` of a segment's memory, or all, and empty the slots among them."""
    start = max(0, len(memory) - n_values)
    first = start // slots.values.shape[1]
    evicted = slots.owner[first:]
    slots.slot_of[evicted[evicted != NOWHERE]] = NOWHERE
    evicted[:], slots.is_pinned[first:] = NOWHERE, False
    return memory[start:]
