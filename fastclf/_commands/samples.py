"""Made-up tables, whose shapes lead a model down its routes."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse


class Form(NamedTuple):
    """How a table is held. Each has builds of its own."""

    dtype: str
    is_sparse: bool = False
    order: str = "C"

    def of(self, X: Any) -> Any:
        if self.is_sparse:
            return sparse.csr_array(X, dtype=self.dtype)
        X = X.toarray() if sparse.issparse(X) else X
        return (X if np.dtype(self.dtype).kind == "f" else 100 * X).astype(self.dtype, self.order)


DENSE = Form("float64"), Form("float32")
SPARSE = Form("float64", is_sparse=True), Form("float32", is_sparse=True)
FLOATS = *DENSE, *SPARSE
BYTES, INTEGERS, BOOLEANS = Form("uint8"), Form("int64"), Form("bool")
# Those in which a large table is read where it lies. A frame is held by columns.
IN_PLACE = BYTES, INTEGERS, *DENSE, *(form._replace(order="F") for form in DENSE)


class Shape(NamedTuple):
    """A table whose classes overlap. Its values are between `origin` and 2 more."""

    n_rows: int
    n_columns: int
    n_classes: int = 3
    density: float = 1  # the share of the values that isn't 0
    origin: float = 0
    is_on_grid: bool = False  # as scaled pixels are
    has_full_column: bool = False  # as a word that is in all documents makes
    spread: float = 1  # of a class's dense rows

    def table(self) -> tuple[Any, Any]:
        random = np.random.default_rng(0)
        y = np.arange(self.n_rows) % self.n_classes
        centres = self.origin + random.random((self.n_classes, self.n_columns))
        if self.density == 1:
            X = centres[y] + self.spread * random.random(self[:2])
            return np.rint(100 * X) / 100 if self.is_on_grid else X, y
        X = sparse.random_array(self[:2], density=self.density, format="csr", random_state=random)
        X.data += centres[y.repeat(np.diff(X.indptr)), X.indices]
        if self.has_full_column:
            X = sparse.hstack([X, sparse.csr_array(random.random((self.n_rows, 1)))], format="csr")
        # Equal rows of unlike classes stall some solvers, which then turn to others.
        return X[np.maximum(np.arange(self.n_rows), 1)], y
