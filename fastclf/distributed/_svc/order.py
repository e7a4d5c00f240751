"""Keeping a chunk's rows in the order of its first reading, by which the client numbers them.

Dask computes a chunk again for each pass, or after a worker's death, and a shuffle then gives its
rows in another order.
"""

from typing import NamedTuple

import numpy as np
from pandas.util import hash_array
from scipy import sparse

from ..._base.source import Block
from ..._core.jit import Array
from ..._core.rows import Matrix
from ...svm._gram.reuse import fingerprint


class RowOrder(NamedTuple):
    """Hashes of a whole block, and of each row."""

    whole: list[tuple[int, bytes]]
    by_row: Array

    @classmethod
    def of(cls, block: Block) -> "RowOrder":
        return cls(_fingerprints(block), _row_hashes(block))

    def restore(self, block: Block) -> Block:
        """Return the block with its rows where they first were."""
        if _fingerprints(block) == self.whole:
            return block
        if len(block.codes) == len(self.by_row):
            block = block.take(_row_hashes(block).argsort()[self.by_row.argsort().argsort()])
        if _fingerprints(block) != self.whole:
            raise ValueError(
                "A chunk of X had other rows when it was read again, as after a random step "
                "without a seed. Seed that step, or persist X."
            )
        return block


def arrays_of(X: Matrix) -> tuple[Array, ...]:
    """Return the arrays that hold a dense or CSR table."""
    return (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)


def _fingerprints(block: Block) -> list[tuple[int, bytes]]:
    values, *indices = arrays_of(block.X)
    # Picking rows may change the width of their indices.
    arrays = values, block.weights, *(own.astype(np.int64) for own in (block.codes, *indices))
    return list(map(fingerprint, arrays))


def _row_hashes(block: Block) -> Array:
    """Sum each row's bits with random factors, modulo 2⁶⁴."""
    X, tags = block.X, hash_array(hash_array(block.weights) + block.codes.astype(np.uint64))
    if sparse.issparse(X):
        terms = hash_array(hash_array(X.data) + X.indices.astype(np.uint64))
        return tags + np.diff(np.append(np.uint64(0), terms.cumsum())[X.indptr])
    words = X.view(np.uint16) if X.itemsize > 1 else X
    return tags + np.einsum("ij,j->i", words, hash_array(np.arange(1, words.shape[1] + 1)))
