"""The transpose of a block of a matrix, in registers."""

from typing import Any

from numba.core import cgutils
from numba.extending import intrinsic

from ...._core.jit import Array, inline
from ...._core.simd import load, pick, store

SIDE = 8  # of a block, on any CPU: LLVM splits its rows for narrower registers


@inline
def transpose_block(matrix: Array, row: int, column: int, out: Array, at: tuple[int, int]) -> None:
    """Write the transpose of the block at (`row`, `column`) to `out`, from `at` on."""
    columns = _transposed(
        (
            load(matrix, (row, column), SIDE),
            load(matrix, (row + 1, column), SIDE),
            load(matrix, (row + 2, column), SIDE),
            load(matrix, (row + 3, column), SIDE),
            load(matrix, (row + 4, column), SIDE),
            load(matrix, (row + 5, column), SIDE),
            load(matrix, (row + 6, column), SIDE),
            load(matrix, (row + 7, column), SIDE),
        )
    )
    for i in range(SIDE):
        store(out, (at[0] + i, at[1]), columns[i])


@intrinsic
def _transposed(_: Any, rows: Any) -> Any:
    """Transpose a square of vectors, by as many perfect shuffles as its side has bits."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors, half = cgutils.unpack_tuple(builder, values[0]), SIDE // 2
        woven = [lane + side for lane in range(SIDE) for side in (0, SIDE)]
        for _ in range(half.bit_length()):
            vectors = [
                pick(builder, upper, lanes, lower)
                for upper, lower in zip(vectors[:half], vectors[half:], strict=True)
                for lanes in (woven[:SIDE], woven[SIDE:])
            ]
        return context.make_tuple(builder, rows, vectors)

    return rows(rows), emit
