"""The scatter matrices of small classes, side by side."""

from ..._core.jit import Array
from ..._core.parallel import SERIAL, Chunk, chunked
from ..._core.scatter import (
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
    terms: ScaledRows,
    classes: Array,
    bounds: tuple[Array, Array],
    workspace: Workspace,
    out: Array,
) -> None:
    """Add the whole matrix of one of `classes` to `out` (all classes, columns, columns).

    `bounds` are where each class starts and stops among the rows of `terms`.
    """
    X, centres, codes, constant, rows, scales, sign = terms
    code, worker, size = classes[chunk.number], chunk.worker, out.shape[1]
    start, stop = bounds[0][code], bounds[1][code]
    own = ScaledRows(X, centres, codes, constant, rows[start:stop], scales[start:stop], sign)
    scratch = Workspace(workspace.row_buffers[worker:], workspace.panels[worker:], workspace.depth)
    count, blocks = stop - start, Blocks(0, 0, (size + PANEL - 1) // PANEL)
    add_outer_products(SERIAL, count, count, SERIAL, own, blocks, scratch, out[code : code + 1])
    mirror_rows(SERIAL, size, size, 0, out[code])
