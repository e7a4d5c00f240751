"""From the user's patterns to spins of ±1, and back."""

from typing import Any, NamedTuple

import numpy as np

from .._base.columns import validate_table
from .._base.inputs import as_dense
from .._base.threads import pool_for
from .._core.jit import Array, read_only
from ._kernels.encoding import decode, encode

_CHUNK = 2**16
_EXPECTED = {
    None: "±1, 0/1 or boolean",
    -1: "±1, like the stored patterns",
    0: "0/1, like the stored patterns",
}


class SpinEncoding(NamedTuple):
    """A unit is on at 1 and off at `off`, which is None as long as every value has been 1."""

    off: int | None
    dtype: np.dtype[Any]

    def from_spins(self, spins: Array, n_jobs: int | None, *, as_floats: bool = False) -> Array:
        """Return the user's values. With `as_floats`, a unit that is still unknown is NaN."""
        dtype = self.dtype if self.off == 0 else np.result_type(self.dtype, np.int8)
        dtype = np.dtype(float) if as_floats and dtype.kind != "f" else dtype
        lookup = np.array([0 if self.off == 0 else -1, np.nan if as_floats else 0, 1], dtype)
        values = np.empty(spins.shape, dtype)
        pool = pool_for(n_jobs, 2 * spins.size)
        decode(pool, spins.size, _CHUNK, spins.ravel(), lookup, values.ravel())
        return values


def to_spins(
    estimator: Any, X: Any, encoding: SpinEncoding | None, *, allow_nan: bool = False
) -> tuple[Array, SpinEncoding]:
    """Check `X`, and return its int8 spins, with 0 for NaN, and its encoding.

    Without an `encoding`, `X` decides it, and the estimator's columns too.
    """
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    X = as_dense(X)
    X = validate_table(estimator, X, reset=encoding is None, ensure_all_finite=False, order="C")
    # Kernels take no other floats, and no other byte order.
    is_odd_float = X.dtype.kind == "f" and X.dtype.itemsize not in (4, 8)
    X = np.require(X, np.float64 if is_odd_float else X.dtype.newbyteorder("="), ["C", "A", "E"])
    off, dtype = encoding or (None, X.dtype)
    if off is None:
        off = 0 if X.dtype == bool or (X == 0).any() else -1 if (X == -1).any() else None
    spins = np.empty(X.shape, np.int8)
    pool = pool_for(estimator.n_jobs, 2 * X.size)
    encode(pool, X.size, _CHUNK, read_only(X.ravel()), 0 if off == 0 else -1, spins.ravel())
    if not spins.all():
        is_wrong = (spins == 0) & ~(np.isnan(X) & allow_nan)
        if is_wrong.any():
            row, column = divmod(int(is_wrong.argmax()), X.shape[1])
            raise ValueError(
                f"Values must be {_EXPECTED[encoding.off if encoding else None]}"
                f"{', or NaN for unknown' * allow_nan}, but row {row}, column {column} (counting "
                f"from 0) is {X[row, column]}. Keep to one encoding. For real values, compare with "
                "a threshold, or use HopfieldClassifier."
            )
    return spins, SpinEncoding(off, dtype)
