"""Whole pairs of classes as tasks, each of which is a local fit on the rows of its classes.

The classes are gathered in groups, and a task has the pairs between two groups, or within one. So
a large class is a group of its own, while small ones still fill the compiled batches.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._base.progress import no_progress
from ..._base.source import Block
from ..._core.jit import Array
from ...svm._exact.dual_coef import PairSolutions
from ...svm._exact.one_vs_one import fit_one_vs_one
from ...svm._exact.pair_options import OneVsOneOptions
from ...svm._exact.training import RowCosts, in_local_order, training_rows
from .._graph import Layer
from .job import Job
from .rows import ClusterRows, Picked, joined

MOST_TASK_BYTES = 2**28  # of a pair's rows

_USUAL_GROUPS, _LEAST_GROUP_ROWS = 32, 2048


class _Solved(NamedTuple):
    """One task's part of `PairSolutions`."""

    pairs: Array
    weights: dict[int, Array]
    coef: Array  # those that aren't zero,
    coef_rows: Array  # their rows in `dual_coef`,
    places: Array  # and their places among the task's rows


def solve_as_tasks(
    job: Job,
    rows: ClusterRows,
    data: RowCosts,
    options: OneVsOneOptions,
    solutions: PairSolutions,
    is_wanted: Array,
) -> None:
    """Solve the pairs that are wanted."""
    if not len(wanted := np.flatnonzero(is_wanted)):
        return
    group_of, gather = _groups(solutions.sizes, rows.row_bytes), Layer("group", rows.graph)
    shares = list(_by_groups(wanted, group_of[solutions.first], group_of[solutions.second]))
    row_groups = np.where(data.costs > 0, group_of[data.codes], -1)
    used = np.unique(np.concatenate([groups for groups, _ in shares]))
    members = {group: np.flatnonzero(row_groups == group) for group in used}
    chunks = rows.read_once(gather)
    blocks = {group: gather.add(joined, *chunks.pieces(gather, members[group])) for group in used}
    layer = Layer("pairs", gather.graph)
    sent, shared = options._replace(n_jobs=1, advance=no_progress), layer.share(job)
    # A pair may take twenty times as long as others.
    tasks = [
        layer.queue(_solve_pairs, Picked.of(pairs), sent, shared, *map(blocks.get, groups))
        for groups, pairs in shares
    ]
    results = layer.compute(tasks, tasks, lambda: options.advance(len(wanted) / len(tasks)))

    column_of = np.empty(len(data.codes), np.intp)
    column_of[solutions.rows] = np.arange(len(solutions.rows))
    for (groups, pairs), solved in zip(shares, results, strict=True):
        own_rows = np.concatenate([members[group] for group in groups])
        solutions.dual_coef[solved.coef_rows, column_of[own_rows[solved.places]]] = solved.coef
        solutions.pairs[pairs], solutions.is_open[pairs] = solved.pairs, False
        solutions.weights.update(solved.weights)
    options.advance(0, violation=float(solutions.pairs["violation"].max()))


def _by_groups(pairs: Array, first: Array, second: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each task's one or two groups, and its `pairs`, given the groups of all pairs."""
    groups = np.sort([first[pairs], second[pairs]], axis=0)
    order = np.lexsort(groups)
    for own in np.split(order, np.flatnonzero(np.diff(groups[:, order]).any(axis=0)) + 1):
        yield np.unique(groups[:, own[0]]), pairs[own]


def _groups(sizes: Array, row_bytes: float) -> Array:
    """Return each class's group. Classes of about one size go together, the largest first."""
    most = max(sizes.sum() / _USUAL_GROUPS, _LEAST_GROUP_ROWS)
    most = min(most, MOST_TASK_BYTES / 2 / row_bytes)
    group_of, group, n_rows = np.empty(len(sizes), np.intp), 0, 0
    for code in np.argsort(-sizes, kind="stable"):
        if n_rows + sizes[code] > most:
            group, n_rows = group + 1, 0
        group_of[code], n_rows = group, n_rows + sizes[code]
    return group_of


def _solve_pairs(picked: Picked, options: OneVsOneOptions, job: Job, *blocks: Block) -> _Solved:
    X, codes, weights, n_classes, *_ = Block.joined(blocks)
    data = training_rows(codes, job.class_weight, weights, job.C)
    settings = job.on_own_clock(options.settings)
    is_wanted = np.zeros(n_classes * (n_classes - 1) // 2, bool)
    is_wanted[numbers := picked.places] = True
    with job.cached_matrix(X, [len(own) for own in data.by_class if len(own)]) as matrix:
        matrix, data = in_local_order(matrix, data, 1)
        own = fit_one_vs_one(matrix, data, options._replace(settings=settings), is_wanted)
    at = np.nonzero(own.dual_coef)
    return _Solved(own.pairs[numbers], own.weights, own.dual_coef[at], at[0], own.rows[at[1]])
