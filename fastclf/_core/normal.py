"""Products with ZᵀWZ, for data too wide to hold that matrix; adding up partial sums."""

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


@chunked
def add_partial_sums(chunk: Chunk, parts: Array, targets: Array, out: Array) -> None:
    """Add a chunk of the columns of each row of `parts`, in turn, to its target row of `out`."""
    for part in range(len(parts)):
        values = parts[part, chunk.start : chunk.stop]
        sums = out[targets[part], chunk.start : chunk.stop]
        for column in range(len(values)):
            sums[column] += values[column]
