"""Iterative parameter mixing: how rows are dealt into shards, and how shards are averaged.

In each round, a copy of the model trains on each shard, and all then go on from the copies' mean
(McDonald, Hall and Mann, "Distributed training strategies for the structured perceptron", 2010).
The perceptron's round is an epoch.

On threads, a shard is a range of the shuffled rows (`shard_ranges`). Those are equally long, so
their mean is plain (`mix_in_place`). On a cluster, rows are shuffled into blocks only once, so a
shard is some whole blocks (`deal_blocks`), and counts by its share of the rows (`mix_copies`).
"""

import copy
from collections.abc import Sequence
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from .._core.jit import Array
from .stopping import Plateau

_CURVES = "loss_curve_", "mistake_curve_"


class Mixable(Protocol):
    """What an estimator adds to `partial_fit`, to be trained by mixing on a cluster."""

    loss_curve_: list[float]
    t_: float

    def _mix_shards(self, start: Self, shards: Sequence[Self], shares: Array) -> None:
        """Become the mean of the `shards`, which each went on from `start`.

        `self` is a copy of the first shard, with the curves of `start` and this round's loss.
        """

    def _end_mixed_epoch(self, plateau: Plateau, losses: list[float]) -> tuple[Plateau, bool]:
        """Adapt the rate as a local fit does. Return the plateau, and whether to stop.

        `losses` are those of this fit, without any from before a warm start.
        """


Model = TypeVar("Model", bound=Mixable)


def shard_ranges(n_rows: int, n_shards: int) -> Array:
    """Return the start and stop of each shard, (shards, 2). Their lengths differ by at most 1."""
    return (np.arange(n_shards)[:, None] + (0, 1)) * n_rows // n_shards


def mix_in_place(weights: Array) -> None:
    """Replace each shard's weights, along the first axis, by the mean of them all."""
    weights[:] = weights.mean(axis=0, dtype=np.float64)


def deal_blocks(block_sizes: Array, n_shards: int) -> list[Array]:
    """Deal the blocks that have rows to up to `n_shards`. Return each shard's block numbers."""
    blocks = np.flatnonzero(block_sizes)
    return [blocks[first::n_shards] for first in range(min(n_shards, len(blocks)))]


def mix_copies(start: Model, copies: Sequence[Model], block_sizes: Sequence[Array]) -> Model:
    """Return the mean of the `copies`, which each went on from `start` with empty curves.

    `block_sizes` has, for each copy, the rows of each of its calls of `partial_fit`.
    """
    mixed = with_curves(copies[0], start)
    losses = np.concatenate([own.loss_curve_ for own in copies])
    mixed.loss_curve_.append(float(np.average(losses, weights=np.concatenate(block_sizes))))
    mixed.t_ = start.t_ + sum(own.t_ - start.t_ for own in copies)
    n_rows = np.array([sizes.sum() for sizes in block_sizes])
    mixed._mix_shards(start, copies, n_rows / n_rows.sum())
    return mixed


def end_epoch(
    mixed: Mixable, plateau: Plateau, tol: float | None, n_epochs: int
) -> tuple[Plateau, bool]:
    """Show the `mixed` model its last loss. Return the new plateau, and whether to stop."""
    losses = mixed.loss_curve_[-n_epochs:]
    return mixed._end_mixed_epoch(plateau.after(losses[-1], tol), losses)


def with_curves(model: Model, other: Model | None) -> Model:
    """Copy `model`, with the curves of `other`, or with empty ones."""
    model = copy.copy(model)
    for name in _CURVES:
        if hasattr(model, name):
            setattr(model, name, list(getattr(other, name, [])))
    return model


def weighted_sum(items: Sequence[Any], factors: Any) -> Any:
    """Return Σ factor × item, for arrays and for lists and named tuples of them."""
    if isinstance(first := items[0], np.ndarray):
        return np.einsum("i,i...", factors, items).astype(first.dtype)
    sums = [weighted_sum(own, factors) for own in zip(*items, strict=True)]
    return first._make(sums) if hasattr(first, "_make") else type(first)(sums)
