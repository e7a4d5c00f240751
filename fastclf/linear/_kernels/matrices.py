"""Work on all units' symmetric matrices at once. Each is held in its upper triangle."""

from ..._core.jit import Array, inner
from ..._core.parallel import Chunk, chunked
from ..._core.simd import fma, full, lanes_in, load_part, store_part, total

ZEROS = -1  # in place of a matrix's number


@chunked
def copy_rows(chunk: Chunk, matrices: Array, out: Array, sources: Array, targets: Array) -> None:
    """Copy a chunk of all the rows of `matrices[sources]` to `out[targets]`."""
    size, lanes = matrices.shape[1], lanes_in(2, out)
    for item in range(chunk.start, chunk.stop):
        at, row = divmod(item, size)
        source, target = sources[at], targets[at]
        for column in range(row, size, lanes):
            values = full(lanes, 0, out)
            if source != ZEROS:
                values = load_part(matrices, (source, row, column), lanes, size - column)
            store_part(out, (target, row, column), values, size - column)


@inner
def substitute(factor: Array, x: Array) -> None:
    """Overwrite `x` with the vector whose product with UᵀU it is, given the `factor` U."""
    lanes, size = lanes_in(2, x), len(x)
    for i in range(size):
        x[i] /= factor[i, i]
        for j in range(i + 1, size, lanes):
            row = load_part(factor, (i, j), lanes, size - j)
            store_part(x, j, fma(row, -x[i], load_part(x, j, lanes, size - j)), size - j)
    for i in range(size - 1, -1, -1):
        sums = full(lanes, 0, x)
        for j in range(i + 1, size, lanes):
            row = load_part(factor, (i, j), lanes, size - j)
            sums = fma(row, load_part(x, j, lanes, size - j), sums)
        x[i] = (x[i] - total(sums)) / factor[i, i]


@chunked
def solve_each(chunk: Chunk, factors: Array, vectors: Array) -> None:
    """Do `substitute` for each of `vectors`, with its factor."""
    for at in range(chunk.start, chunk.stop):
        substitute(factors[at], vectors[at])
