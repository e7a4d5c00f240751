"""What depends on the kind of labels. `split` has bodies for classes, and `tags` for tags."""

from typing import Any

from ..._core.jit import Array
from .state import NodeStats, Splitter


def sum_terms(
    tags: Any, splitter: Splitter, class_weights: Array, weight: float, owner: int
) -> Any:
    """Return the `NodeStats.term_sum` of the node that `owner` begins, which has that `weight`."""


def find_splits(
    tags: Any,
    splitter: Splitter,
    node: NodeStats,
    owner: int,
    worker: int,
    room: int,
    splits: Array,
    goal: float,
) -> None:
    """Fill the `splits`, which name their columns, for the open node of `owner`.

    If the `goal` is NaN, a long column may be searched only coarsely. Otherwise each is searched
    exactly, wherever it might reach that score. One that is sure to lose may get a score of -inf.
    """
