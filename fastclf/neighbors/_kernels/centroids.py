"""Distances from sparse rows to dense centres, at the cost of the stored values."""

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr


@chunked
def add_changes(
    chunk: Chunk, X: Csr, centres: Array, scales: Array, power: int, out: Array
) -> None:
    """Turn `out` (rows, classes) from the distances of a row of zeros into those of `X`.

    A distance is Σ scale |x - centre|^power, with power 1 or 2. `centres` is (columns, classes).
    """
    for row in range(chunk.start, chunk.stop):
        sums = out[row]
        for position in range(X.indptr[row], X.indptr[row + 1]):
            x, scale = X.data[position], scales[X.indices[position]]
            own = centres[X.indices[position]]
            for i in range(len(sums)):
                change = x * (x - 2 * own[i]) if power == 2 else abs(x - own[i]) - abs(own[i])
                sums[i] += scale * change
