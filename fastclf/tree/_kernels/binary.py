"""Columns of two values, as one-hot codes are. Each is a bit of a word, and has only one split."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.simd import VectorType, broadcast, full, lanes_in, load_part, total, where
from .state import NodeStats, Samples, TreeParams, is_allowed, side_score

WORD_BITS = 64


@chunked
def pack_bits(chunk: Chunk, ranks: Array, columns: Array, words: Array) -> None:
    """Write the `ranks` of those `columns` to `words` (words, rows), which are zeros."""
    for bit, column in enumerate(columns):
        own = words[bit // WORD_BITS, chunk.start : chunk.stop]
        values = ranks[column, chunk.start : chunk.stop]
        for i in range(len(own)):
            own[i] |= np.int64(values[i]) << bit % WORD_BITS


@intrinsic
def _has_any(_: Any, words: Any, mask: Any) -> Any:
    """Tell which lanes of a vector of integers have any bit of the `mask`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = builder.and_(values[0], broadcast(builder, values[1], words.lanes))
        return builder.icmp_unsigned("!=", common, common.type(None))

    return VectorType(types.boolean, words.lanes)(words, words.dtype), emit


@inline
def search_binary(
    samples: Samples, params: TreeParams, node: NodeStats, bit: int, side_sums: Array
) -> float:
    """Return the score of a column that varies in the node. A pass sums two classes."""
    words, mask = samples.words[bit >> 6], 1 << (bit & WORD_BITS - 1)
    n_classes, lanes = len(node.class_weights), lanes_in(1, side_sums)
    left, right = side_sums[0, :n_classes], side_sums[1, :n_classes]
    for label in range(0, n_classes, 2):
        first = second = full(lanes, 0, side_sums)
        for at in range(node.start, node.stop, lanes):
            count = node.stop - at
            is_set = _has_any(load_part(words, at, lanes, count), mask)
            weights = where(is_set, load_part(samples.weights, at, lanes, count), 0)
            labels = full(lanes, load_part(samples.labels, at, lanes, count), side_sums)
            first += where(labels == label, weights, 0)
            second += where(labels == label + 1, weights, 0)
        side_sums[1, label], side_sums[1, label + 1] = total(first), total(second)
    for label in range(n_classes):
        left[label] = max(node.class_weights[label] - right[label], 0)
    n_left = 0
    for word in words[node.start : node.stop if params.min_samples_leaf > 1 else node.start]:
        n_left += word & mask == 0
    left_score, left_weight = side_score(left, params.is_entropy)
    right_score, right_weight = side_score(right, params.is_entropy)
    may_split = is_allowed(params, node, n_left, min(left_weight, right_weight))
    return left_score + right_score if may_split else -math.inf
