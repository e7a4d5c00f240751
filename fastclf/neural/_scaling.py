"""The units in which a network learns, since steps and mutations treat all weights alike."""

import numpy as np

from .._base import scaling
from .._base.classwise import ClassMoments
from .._base.inputs import as_dense, require_finite_squares, strided_rows, strided_sample
from .._base.slicing import slices
from .._base.source import Block, LocalSource
from .._core.jit import Array
from ._weights import Weights

_SAMPLE_ROWS, _SIGNAL_ROWS, _SAMPLE_VALUES = 256, 2048, 2**22
# Mutations and the penalty suit a column whose mean and deviation are at most the first, and whose
# range is at least the second.
_MOST_SIZE, _LEAST_RANGE = 4, 0.25


class ColumnScaling(scaling.Scaling):
    """A scaling of the columns, which a network's first layer can absorb."""

    __slots__ = ()

    @classmethod
    def for_rows(
        cls, source: LocalSource, standardize: bool | str, *, is_stream: bool = False
    ) -> "ColumnScaling | None":
        """Return the scaling, if any, under which to take gradient steps on these rows."""
        if not standardize or (
            standardize == "auto" and not scaling.may_need_scaling(source, True, strict=True)
        ):
            return None
        return cls.for_columns(
            source.reduce(scaling.measure_columns), standardize, is_stream=is_stream
        )

    @classmethod
    def for_columns(
        cls, columns: ClassMoments, standardize: bool | str, *, is_stream: bool = False
    ) -> "ColumnScaling | None":
        """Do `for_rows`, given their `measure_columns`."""
        if standardize != "auto":
            return cls(*scaling.standard_scaling(columns, True))
        chosen = scaling.choose_scaling(columns, True, strict=True, is_stream=is_stream)
        return cls(*chosen) if chosen else None

    @classmethod
    def for_evolution(cls, X: LocalSource, codes: Array, weights: Array) -> "ColumnScaling":
        """Standardise those columns that are far from the origin, or very wide or narrow."""
        n_rows = min(_SAMPLE_ROWS, 8 + _SAMPLE_VALUES // X.shape[1])
        sample = as_dense(strided_sample(X, weights, n_rows))
        with np.errstate(all="ignore"):
            means, ranges = sample.mean(axis=0), np.ptp(sample, axis=0)
            deviations = np.abs(sample - means).mean(axis=0)
        require_finite_squares([deviations, ranges])
        # A sample may miss a column's large values, which scaling it up would make huge.
        if len(columns := np.flatnonzero((ranges > 0) & (ranges < _LEAST_RANGE))):
            ranges[columns] = _ranges(X, np.flatnonzero(weights), columns)
        is_narrow = (ranges > 0) & (ranges < _LEAST_RANGE)
        is_odd = is_narrow | (np.maximum(np.abs(means), deviations) > _MOST_SIZE)
        # The range keeps the few values of a column of mostly zeros from becoming huge.
        scales = np.where(is_odd & (ranges > 0), np.maximum(deviations, ranges / 8), 1)
        if (scales != 1).any():
            rows = strided_rows(weights, min(_SIGNAL_ROWS, 8 + _SAMPLE_VALUES // X.shape[1]))
            block = Block(X[rows].astype(float), codes[rows], weights[rows], int(codes.max()) + 1)
            measures = scaling.measure_columns(block)
            matters = scaling.columns_that_matter(measures, needs_signal=False)
            scales = scaling.without_raising_noise(scales, matters)
        return cls(np.where(is_odd, means, 0), scales)

    def with_one_unit(self, columns: ClassMoments, *, is_centred: bool) -> "ColumnScaling":
        """Give the unlabelled `columns` one unit, so that their errors keep their proportions."""
        centre = self.centre * is_centred
        square = np.mean(columns.variances[0] + (columns.means[0] - centre) ** 2)
        return ColumnScaling(centre, np.full(len(centre), np.sqrt(square) or 1.0))

    @property
    def inverse(self) -> "ColumnScaling":
        """The map from scaled rows back to the user's."""
        return ColumnScaling(-self.centre / self.units, 1 / self.units)

    @property
    def is_identity(self) -> bool:
        """Whether every column is seen as it is."""
        return not self.centre.any() and bool((self.units == 1).all())

    def to_scaled(self, weights: Weights) -> Weights:
        """Rewrite a network of the user's columns as one of the scaled columns."""
        coef, intercept = weights.coefs[0], weights.intercepts[0]
        first = Weights(
            [coef * self.units[:, None]], [intercept + np.einsum("i,ij", self.centre, coef)]
        )
        return first.followed_by(weights.select(slice(1, None)))

    def from_scaled(self, weights: Weights) -> Weights:
        """Undo `to_scaled`."""
        return self.inverse.to_scaled(weights)

    def to_scaled_autoencoder(self, weights: Weights) -> Weights:
        """Do `to_scaled` for a network whose linear outputs are those columns too."""
        coef, intercept = weights.coefs[-1], weights.intercepts[-1]
        last = Weights([coef / self.units], [(intercept - self.centre) / self.units])
        return self.to_scaled(weights.select(slice(-1))).followed_by(last)


def _ranges(source: LocalSource, rows: Array, columns: Array) -> Array:
    """Return each of those columns' greatest value less its least, within `rows`."""
    ends, most = [], _SAMPLE_VALUES * source.shape[0] / max(source.size, 1)
    for span in slices(len(rows), most=min(source.block_rows, most)):
        own = source[rows[span]][:, columns]
        ends += [as_dense(end).ravel() for end in (own.min(axis=0), own.max(axis=0))]
    return np.ptp(ends, axis=0)
