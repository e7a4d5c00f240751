"""The one pass in which the client learns what it needs of the rows, to set up their matrix."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._base.source import Block, merge
from ..._base.weights import class_weights, require_some_weight
from ..._core.jit import Array
from ...svm._gram.variance import Spread
from .._source import DaskSource
from .order import RowOrder, arrays_of

_SAMPLED_VALUES, _LEAST_SAMPLED_ROWS = 2**18, 256


class Survey(NamedTuple):
    """Of one chunk, or of all. The last two leave out the rows and classes of weight zero."""

    codes: Array
    weights: Array
    orders: list[RowOrder]  # of each chunk
    n_bytes: int
    used_columns: Array  # if the rows are sparse
    sample: Block
    spread: Any  # a `Spread`, if gamma needs one


def survey(model: Any, source: DaskSource) -> Survey:
    """Survey the rows for `model`."""
    each = np.arange(source.n_classes)
    is_used = class_weights(model.class_weight, model.classes_, each, source.weight_sums) > 0
    require_some_weight(is_used * source.weight_sums)
    n_sampled = max(_LEAST_SAMPLED_ROWS, _SAMPLED_VALUES * source.shape[0] // max(source.size, 1))
    step = source.reweighted(is_used).n_weighted // n_sampled + 1
    layer, settings = source.layer("survey"), (is_used, step, model.gamma == "scale")
    tasks = [source.add(layer, at, _of_chunk, *settings) for at in range(len(source.counts))]
    codes, weights, orders, n_bytes, columns, samples, spreads = zip(
        *source.run(layer, tasks), strict=True
    )
    return Survey(
        np.concatenate(codes),
        np.concatenate(weights),
        [own for (own,) in orders],
        sum(n_bytes),
        np.unique(np.concatenate(columns)),
        Block.joined(samples),
        functools.reduce(merge, spreads) if model.gamma == "scale" else None,
    )


def _of_chunk(is_used: Array, step: int, needs_spread: bool, block: Block) -> Survey:
    X, used = block.X, block._replace(weights=block.weights * is_used[block.codes])
    return Survey(
        block.codes,
        block.weights,
        [RowOrder.of(block)],
        sum(own.nbytes for own in arrays_of(X)),
        np.unique(X.indices) if sparse.issparse(X) else np.empty(0, int),
        block.take(np.flatnonzero(used.weights)[::step]),
        Spread.of_block(used) if needs_spread else None,
    )
