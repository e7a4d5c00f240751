"""Memory maps: telling them from arrays, and loading their pages before they are read."""

import mmap
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from .._core.jit import Array
from .machine import memory_limit

_CACHED_SHARE = 0.5  # of the memory, which a file may take and still stay in the system's cache


def is_mapped(X: Any) -> bool:
    """Tell whether `X` is a memory map, a view of one, or CSR whose values are one."""
    if sparse.issparse(X):
        return X.format == "csr" and is_mapped(X.data)
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def stored_bytes(X: Any) -> int:
    """Return the size of an array, or of CSR's values and indices."""
    return int(X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes)


def exceeds_memory(X: Any) -> bool:
    """Tell whether `X` is a map that each pass must read from its disk."""
    return is_mapped(X) and stored_bytes(X) > _CACHED_SHARE * memory_limit()


class Prefetcher:
    """Has the system load some rows of a map, while the caller computes on others.

    A thread touches their pages, which works on any platform, and holds no memory of its own.
    """

    def __init__(self, X: Any) -> None:
        self._X, self._thread = X, threading.Thread()

    def load(self, spans: Iterable[slice]) -> None:
        """Wait for the rows that were asked for last, so that reads stay in order, and go on."""
        self.wait()
        self._thread = threading.Thread(target=self._touch, args=[spans], daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Return once the thread has left the map."""
        while self._thread.is_alive():
            self._thread.join(0.25)  # without a timeout, Windows doesn't deliver Ctrl-C

    def _touch(self, spans: Iterable[slice]) -> None:
        X = self._X
        for rows in spans:
            if sparse.issparse(X):
                values = slice(X.indptr[rows.start], X.indptr[rows.stop])
                _touch_pages(X.data[values])
                _touch_pages(X.indices[values])
            else:
                _touch_pages(X[rows])


def _touch_pages(values: Array) -> None:
    steps = (max(1, mmap.PAGESIZE // max(1, abs(stride))) for stride in values.strides)
    np.asarray(values)[tuple(slice(None, None, step) for step in steps)].copy()
