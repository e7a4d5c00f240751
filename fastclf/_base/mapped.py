"""Memory maps too large to convert at once, which are read a block of rows at a time."""

import math
import mmap
from typing import Any

import numpy as np

from .._core.jit import Array, read_only
from .memory import require_memory

FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_BLOCK_VALUES, _MOST_BLOCK_ROWS = 2**22, 2**16


def is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def block_rows(X: Any) -> int:
    return max(1, min(_MOST_BLOCK_ROWS, _BLOCK_VALUES // max(1, X.shape[1])))


def is_large_map(X: Any) -> bool:
    is_table = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
    return is_table and len(X) > block_rows(X) and is_mapped(X) and not np.ma.isMaskedArray(X)


class Mapped:
    """A table of any type and layout. Indexing it gives those rows as kernels want them."""

    def __init__(self, values: Array) -> None:
        self.values, self.shape, self.size = np.asarray(values), values.shape, values.size
        self.dtype = values.dtype if values.dtype in FLOATS else FLOATS[0]
        self.min, self.max = self.values.min, self.values.max

    @property
    def is_native(self) -> bool:
        """Whether kernels can read it where it lies."""
        flags = self.values.flags
        return self.values.dtype in FLOATS and flags.c_contiguous and flags.aligned

    def __getitem__(self, rows: Any) -> Array:
        values = self.values[rows]
        if not self.is_native:
            require_memory(8 * values.size, "Converting X to floats", "Use a model that streams.")
        return np.require(values, self.dtype, ["C", "A", "E"])


def most_at_once(X: Any) -> float:
    """The rows that one call of `gathered` may ask for."""
    return block_rows(X) if isinstance(X, Mapped) else math.inf


def gathered(X: Any, rows: Array, *per_row: Array) -> tuple[Any, ...]:
    """Return the arguments as they are, or from a `Mapped` just those rows, numbered anew.

    An empty array among `per_row` stays as it is.
    """
    if not isinstance(X, Mapped):
        return X, rows, *per_row
    parts = (values[rows] if len(values) else values for values in per_row)
    return read_only(X[rows]), np.arange(len(rows)), *parts
