"""What growth asks of the ranks. `dense` and `sparse` each have a body for these operations."""

from typing import Any

from ..._core.jit import Array
from .state import Columns, NodeStats, Samples, Scratch


def open_node(
    columns: Columns, samples: Samples, node: NodeStats, scratch: Scratch, owner: int
) -> Any:
    """Prepare for the operations below on this node. Return at most how many columns vary in it."""


def close_node(columns: Columns, scratch: Scratch, owner: int) -> None:
    """Undo `open_node`."""


def list_columns(columns: Columns, node: NodeStats, scratch: Scratch, owner: int) -> Any:
    """Write to the owner's `splits` all columns that `may_vary`. Return their number."""


def may_vary(columns: Columns, node: NodeStats, column: int, scratch: Scratch, owner: int) -> Any:
    """Return False if the column is known to be constant in the node."""


def mark_constant(columns: Columns, node: NodeStats, state: Array) -> None:
    """Remember that this column doesn't vary in the node, nor then below it."""


def prefetch_column(columns: Columns, node: NodeStats, column: int) -> None:
    """Start to fetch what a search of the column reads first."""


def bit_of(columns: Columns, column: int) -> Any:
    """Return a binary column's place among the bits of `Samples.words`, or else -1."""


def gather_entries(
    columns: Columns,
    samples: Samples,
    node: NodeStats,
    column: int,
    scratch: Scratch,
    owner: int,
    entries: Array,
) -> Any:
    """Write the `entries` of the node's stored values, by position, and return their number."""


def zero_rank(columns: Columns) -> Any:
    """Return the rank of what isn't stored."""


def value_of(columns: Columns, row: int, column: int, rank: int) -> Any:
    """Return as float64 the value of a row that has this `rank` in the column.

    For a binary column any row will do.
    """


def count_sparse(columns: Columns, rows: Array) -> Any:
    """Return how many places those rows take in `Scratch.by_column`."""
