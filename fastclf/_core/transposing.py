"""The transpose of a block of a matrix, in registers."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from .jit import Array, inline
from .simd import VectorType, emit_load, pick, store

SIDE = 8  # of a block, on any CPU: LLVM splits its rows for narrower registers


@inline
def transpose_block(matrix: Array, row: int, column: int, out: Array, at: tuple[int, int]) -> None:
    """Write the transpose of the block at (`row`, `column`) to `out`, from `at` on."""
    columns = load_columns(matrix, row, column, SIDE)
    for i in range(SIDE):
        store(out, (at[0] + i, at[1]), columns[i])


@intrinsic(prefer_literal=True)
def load_columns(_: Any, matrix: Any, row: Any, column: Any, side: Any) -> Any:
    """Return a square block's columns, by as many perfect shuffles as its `side` has bits."""
    if not isinstance(side, types.IntegerLiteral):
        return None
    size, half = side.literal_value, side.literal_value // 2
    vector, index = VectorType(matrix.dtype, size), types.UniTuple(types.intp, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, top, left, _ = values
        starts = [[builder.add(top, top.type(i)), left] for i in range(size)]
        places = [context.make_tuple(builder, index, start) for start in starts]
        vectors = [
            emit_load(context, builder, vector, (matrix, index), (array, at)) for at in places
        ]
        woven = [lane + second for lane in range(size) for second in (0, size)]
        for _ in range(half.bit_length()):
            vectors = [
                pick(builder, upper, lanes, lower)
                for upper, lower in zip(vectors[:half], vectors[half:], strict=True)
                for lanes in (woven[:size], woven[size:])
            ]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(vector, size)(matrix, types.intp, types.intp, side), emit
