"""The network's graph: each column's parents, beside the class.

The learnt one is tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt, "Bayesian network
classifiers", 1997): the spanning tree that maximises Σ I(child; parent | class).
"""

import graphlib
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from .._base.slicing import slices
from .._base.threads import NJobs, pool_for
from .._core.jit import Array
from ._columns import by_position, positions
from ._kernels.tables import TableLayout, mutual_information
from ._tables import Parents, view_table

_MOST_PARENTS = 30
_CHUNK_PAIRS = 16


def given_parents(structure: Mapping[Any, Any], names: list[Any]) -> Parents:
    """Check the user's dict from a column to its parents, and return the graph."""
    parents: Parents = [()] * len(names)
    for child, keys in by_position(structure, names, "structure").items():
        keys = [keys] if isinstance(keys, str | Integral) else list(keys)
        parents[child] = tuple(sorted(set(positions(keys, names, "structure"))))
        if len(parents[child]) > _MOST_PARENTS:
            raise ValueError(f"Column {names[child]!r} has over {_MOST_PARENTS} parents.")
    try:
        topological_order(parents if structure else [])
    except graphlib.CycleError as error:
        cycle = " → ".join(repr(names[column]) for column in error.args[1])
        raise ValueError(f"structure must have no cycle, but has {cycle}.") from None
    return parents


def topological_order(parents: Parents) -> list[int]:
    """Return the columns, each after its parents. Raise `graphlib.CycleError` for a cycle."""
    return list(graphlib.TopologicalSorter(dict(enumerate(parents))).static_order())


def edges_of(parents: Parents) -> list[tuple[int, int]]:
    """Return each (parent, child)."""
    return [(parent, child) for child, its_parents in enumerate(parents) for parent in its_parents]


def chow_liu_tree(pairs: TableLayout, counts: Array, n_jobs: NJobs) -> tuple[Parents, Array]:
    """Grow the tree from column 0 by Prim's method. Also return its conditional tables' counts."""
    n_columns = len(pairs.n_levels)
    n_pairs = len(pairs.scopes) - n_columns
    information = _pairwise_information(pairs, n_pairs, counts, n_jobs)
    first, second = pairs.scopes[:n_pairs].T
    pair_of = np.full((n_columns, n_columns), n_pairs)
    pair_of[first, second] = pair_of[second, first] = np.arange(n_pairs)

    parents: Parents = [()] * n_columns
    tables = [view_table(pairs, n_pairs + column, counts) for column in range(n_columns)]
    best, best_parents = information[pair_of[0]], np.zeros(n_columns, int)
    is_outside = np.arange(n_columns) > 0
    for _ in range(n_columns - 1):
        child = int(np.where(is_outside, best, -np.inf).argmax())
        is_outside[child], parent = False, int(best_parents[child])
        if best[child] > 0:
            table = view_table(pairs, pair_of[parent, child], counts)
            parents[child] = (parent,)
            tables[child] = table if parent < child else table.swapaxes(0, 1)
        with_child = information[pair_of[child]]
        best_parents[with_child > best], best = child, np.maximum(best, with_child)
    return parents, np.concatenate(tables, axis=None).reshape(-1, counts.shape[1])


def _pairwise_information(pairs: TableLayout, n_pairs: int, counts: Array, n_jobs: NJobs) -> Array:
    """Return each pair's mutual information given the class, and then a 0 for the diagonal."""
    information, work = np.zeros(n_pairs + 1), 100 * counts.size
    largest = counts.shape[1] * np.diff(pairs.starts).max()
    pool = pool_for(n_jobs, work)
    for span in slices(n_pairs, 100 * largest):
        count = span.stop - span.start
        mutual_information(pool, count, _CHUNK_PAIRS, span.start, pairs, counts, information)
    weight_sum = counts[pairs.starts[n_pairs] :].sum() / len(pairs.n_levels)
    # Rounding must not decide between equally good edges.
    return np.round(information / (weight_sum or 1), 11)
