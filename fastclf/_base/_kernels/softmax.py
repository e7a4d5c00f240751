"""From logarithms, up to a constant in each row, to probabilities."""

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked
from ..._core.simd import full, lanes_in, load_part, store_part, total, where
from ..._core.vmath import exp_nonpositive

_ONE_BIT_MORE = 1 + 2.0**-52


@chunked
def softmax_rows(chunk: Chunk, logs: Array, predictions: Array, shares: Array) -> None:
    """Write `shares` (rows, classes). No class of a row has a larger log than its prediction.

    Where rounding ties an earlier class with the predicted one, that one is lifted by the last bit.
    """
    lanes, n_classes = lanes_in(1, logs), logs.shape[1]
    for row in range(chunk.start, chunk.stop):
        own, out, best = logs[row], shares[row], predictions[row]
        sums = full(lanes, 0, logs)
        for start in range(0, n_classes, lanes):
            count = n_classes - start
            gap = load_part(own, start, lanes, count) - own[best]
            root = exp_nonpositive(where(gap < 0, gap, 0) * 0.5)  # whose square reaches 1e-308
            store_part(out, start, root * root, count)
            sums += load_part(out, start, lanes, count)
        largest, is_tied = 1 / total(sums), False
        for start in range(0, n_classes, lanes):
            count = n_classes - start
            store_part(out, start, load_part(out, start, lanes, count) * largest, count)
        for earlier in range(best):
            is_tied |= out[earlier] == largest
        if is_tied:
            out[best] *= _ONE_BIT_MORE
