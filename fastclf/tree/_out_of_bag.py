"""Each training row's votes from the trees that lack it."""

from collections.abc import Iterator

import numpy as np

from .._base.inputs import as_matrix
from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.source import Block
from .._base.table import WIDENED_VALUES, Table
from .._base.threads import NJobs
from .._core.jit import Array
from .._core.rows import Matrix
from ._bootstrap import Bootstrap, by_tree
from ._trees import Trees, add_votes

_MOST_MARKS = 2**24  # of rows in trees, that are held at once


def votes(trees: Trees, bootstraps: list[Bootstrap], block: Block, start: int = 0) -> Array:
    """Return the summed votes for a block of the training rows from `start` on."""
    *_, (_, sums) = running_votes(trees, bootstraps, block.X, block.n_jobs, start=start)
    return sums


def running_votes(
    trees: Trees,
    bootstraps: list[Bootstrap],
    X: Matrix | Table,
    n_jobs: NJobs,
    most_trees: float = np.inf,
    start: int = 0,
) -> Iterator[tuple[int, Array]]:
    """Yield a number of trees with their summed votes, up to all of them.

    The votes are (rows, classes), or (rows, 2, tags).
    """
    require_room_for_votes(X.shape[0], trees.n_classes * (1 + 2 * trees.has_tags))
    n_votes = np.zeros((X.shape[0] * trees.has_tags, 1))
    forest, sums = trees.for_kernels(), np.zeros((X.shape[0], trees.n_classes))
    samples = list(zip(by_tree(bootstraps), trees.seeds, strict=True))
    most_rows = WIDENED_VALUES / X.shape[1] if isinstance(X, Table) else np.inf
    for group in slices(len(samples), most=min(most_trees, _MOST_MARKS / len(sums))):
        in_bag = np.empty((group.stop - group.start, len(sums)), bool)
        for (bootstrap, seed), out in zip(samples[group], in_bag, strict=True):
            bootstrap.write_in_bag(seed, out, start)
        for span in slices(len(sums), most=most_rows):
            rows, marks = as_matrix(X[span]) if isinstance(X, Table) else X, in_bag[:, span].copy()
            add_votes(forest, rows, sums[span], n_jobs, (group.start, group.stop), marks)
        if trees.has_tags:
            n_votes[:, 0] += np.count_nonzero(~in_bag, axis=0)
            yield group.stop, np.stack([np.maximum(n_votes - sums, 0), sums], axis=1)
        else:
            yield group.stop, sums


def has_votes(sums: Array) -> Array:
    """Mark the rows that some tree lacks."""
    return sums.reshape(len(sums), -1).max(axis=1) > 0


def are_right(sums: Array, truth: Array) -> Array:
    """Mark the rows whose votes elect their class code, or all codes of their tags."""
    return (sums.argmax(axis=1) == truth).reshape(len(sums), -1).all(axis=1)


def require_room_for_votes(n_rows: int, n_classes: int) -> None:
    require_memory(16 * n_rows * n_classes, "The out-of-bag votes", "Pass oob_score=False.")
