"""The decisions of a fitted machine: sums of Gram values over its support vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.inputs import Table
from .._base.threads import spells
from .._core.jit import Array, read_only
from .._core.parallel import Team
from .._core.simd import aligned_zeros
from .._core.tile import round_up, tile_width
from ._kernels.decision import Expansion, add_decisions, count_votes
from ._kernels.gram import Similarity
from ._space import SPARE_BYTES, Frame, Space

_VECTORS_AT_ONCE = 48
_BATCH_VALUES = 2**21


def batches(n_rows: int, values_per_row: int, work_per_row: float = 1) -> Iterator[slice]:
    """Cut queries into batches of bounded memory and time, but enough to fill some tiles."""
    most = max(256, min(_BATCH_VALUES / values_per_row, 4e9 / work_per_row))
    return spells(
        n_rows, 1, round_up(int(most), 256) if values_per_row < _BATCH_VALUES / 16 else 16
    )


def expand(
    team: Team,
    similarity: Similarity,
    dtype: Any,
    vectors: Table,
    lines: Array,
    n_support: Array,
    X: Table,
) -> Iterator[Array]:
    """Yield the decisions (pairs, rows) of each batch of `X`, without the intercept."""
    n_vectors, n_pairs = vectors.shape[0], len(lines) * len(n_support) // 2
    frame = Frame(team, vectors, np.ones(n_vectors), similarity.kind, SPARE_BYTES)
    space = Space.of(similarity, frame, frame.points(team, vectors), dtype)
    class_starts = np.concatenate([[0], np.cumsum(n_support, dtype=np.int64)])
    coef = read_only(np.ascontiguousarray(lines, dtype))
    model = Expansion(space.points, np.arange(n_vectors), class_starts, coef)
    size = max(space.chunk_size, 4 * tile_width(dtype))
    staging = space.staging(team.size, min(_VECTORS_AT_ONCE, n_vectors))
    grams = aligned_zeros((team.size, _VECTORS_AT_ONCE, size), dtype)

    per_row = n_pairs + space.staged_columns
    for batch in batches(X.shape[0], per_row, n_vectors * space.work_per_value):
        queries = Space.of(similarity, frame, frame.points(team, X[batch]), dtype)
        targets = queries.targets(team, np.arange(queries.n_rows))
        decisions = aligned_zeros((n_pairs, len(targets.norms)), np.float64)
        add_decisions(
            team, queries.n_rows, size, similarity, model, targets, staging, grams, decisions
        )
        yield decisions[:, : queries.n_rows]


def standings(decisions: Array, n_classes: int) -> tuple[Array, Array]:
    """Return each class's votes, and its votes plus a tie-breaker within ±1/3: (rows, classes)."""
    votes, margins = np.zeros((2, n_classes, decisions.shape[1]))
    count_votes(np.ascontiguousarray(decisions), votes, margins)
    return votes.T, (votes + margins / (3 * (np.abs(margins) + 1))).T
