"""What the solvers of both estimators do to the rows before they start."""

import numpy as np

from .._base.slicing import slices
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.rows import Matrix
from ._kernels.drafts import write_norms


def row_norms(pool: ThreadPool, X: Matrix) -> Array:
    """Return the squared length of each row, as kernels view them."""
    norms = np.empty(X.shape[0])
    for span in slices(len(norms), 10 * X.size / max(1, len(norms))):
        write_norms(pool, span.stop - span.start, 1024, span.start, X, norms)
    return norms
