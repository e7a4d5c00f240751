"""The scatter matrices of several classes, side by side."""

from ..._core.jit import Array
from ..._core.parallel import SERIAL, Chunk, ThreadPool, chunked
from ..._core.scatter import (
    MIRRORED_AT_ONCE,
    PANEL,
    Blocks,
    ScaledRows,
    Workspace,
    add_outer_products,
    mirror_rows,
)


@chunked
def add_class_scatters(
    chunk: Chunk,
    pool: ThreadPool,
    terms: ScaledRows,
    classes: Array,
    bounds: tuple[Array, Array],
    workspace: Workspace,
    out: Array,
) -> None:
    """Add the whole matrix of one of `classes` to `out` (all classes, columns, columns).

    `bounds` are where each class starts and stops among the rows of `terms`. Idle threads of
    `pool` join in, so each worker has that many row buffers.
    """
    X, centres, codes, constant, rows, scales, sign = terms
    code, worker, size = classes[chunk.number], chunk.worker, out.shape[1]
    start, stop = bounds[0][code], bounds[1][code]
    own = ScaledRows(X, centres, codes, constant, rows[start:stop], scales[start:stop], sign)
    buffers = workspace.row_buffers[worker * pool.size :]
    scratch = Workspace(buffers, workspace.panels[worker:], workspace.depth)
    count, blocks = stop - start, Blocks(0, 0, (size + PANEL - 1) // PANEL)
    add_outer_products(SERIAL, count, count, pool, own, blocks, scratch, out[code : code + 1])
    mirror_rows(pool, size, MIRRORED_AT_ONCE, 0, out[code])
