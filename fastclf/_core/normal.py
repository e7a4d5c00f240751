"""Products with ZᵀWZ, for data too wide to hold that matrix."""

from .jit import Array
from .parallel import Chunk, chunked
from .rows import Matrix, add_one, dot_one


@chunked
def add_normal_product(
    chunk: Chunk, X: Matrix, weights: Array, vector: Array, bias: float, sums: Array
) -> None:
    """Add Σ weight (x·vector + bias) [x, 1] over a chunk of rows to `sums[chunk.number]`."""
    own, total = sums[chunk.number], 0.0
    for row in range(chunk.start, chunk.stop):
        if weights[row]:
            step = weights[row] * (dot_one(X, row, vector) + bias)
            add_one(X, row, step, own)
            total += step
    own[X.shape[1]] += total
