"""A network's conditional probability tables P(column | parents, class), and their counts.

`_kernels.tables` says how they are laid out.
"""

import numpy as np

from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.source import Block
from .._base.threads import NJobs, pool_for
from .._core.jit import Array
from ._kernels.bins import add_by_group
from ._kernels.tables import (
    CodedRows,
    Shares,
    TableLayout,
    add_log_probs,
    count_entries,
    count_levels,
    divide_tables,
    smooth,
)

Parents = list[tuple[int, ...]]  # each column's, in rising order

_LOG_ZERO = -1e6  # for a value that no row has had. Infinity would make NaN of a sum.
_LOOKUP_WORK = 20  # of finding one row's entry in one table
_CACHED_ENTRIES = 2**18
_CHUNK_LOOKUPS, _CHUNK_ROWS = 4096, 256


def conditional_layout(parents: Parents, n_levels: Array, n_classes: int) -> TableLayout:
    """Lay out a table for each column, over its parents and itself."""
    scopes = np.full((len(parents), 1 + max(map(len, parents))), -1)
    scopes[:, -1] = np.arange(len(parents))
    for child, its_parents in enumerate(parents):
        if its_parents:
            scopes[child, -1 - len(its_parents) : -1] = its_parents
    return _layout(scopes, n_levels, n_classes)


def pairwise_layout(n_levels: Array, n_classes: int) -> TableLayout:
    """Lay out a table for each two columns, and then one for each column alone."""
    n_columns = len(n_levels)
    require_memory(40 * n_columns**2, "The pairs of columns", "Use structure='naive'.")
    singles = np.column_stack([np.full(n_columns, -1), np.arange(n_columns)])
    pairs = np.column_stack(np.triu_indices(n_columns, 1))
    return _layout(np.vstack([pairs, singles]), n_levels, n_classes)


def view_table(layout: TableLayout, table: int, entries: Array) -> Array:
    """View one table of `entries` as (levels of each column in its scope..., classes)."""
    scope = layout.scopes[table]
    values = entries[layout.starts[table] : layout.starts[table + 1]]
    return values.reshape(*layout.n_levels[scope[scope >= 0]], -1)


def count_tables(layout: TableLayout, X: Array, block: Block) -> list[Array]:
    """Sum the weights of a block whose codes are `X` (columns, rows).

    Return those of each entry (entries, classes), of each level of each column, and of each class.
    """
    rows, n_tables = CodedRows(X, block.codes, block.weights), len(layout.scopes)
    entry_counts = np.zeros((layout.starts[-1], block.n_classes))
    work, chunk_size = _LOOKUP_WORK * X.shape[1], 1 + _CHUNK_LOOKUPS // X.shape[1]
    pool = pool_for(block.n_jobs, n_tables * work)
    for span in slices(n_tables, work * _slowdown(layout), least=pool.size):
        count = span.stop - span.start
        count_entries(pool, count, chunk_size, span.start, layout, rows, entry_counts)
    level_counts = np.zeros(layout.n_levels.sum())
    count_levels(
        pool, len(X), chunk_size, layout.n_levels.cumsum() - layout.n_levels, rows, level_counts
    )
    class_counts = np.bincount(block.codes, block.weights, block.n_classes)
    return [entry_counts, level_counts, class_counts]


def recoded_counts(
    counts: list[Array], old: TableLayout, new: TableLayout, recodings: list[Array]
) -> list[Array]:
    """Move the `counts` of `count_tables` to a `new` layout, by each column's new codes."""
    (entry_counts, level_counts, class_counts), recoded = counts, np.concatenate(recodings)
    entries = np.flatnonzero(entry_counts.any(axis=1))
    tables, firsts = old.starts.searchsorted(entries, "right") - 1, old.n_levels.cumsum()
    firsts -= old.n_levels
    rest, moved, strides = entries - old.starts[tables], new.starts[tables], np.ones_like(entries)
    for scope in old.scopes.T[::-1]:  # the last column counts fastest
        columns = scope[tables]
        rest, codes = np.divmod(rest, old.n_levels[columns])
        moved += np.where(columns >= 0, strides * recoded[firsts[columns] + codes], 0)
        strides *= np.where(columns >= 0, new.n_levels[columns], 1)
    moved_counts = np.zeros((new.starts[-1], len(class_counts)))
    np.add.at(moved_counts, moved, entry_counts[entries])
    levels = recoded + (new.n_levels.cumsum() - new.n_levels).repeat(old.n_levels)
    return [moved_counts, np.bincount(levels, level_counts, new.n_levels.sum()), class_counts]


def divided_counts(
    counts: list[Array], old: TableLayout, new: TableLayout, shares: dict[int, Array]
) -> list[Array]:
    """Do the same where columns' levels divide, by their `shares` (old, new, classes).

    Within one class and level, a column's value is taken as independent of the other columns.
    """
    entry_counts, _, class_counts = counts
    moved, starts = np.array(list(shares)), np.full(len(old.n_levels), -1)
    n_pairs = old.n_levels[moved] * new.n_levels[moved]
    starts[moved] = n_pairs.cumsum() - n_pairs
    values = np.concatenate(list(shares.values()), axis=None).reshape(-1, len(class_counts))
    singles = np.arange(len(starts))[:, None]
    before, after = (
        TableLayout(singles, np.append(0, own.n_levels.cumsum()), own.n_levels)
        for own in (old, new)
    )
    levels = _divided(levels_by_class(old, counts), before, after, Shares(values, starts))
    entries = _divided(entry_counts, old, new, Shares(values, starts))
    return [entries, levels.sum(axis=1), class_counts]


def _divided(counts: Array, old: TableLayout, new: TableLayout, shares: Shares) -> Array:
    largest = np.append(np.maximum(old.n_levels, new.n_levels), 1)[old.scopes].prod(axis=1).max()
    counts, scratch = np.require(counts, float, ["C", "W"]), np.empty((2, largest, counts.shape[1]))
    divided = np.empty((new.starts[-1], counts.shape[1]))
    for span in slices(len(old.scopes), _LOOKUP_WORK * scratch.size):
        divide_tables((span.start, span.stop), old, new, shares, counts, scratch, divided)
    return divided


def levels_by_class(layout: TableLayout, counts: list[Array]) -> Array:
    """Return the weights as (levels of all columns, classes), from those of `count_tables`."""
    (entry_counts, level_counts, class_counts), n_levels = counts, layout.n_levels
    starts = layout.starts[-len(n_levels) - 1 :]  # of each column's own table
    columns = np.arange(len(n_levels)).repeat(np.diff(starts))
    codes = (np.arange(starts[0], starts[-1]) - starts[columns]) % n_levels[columns]
    levels = (n_levels.cumsum() - n_levels)[columns] + codes
    table = np.zeros((len(level_counts), len(class_counts)))
    add_by_group(np.ascontiguousarray(entry_counts[starts[0] :]), levels, table)
    # Those tables lack the rows that miss a parent, so they give only the classes' shares.
    table[~table.any(axis=1)] = 1
    return table / table.sum(axis=1, keepdims=True) * level_counts[:, None]


def smoothed_log_probs(layout: TableLayout, counts: Array, is_seen: Array, alpha: float) -> Array:
    """Turn the counts of each column's conditional table into log-probabilities.

    `alpha` goes only to the levels that some row has had, so spare categories do no harm.
    """
    probs, unit = np.empty(counts.shape), max(alpha, 1)  # in which no sum of alphas overflows
    smooth(layout, np.divide(counts, unit, order="C"), is_seen, alpha / unit, probs)
    return np.log(probs, out=np.full(probs.shape, _LOG_ZERO), where=probs > 0)


def observed_log_likelihoods(
    layout: TableLayout, log_probs: Array, X: Array, n_jobs: NJobs
) -> Array:
    """Sum, as (rows, classes), the tables of whose scope a row misses no value."""
    (n_columns, n_rows), n_classes = X.shape, log_probs.shape[1]
    scores, work = np.zeros((n_rows, n_classes)), n_columns * (_LOOKUP_WORK + n_classes)
    pool = pool_for(n_jobs, n_rows * work)
    for span in slices(n_rows, work * _slowdown(layout)):
        count, block = span.stop - span.start, np.ascontiguousarray(X[:, span])
        add_log_probs(pool, count, _CHUNK_ROWS, layout, block, log_probs, scores[span])
    return scores


def _slowdown(layout: TableLayout) -> int:
    """Return how many times `_LOOKUP_WORK` a lookup may take: for each column, and a cache miss."""
    return layout.scopes.shape[1] + 10 * int(layout.starts[-1] > _CACHED_ENTRIES)


def _layout(scopes: Array, n_levels: Array, n_classes: int) -> TableLayout:
    sizes = np.append(n_levels, 1.0)[scopes].prod(axis=1)  # as floats, which don't wrap around
    advice = "Use fewer columns, parents or bins, and drop columns of IDs."
    require_memory(32 * n_classes * sizes.sum(), "The network's tables", advice)
    starts = np.append(0, sizes.astype(int).cumsum())
    return TableLayout(np.ascontiguousarray(scopes), starts, n_levels)
