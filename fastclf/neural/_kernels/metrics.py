"""What the metrics of a population need: its confusion matrices, and the areas under its curves."""

import numpy as np

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked


@chunked
def add_confusions(chunk: Chunk, scores: Array, codes: Array, weights: Array, out: Array) -> None:
    """Add each row's weight to `out` (members, true class, predicted class).

    `scores` are (members, classes, rows).
    """
    for member in range(chunk.start, chunk.stop):
        own, confusion = scores[member], out[member]
        for row in range(len(codes)):
            best, winner = own[0, row], 0
            for code in range(1, len(own)):
                winner = code if own[code, row] > best else winner
                best = max(best, own[code, row])
            confusion[np.uint64(codes[row]), np.uint64(winner)] += weights[row]


@chunked
def write_keys(chunk: Chunk, bits: Array, keys: Array) -> None:
    """Write `keys` (members, rows), `rank << 32 | row`, which sort as float32 scores do.

    `bits` views the scores as int32.
    """
    for member in range(chunk.start, chunk.stop):
        own, out = bits[member], keys[member]
        for row in range(len(own)):
            size = np.int64(own[row]) & 2**31 - 1
            out[row] = (-size if own[row] < 0 else size) << 32 | row


@chunked
def sum_areas(chunk: Chunk, keys: Array, positives: Array, negatives: Array, out: Array) -> None:
    """Write to `out` (members, 2) the ROC AUC and the average precision, from sorted `keys`.

    `positives` and `negatives` are each row's weight as one, and have a sum above 0. Rows of one
    score pass the threshold together.
    """
    for member in range(chunk.start, chunk.stop):
        own = keys[member]
        hits = alarms = old_hits = old_alarms = area = precisions = 0.0
        for at in range(len(own) - 1, -1, -1):
            row = np.uint32(own[at])
            hits, alarms = hits + positives[row], alarms + negatives[row]
            if at == 0 or own[at] >> 32 != own[at - 1] >> 32:
                area += (alarms - old_alarms) * (hits + old_hits) / 2
                precisions += (hits - old_hits) * hits / (hits + alarms)
                old_hits, old_alarms = hits, alarms
        out[member, 0], out[member, 1] = area / (hits * alarms), precisions / hits
