"""Memories in a symmetric weight matrix W with a zero diagonal, and the energy -½ sᵀWs.

For N units, each rule takes in a pattern ξ as follows:

hebb            W += ξξᵀ / N. Hopfield, "Neural networks and physical systems with emergent
                collective computational abilities" (1982).
storkey         Wᵢⱼ += (ξᵢξⱼ - ξᵢhⱼᵢ - hᵢⱼξⱼ) / N, where hᵢⱼ is the field at i from all units but i
                and j. Storkey, "Increasing the capacity of a Hopfield network without sacrificing
                functionality" (1997).
pseudo_inverse  W projects onto the span of all patterns. Personnaz, Guyon and Dreyfus, "Information
                storage and retrieval in spin-glass like neural networks" (1985).

Hebb's weights are kept as whole numbers, in bytes where they fit, so that a flip reads a row from
the cache and a zero field is exactly zero. The others are float64, with a tolerance for rounding.
"""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.memory import require_memory
from .._base.progress import Advance
from .._base.slicing import slices
from .._base.threads import pool_for
from .._core.jit import Array, read_only
from .._core.simd import aligned_zeros
from .._core.tile import TILE_ROWS, round_up
from ._kernels.matrix import LocalFields, learn_hebb, learn_storkey

PADDING = 16  # values. It is part of the stored format, and a multiple of every CPU's lanes.
_BLOCK_PATTERNS, _HEBB_ROWS, _HEBB_LANES = 1024, 48, 64
_EXACT_IN_FLOAT32 = 2**24
_WORTH_INT16_FIELDS = 200  # probes
_LEARNING_WORK = {"hebb": 1 / 8, "storkey": 8, "pseudo_inverse": 2}  # for a pattern and a weight


class MatrixMemory(NamedTuple):
    """The weights are `scale` times the couplings, which under Hebb's rule are whole numbers."""

    rule: str
    couplings: Array  # with padded rows, in the narrowest type that is exact
    scale: float
    # Where it is known, B with the couplings BᵀB: Hebb's patterns, or an orthonormal basis of them.
    factor: Array | None
    field_tolerance: float = 0.0  # a field up to this size is rounding

    @classmethod
    def empty(cls, rule: str, n_units: int) -> "MatrixMemory":
        """Return a memory of no patterns."""
        purpose = f"Learning the weights of {n_units:,} units"
        require_memory(32.0 * n_units**2, purpose, "Use rule='dense'.")
        couplings = np.zeros((n_units, round_up(n_units, PADDING)), np.int8)
        factor = None if rule == "storkey" else np.empty((0, n_units), np.int8)
        return cls(rule, couplings, 1 / n_units if rule == "hebb" else 1.0, factor)

    @property
    def chunk_size(self) -> int:
        """The probes that a thread takes at once."""
        return 8 * TILE_ROWS

    @property
    def sweep_work(self) -> float:
        """The rough cost of one sweep of one probe."""
        return self.couplings.size / 2

    @property
    def longest_sweep_work(self) -> float:
        """The cost if every unit flips, and reads its row of the couplings."""
        return self.couplings.nbytes / 2

    def weights(self) -> Array:
        """Return W, as float64 (units, units)."""
        return self.couplings[:, : len(self.couplings)].astype(np.float64) * self.scale

    def with_patterns(self, spins: Array, n_jobs: int | None, advance: Advance) -> "MatrixMemory":
        """Return the memory that has also learnt `spins` (patterns, units)."""
        n_units, factor = len(self.couplings), self.factor
        most = _max_abs(self.couplings) + len(spins) if self.rule == "hebb" else math.inf
        dtype = np.int8 if most < 2**7 else np.int16 if most < 2**15 else np.float64
        couplings = _padded(self.couplings, dtype)
        work = _LEARNING_WORK[self.rule] * n_units**2
        for span in slices(len(spins), work, most=_BLOCK_PATTERNS):
            if self.rule == "hebb":
                _add_by_hebb(couplings, spins[span], n_jobs)
            elif factor is None:
                _add_by_storkey(couplings, spins[span], n_jobs)
            else:
                factor = _extend_basis(factor, spins[span])
            advance(span.stop - span.start)
        if self.rule != "hebb" and factor is not None:
            couplings[:, :n_units] = factor.T @ factor
        np.fill_diagonal(couplings, 0)
        if self.rule == "hebb":
            return self._narrowed(couplings, spins)
        largest_field = _largest_field(couplings[:, :n_units])
        if self.rule == "storkey":
            _check_divergence(couplings, largest_field)
        return MatrixMemory(self.rule, couplings, self.scale, factor, 1e-11 * (1 + largest_field))

    def for_kernel(self, n_workers: int, n_probes: int, beta: float) -> LocalFields:
        """Return the memory as `run_sweeps` takes it, with fresh scratch."""
        dtype = np.result_type(self.couplings.dtype, np.float32)
        n_units, width = self.couplings.shape
        if self.factor is not None and _is_low_rank(self.factor):
            left, right = _padded(self.factor.T, dtype), _padded(self.factor, dtype)
            diagonal = np.einsum("ij,ij->j", right, right)
        else:
            left, right = np.empty((n_units, 0), dtype), self.couplings
            diagonal = np.zeros(n_units, dtype)
        chunk_size = min(n_probes, self.chunk_size)
        field_dtype = np.int16 if self._suits_int16_fields(n_probes) else dtype
        return LocalFields(
            read_only(self.couplings),
            read_only(left),
            read_only(right),
            diagonal,
            self.scale,
            self.field_tolerance,
            aligned_zeros((n_workers, 3, chunk_size, width), dtype),
            aligned_zeros((n_workers, chunk_size, width), field_dtype),
        )

    def _suits_int16_fields(self, n_probes: int) -> bool:
        """Return whether every field fits 16 bits, if the probes pay for finding out."""
        if self.couplings.dtype != np.int8 or n_probes < _WORTH_INT16_FIELDS:
            return False
        return _largest_field(self.couplings) < 2**15

    def _narrowed(self, couplings: Array, spins: Array) -> "MatrixMemory":
        """Return Hebb's memory of `couplings`, which now hold `spins`, in the narrowest type."""
        factor = None
        if self.factor is not None:
            patterns = np.vstack([self.factor, spins[: len(couplings)]])  # more are never low-rank
            if _is_low_rank(patterns) and patterns.size < _EXACT_IN_FLOAT32:
                factor = patterns
        # The tile takes floats, so with couplings in bytes the first fields come from the factor.
        dtype: Any = np.int8
        if factor is None or (couplings.dtype != dtype and _max_abs(couplings) >= 128):
            dtype = np.float32 if _largest_field(couplings) < _EXACT_IN_FLOAT32 else np.float64
        narrowed = couplings if couplings.dtype == dtype else _padded(couplings, dtype)
        return MatrixMemory(self.rule, narrowed, self.scale, factor)


def _add_by_hebb(couplings: Array, spins: Array, n_jobs: int | None) -> None:
    """Add Σ ξξᵀ, by counting the patterns in which two units differ."""
    width = round_up(len(couplings), _HEBB_LANES)
    octets = aligned_zeros((-(-len(spins) // 8), width), np.uint8)
    octets[:, : len(couplings)] = np.packbits(spins > 0, axis=0)
    pool = pool_for(n_jobs, len(octets) * couplings.size / 4)
    counts = aligned_zeros((pool.size, width), np.uint8)
    learn_hebb(pool, len(couplings), _HEBB_ROWS, octets, len(spins), counts, couplings)


def _add_by_storkey(weights: Array, spins: Array, n_jobs: int | None) -> None:
    """Apply Storkey's rule in place, for one pattern after another."""
    patterns = _padded(np.pad(spins, [(0, 1), (0, 0)]), np.float64)
    fields = aligned_zeros((2, weights.shape[1]), np.float64)
    fields[0, : len(weights)] = np.einsum("ij,j->i", weights, patterns[0])
    pool = pool_for(n_jobs, 4 * weights.size)
    learn_storkey(pool, weights, patterns, fields)


def _check_divergence(weights: Array, largest_field: float) -> None:
    """Warn if Storkey's weights have grown out of hand, and raise if they are near overflow."""
    if largest_field < 100 * len(weights):
        return
    message = (
        f"Storkey's weights have diverged, to {_max_abs(weights):.3g}: the patterns are too many "
        f"for {len(weights)} units, or too much alike. Use rule='pseudo_inverse' or 'dense'."
    )
    if not largest_field < 1e100:
        raise ValueError(message)
    warnings.warn(message, ConvergenceWarning, stacklevel=6)


def _extend_basis(basis: Array, spins: Array) -> Array:
    """Append to an orthonormal basis (rank, units) the directions of `spins` that it lacks."""
    if len(basis) == basis.shape[1]:
        return basis
    residuals = spins.astype(np.float64)
    for _ in range(2):  # the second pass removes the rounding of the first
        residuals -= residuals @ basis.T @ basis
    _, singular, directions = np.linalg.svd(residuals, full_matrices=False)
    return np.vstack([basis, directions[singular > 1e-9 * math.sqrt(spins.size)]])


def _is_low_rank(factor: Array) -> bool:
    """Return whether two products with it are cheaper than one with the couplings."""
    return 2 * len(factor) < factor.shape[1]


def _max_abs(couplings: Array) -> float:
    return max(float(couplings.max()), -float(couplings.min()))


def _largest_field(couplings: Array) -> float:
    """Return the largest field that any state can give any unit."""
    dtype = np.int32 if couplings.dtype == np.int8 else np.result_type(couplings.dtype, np.int64)
    return float(np.abs(couplings).sum(axis=1, dtype=dtype).max())


def _padded(matrix: Array, dtype: Any) -> Array:
    """Copy a matrix into aligned rows of whole registers."""
    copy = aligned_zeros((len(matrix), round_up(matrix.shape[1], PADDING)), dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy
