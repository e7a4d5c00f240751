"""Keeping what a model builds from its support vectors or centres, between predictions."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..._base.state import derived
from ..._core.jit import Array, read_only
from ..._core.parallel import ThreadPool
from ..._core.rows import Matrix
from ._kernels.checksum import checksum

Built = TypeVar("Built")


def reuse(
    model: Any, build: Callable[..., Built], pool: ThreadPool, rows: Matrix, *settings: Any
) -> Built:
    """Return `build(pool, rows, *settings)`, or the last call's result if nothing has changed.

    That result holds both views of `rows` and values computed from them, such as norms. An edit
    in place would reach only the views, so a checksum looks for one. A model keeps one result.
    """
    arrays = (rows,) if isinstance(rows, np.ndarray) else (rows.data, rows.indices, rows.indptr)
    kept = derived(model, _nothing_kept, *arrays)
    key = build, *settings, *map(fingerprint, arrays)
    if (built := kept.get(key)) is None:
        kept.clear()
        built = kept[key] = build(pool, rows, *settings)
    return built


def _nothing_kept(*arrays: Array) -> dict[Any, Any]:
    return {}


def fingerprint(array: Array) -> tuple[int, bytes]:
    """Return a checksum of the array's whole 64-bit words, and the bytes that are left."""
    content = array.ravel("K").view(np.uint8)
    end = len(content) - len(content) % 8
    return checksum(read_only(content[:end].view(np.uint64))), content[end:].tobytes()
