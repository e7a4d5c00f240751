"""The rows that each tree is grown on. A sample is never kept: its seed gives it again."""

import warnings
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._base.slicing import slices
from .._core.jit import Array, read_only
from ._kernels.bootstrap import count_draws, list_draws

_MOST_DRAWS, _FEW_DRAWS = 2**32, 10
_DRAW_WORK = 1000
_FRACTIONS = 2**53  # that a uniform draw can be


class Bootstrap(NamedTuple):
    """How some trees in a row drew their samples."""

    n_trees: int
    n_rows: int  # or 0 if the samples are unknown
    n_draws: int  # or 0 if each tree has all rows
    totals: Array  # the running sums of the rows' weights, or empty if those are all the same

    @classmethod
    def of(cls, n_trees: int, weights: Array, n_draws: int) -> "Bootstrap":
        is_even = not n_draws or weights.min() == weights.max()
        return cls(n_trees, len(weights), n_draws, np.empty(0) if is_even else weights.cumsum())

    @classmethod
    def unknown(cls, n_trees: int) -> "Bootstrap":
        """Stand for samples that can't be drawn again. No row is out of their bag."""
        return cls(n_trees, 0, 0, np.empty(0))

    def has_weight(self) -> Array:
        """Mark the rows that could be drawn."""
        return (
            np.diff(self.totals, prepend=0) > 0 if len(self.totals) else np.ones(self.n_rows, bool)
        )

    def draws_as(self, other: "Bootstrap") -> bool:
        sizes_match = (self.n_rows, self.n_draws) == (other.n_rows, other.n_draws)
        return sizes_match and np.array_equal(self.totals, other.totals)

    def write_counts(self, seed: int, out: Array) -> None:
        """Write how often a tree drew each row."""
        for span in slices(self.n_draws, _DRAW_WORK):
            count_draws(int(seed), read_only(self.totals), (span.start, span.stop), out)

    def draws(self, seed: int) -> Array:
        """Return a tree's rows, as it drew them."""
        rows = np.arange(
            self.n_draws or self.n_rows, dtype=np.int32 if self.n_rows < 2**31 else int
        )
        for span in slices(self.n_draws, _DRAW_WORK):
            list_draws(int(seed), self.n_rows, read_only(self.totals), span.start, rows[span])
        return rows

    def write_in_bag(self, seed: int, out: Array, start: int = 0) -> None:
        """Mark a tree's rows from `start` on. Any that were appended since are not among them."""
        out[:] = not self.n_draws
        if self.n_draws:
            self.write_counts(seed, counts := np.empty(self.n_rows))
            own = counts[start : start + len(out)]
            out[: len(own)] = own > 0


class Drawn(Bootstrap):
    """One sample that is drawn already. Its `totals` are the running sums of the rows' counts."""

    @classmethod
    def of_counts(cls, counts: Array) -> "Drawn":
        return cls(1, len(counts), int(counts.sum()), counts.cumsum())

    def write_counts(self, seed: int, out: Array) -> None:
        out[:] = np.diff(self.totals, prepend=0)


def fractions(seed: int, n_draws: int) -> Array:
    """Return a tree's draws as fractions of the summed weight, whatever the rows are."""
    return Bootstrap(1, _FRACTIONS, n_draws, np.empty(0)).draws(seed) / _FRACTIONS


def by_tree(bootstraps: list[Bootstrap]) -> list[Bootstrap]:
    """Repeat each bootstrap for each of its trees."""
    return [own for own in bootstraps for _ in range(own.n_trees)]


def extended(earlier: list[Bootstrap], later: Bootstrap) -> list[Bootstrap]:
    """Return the bootstraps of all trees, with one for neighbours that drew alike."""
    if earlier and earlier[-1].draws_as(later):
        return [*earlier[:-1], later._replace(n_trees=earlier[-1].n_trees + later.n_trees)]
    return [*earlier, later]


def count_of_draws(max_samples: float | None, n_weighted: int, total_weight: float) -> int:
    """Turn `max_samples` into a number of draws."""
    if max_samples is None:
        return n_weighted
    total_weight = float(f"{total_weight:.12g}")  # so that the order of its sum costs no draw
    count = max_samples if isinstance(max_samples, Integral) else max(1, max_samples * total_weight)
    if count > _MOST_DRAWS:
        raise ValueError(f"max_samples={max_samples} makes over 2**32 draws. Pass a smaller int.")
    if not isinstance(max_samples, Integral) and count < max(_FEW_DRAWS, n_weighted ** (1 / 3)):
        warnings.warn(
            f"max_samples={max_samples} is a share of the summed weight, {total_weight:g}, which "
            f"leaves each tree only {int(count)} draws. Pass their number as an int.",
            stacklevel=5,
        )
    return int(count)
