"""Weights as the training kernels see them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._base.memory import require_memory
from .._base.precision import SCORE_TOLERANCE, float32_suffices
from .._base.source import LocalSource
from .._base.threads import TILE_WORK
from .._core.cpu import CACHE_LINE_BYTES
from .._core.jit import Array
from .._core.rows import Matrix
from .._core.simd import aligned_zeros
from .._core.tile import register_width, round_up
from ._kernels.layers import LAYER, SPARSE, NetworkArrays
from ._weights import ACTIVATIONS, Weights

# With more of its values stored, a sparse row is faster on the tile, as a dense one.
_MOST_SPARSE_DENSITY = 0.16
_SAMPLE_ROWS = 64


def is_worth_keeping_sparse(X: Matrix) -> bool:
    """Tell whether the first layer should read `X` as CSR rows, and not as dense ones."""
    return sparse.issparse(X) and X.nnz < _MOST_SPARSE_DENSITY * X.shape[0] * X.shape[1]


def training_dtype(source: LocalSource, rows: Array) -> Any:
    """Return that of the `rows`, unless float32 would round a sum of their size too coarsely."""
    if source.dtype != np.float32 or not len(rows):
        return source.dtype
    size = abs(source[rows[:: -(-len(rows) // _SAMPLE_ROWS)]]).max()
    return np.float32 if float32_suffices(size, SCORE_TOLERANCE) else np.float64


class Network:
    """A stack of layers, with its weights padded and flattened for the kernels.

    The first layer may read `sparse` rows. In a recurrent network, the backward pass goes on to the
    first `n_fed_back` of its inputs. The first `n_frozen` layers don't learn.
    """

    def __init__(
        self,
        weights: Weights,
        activations: Sequence[str],
        dtype: Any,
        *,
        sparse: bool = False,
        n_fed_back: int = 0,
        n_frozen: int = 0,
    ) -> None:
        self.dtype, self._lanes = np.dtype(dtype), register_width(dtype)
        self.activations, self.n_frozen = activations, n_frozen
        records: list[tuple[int, ...]] = []
        input_column = SPARSE if sparse else 0
        column = 0 if sparse else round_up(len(weights.coefs[0]) + 1, self._lanes)
        n_weights = self._n_transposed = 0
        for coef, activation in zip(weights.coefs, activations, strict=True):
            n_in, n_out = coef.shape
            n_backward = n_in if records else n_fed_back
            # The fields of `LAYER`, in order.
            shape = n_in, n_out, ACTIVATIONS[activation], round_up(n_out, self._lanes)
            place = input_column, column, n_weights, self._stride(n_out)
            transposed = n_backward, self._n_transposed, self._stride(n_backward)
            records.append(shape + place + transposed)
            input_column, column = column, column + round_up(n_out + 1, self._lanes)
            n_weights += (n_in + 1) * self._stride(n_out)
            self._n_transposed += n_out * self._stride(n_backward)
        self.layers, self._n_columns = np.array(records, LAYER), self._stride(column)
        self.weights = aligned_zeros(n_weights, dtype)
        self.write(weights, self.weights)

    @property
    def work(self) -> float:
        """The work of one row's forward pass."""
        return TILE_WORK * len(self.weights)

    def matrices(self, flat: Array) -> list[Array]:
        """View an array laid out like the weights as a matrix (inputs + 1, outputs) a layer."""
        fields = self.layers[["n_inputs", "n_outputs", "start", "stride"]].tolist()
        return [
            flat[start : start + (n_in + 1) * stride].reshape(-1, stride)[:, :n_out]
            for n_in, n_out, start, stride in fields
        ]

    def read(self, flat: Array) -> Weights:
        """Copy the weights, or an array laid out like them, into the users' form."""
        matrices = self.matrices(flat)
        return Weights([m[:-1].copy() for m in matrices], [m[-1].copy() for m in matrices])

    def write(self, weights: Weights, flat: Array) -> None:
        """Copy `weights` into an array laid out like the network's."""
        for matrix, coef, intercept in zip(self.matrices(flat), *weights, strict=True):
            matrix[:-1], matrix[-1] = coef, intercept

    def arrays(self, n_rows: int, *, for_training: bool) -> NetworkArrays:
        """Return the kernels' view of the network, with room for the values of `n_rows`."""
        require_memory(
            (1 + for_training) * n_rows * self._n_columns * self.dtype.itemsize,
            f"The units' values for {n_rows:,} rows at once",
            "Use a smaller batch_size, or smaller layers.",
        )
        values = aligned_zeros((n_rows, self._n_columns), self.dtype)
        if self.layers["input_column"][0] != SPARSE:
            values[:, self.layers["n_inputs"][0]] = 1
        transposed = aligned_zeros(self._n_transposed if for_training else 0, self.dtype)
        deltas = aligned_zeros((n_rows if for_training else 0, self._n_columns), self.dtype)
        net = NetworkArrays(self.layers, self.weights, transposed, values, deltas, self.n_frozen)
        if for_training:
            self.transpose(net)
        return net

    def transpose(self, net: NetworkArrays) -> None:
        """Bring the transposed weights up to date, after a `write`."""
        names = ["n_outputs", "n_backward", "transposed_start", "transposed_stride"]
        layers = zip(self.matrices(self.weights), self.layers[names].tolist(), strict=True)
        for matrix, (n_out, n_backward, start, stride) in layers:
            padded = net.transposed[start : start + n_out * stride].reshape(n_out, stride)
            padded[:, :n_backward] = matrix[:n_backward].T

    def _stride(self, n_values: int) -> int:
        """Pad a row: rows a multiple of 512 bytes apart would compete for a few cache sets."""
        stride, line = round_up(n_values, self._lanes), CACHE_LINE_BYTES // self.dtype.itemsize
        return stride + line if stride and stride % (8 * line) == 0 else stride
