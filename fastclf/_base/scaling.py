"""Standardised columns, for data on which one learning rate can't serve every weight.

A step moves each weight by its column's value, and the bias by 1. That gets nowhere if the rows
lie far from the origin, if one column dwarfs the others, or if all are far from 1 in size.

A network's random first weights suit columns of about 1, so its test is `strict`: it also minds
large values however many columns share them, and one column that the others dwarf.

Only the `columns_that_matter` are scaled up. Narrow noise, such as the last principal components,
would otherwise drown them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._core.jit import Array, read_only
from .._core.rows import Matrix
from ._kernels.scaling import standardise_rows
from .blocks import BlockSource
from .classwise import ROUNDING, ClassMoments
from .inputs import canonical, strided_rows
from .memory import require_memory
from .normal import dot
from .slicing import slices
from .source import Block, LocalSource
from .threads import NJobs, pool_for

_FAR = 25  # the squared length of the mean, over the rows' mean squared distance from it
_UNEQUAL = 30**2  # the largest variance, over the median square of a column's unit
_RARE = 0.02  # the share of the rows up to which a column's values disturb few steps
_TINY = 0.01  # the mean squared length of a row, at which the bias drowns the columns
_HUGE = 30  # the mean variance over the number of columns, at which the bias can't keep up
_ALONG, _SLOW_BIAS = 0.7, 100  # a share of the classes' scatter; the squared length of the mean
_LARGE = 30**2  # if strict, the mean variance
_DWARFED = 100**2  # if strict, that median over the least variance of a mostly nonzero column
_ROWS_PER_NOISE = 50  # the rows that make up for a column of noise at full size
_LUCK = 3.5  # times the log of their number, a chi-square that no column of noise reaches
_FEW = 20  # the columns that are all taken to matter, if none shows signal
_SAMPLE, _SAMPLE_MARGIN = 64, 2
_DIVISION_WORK, _CHUNK_VALUES = 10, 2**14
ROWS_TO_JUDGE = 16  # the fewest by which a stream chooses

Weights = Any  # a named tuple of coefficients (units, columns) and intercepts (units,)


class Scaling(NamedTuple):
    """The map from a row x to (x - centre) / units."""

    centre: Array
    units: Array

    def rows(self, X: Matrix, n_jobs: NJobs = 1) -> Matrix:
        """Return the standardised rows, as float64."""
        require_memory(16 * X.size, "Standardising the columns", "Standardise them in X itself.")
        if isinstance(X, np.ndarray):
            out, pool = np.empty(X.shape), pool_for(n_jobs, _DIVISION_WORK * X.size)
            terms = [read_only(np.ascontiguousarray(own, float)) for own in self]
            for span in slices(len(X), _DIVISION_WORK * X.shape[1]):
                part, size = out[span], 1 + _CHUNK_VALUES // X.shape[1]
                standardise_rows(pool, len(part), size, read_only(X[span]), *terms, part)
            return out
        with np.errstate(over="ignore"):  # in a row without weight
            X = centred(X, self.centre)
            return type(X)((X.data / self.units[X.indices], X.indices, X.indptr), X.shape)

    def source(self, source: LocalSource) -> LocalSource:
        """Return the standardised source. One that is read in blocks stays so."""
        if isinstance(source, BlockSource):
            return _ScaledBlocks(source, self)
        scaled = LocalSource(self.rows(source.X, source.n_jobs), source.n_jobs)
        return scaled.labelled(source.codes, source.n_classes, source.weights)

    def inwards(self, weights: Weights) -> Weights:
        """Return the coefficients and intercepts that give standardised rows the same scores."""
        coef, intercept = weights
        return weights._make((coef * self.units, intercept + dot(coef, self.centre)))

    def outwards(self, weights: Weights) -> Weights:
        """Undo `inwards`."""
        coef, intercept = weights[0] / self.units, weights[1]
        return weights._make((coef, intercept - dot(coef, self.centre)))


class _ScaledBlocks(BlockSource):
    """A large table, standardised a block at a time."""

    def __init__(self, source: BlockSource, scaling: Scaling) -> None:
        vars(self).update(vars(source))
        self._plain, self._scaling = source, scaling
        self.dtype, self.is_native = np.dtype(np.float64), False
        self.gather_rows = self.block_rows if source.is_native else source.gather_rows

    def __getitem__(self, rows: Any) -> Matrix:
        return self._scaling.rows(self._plain[rows], self.n_jobs)

    def gathered(self, rows: Array) -> Matrix:
        return self._scaling.rows(self._plain.gathered(rows), self.n_jobs)


def columns_to_centre(means: Array, variances: Array) -> Array:
    """Tell which means matter. A column of nine tenths zeros is left out, and stays sparse."""
    return 9 * means**2 > variances


def centred(X: Matrix, centre: Array) -> Matrix:
    """Return `X - centre`, for a solver that can't centre each row as it reads it."""
    if not centre.any():
        return X
    job, cure = "Centring the columns", "Centre them in X itself."
    if not sparse.issparse(X):
        require_memory(8 * X.size, job, cure)
        return X - centre
    require_memory(24 * (X.size + X.shape[0] * np.count_nonzero(centre)), job, cure)
    return canonical(
        X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    )


def measure_columns(block: Block) -> ClassMoments:
    """Return each class's moments, and as one more class those of a value's being nonzero.

    Each row with weight counts once, so that the weights' scale can't pass for evidence.
    """
    has_weight = block.weights != 0
    by_class = ClassMoments.of(block._replace(weights=has_weight.astype(float)))
    X, n_rows = block.X, by_class.weights.sum(keepdims=True)
    if sparse.issparse(X):
        counts = np.bincount(
            X.indices, (X.data != 0) & has_weight.repeat(np.diff(X.indptr)), X.shape[1]
        )
    else:
        counts = np.einsum("ij->j", (X != 0) & has_weight[:, None], dtype=np.intp)
    shares = counts[None] / (n_rows[0] or 1)
    filled = n_rows, shares, counts * (1 - shares)
    return ClassMoments(*map(np.concatenate, zip(by_class, filled, strict=True)))


def may_need_scaling(source: LocalSource, fit_intercept: bool, *, strict: bool = False) -> bool:
    """Tell from a few rows whether `measure_columns` is worth its pass."""
    rows = strided_rows(source.weights, _SAMPLE)
    sample = source[rows]
    if not sample.size:
        return False
    if source.is_sparse:
        used, indices = np.unique(sample.indices, return_inverse=True)
        sample = sparse.csr_array((sample.data, indices, sample.indptr), (len(rows), len(used)))
    sums = np.bincount(indices, sample.data) if source.is_sparse else np.einsum("ij->j", sample)
    codes = np.zeros(len(rows), np.intp)
    # The classes cost most of the time, and count only where the bias may be slow.
    if _SAMPLE_MARGIN * float(dot(sums, sums)) > _SLOW_BIAS * len(rows) ** 2:
        codes = np.unique(source.codes[rows], return_inverse=True)[1]
    columns = measure_columns(Block(sample, codes, np.ones(len(rows)), int(codes.max()) + 1))
    return _is_ill_scaled(columns, True, fit_intercept, _SAMPLE_MARGIN, strict)


def choose_scaling(
    columns: ClassMoments, fit_intercept: bool, *, strict: bool = False, is_stream: bool = False
) -> Scaling | None:
    """Return the scaling that these `measure_columns` need, if they need one."""
    # A stream's first rows understate the spread of a column that changes slowly.
    matters = columns_that_matter(columns, needs_signal=is_stream or not strict)
    if not _is_ill_scaled(columns, matters, fit_intercept, 1, strict):
        return None
    centre, units = standard_scaling(columns, fit_intercept)
    return Scaling(centre, without_raising_noise(units, matters))


def columns_that_matter(columns: ClassMoments, *, needs_signal: bool) -> Array:
    """Tell which of these `measure_columns` deserve a unit of their own.

    Those do whose class means differ, and flags. Others may matter to a network jointly or by
    their variance. Unless it `needs_signal`, they count too if the rows make up for their noise.
    """
    values = _by_class(columns)
    variances = values.overall().variances[0]
    signal, chance = values.signal(), values.chance_signal()
    # Among many columns of noise, the best one has more than its chance.
    is_luck = signal.max() * values.weights.sum() < _LUCK * np.log(len(signal))
    tells = (signal > chance) & ~is_luck & ~values.inherit_signal(signal)
    matters = (variances > 0) & (tells | values.are_flags())
    affordable = 0 if needs_signal else values.weights.sum() / _ROWS_PER_NOISE
    if not tells.any():
        affordable = max(affordable, _FEW)
    rounding = ROUNDING * variances[tells].min() if tells.any() else 0
    others = ~matters & (variances > rounding)
    if np.count_nonzero(others) <= affordable:
        return matters | others
    # With nothing to go by, the columns keep their proportions.
    return matters if matters.any() else variances == variances.max()


def without_raising_noise(units: Array, matters: Array) -> Array:
    """Give no other column a smaller unit than a typical one that `matters` has."""
    if not matters.any():
        return units
    return np.where(matters, units, np.maximum(units, _lower_median(units[matters])))


def standard_scaling(columns: ClassMoments, fit_intercept: bool) -> Scaling:
    """Return the scaling that standardises these `measure_columns`."""
    means, variances, filled = _overall(columns)
    centre = np.where(columns_to_centre(means, variances) & fit_intercept, means, 0)
    # A rare column's unit is the size of its values, since its spread would blow those up.
    squares = (variances + (means - centre) ** 2) / np.where(centre, 1, filled)
    return Scaling(centre, np.sqrt(np.where(squares, squares, 1)))


def _lower_median(values: Array) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])


def _by_class(columns: ClassMoments) -> ClassMoments:
    return ClassMoments(*(field[:-1] for field in columns))


def _overall(columns: ClassMoments) -> tuple[Array, Array, Array]:
    """Return each column's mean, its variance, and the share of its values that aren't zero."""
    values = _by_class(columns).overall()
    return values.means[0], values.variances[0], columns.means[-1].clip(1e-300)


@np.errstate(over="ignore", invalid="ignore")
def _is_ill_scaled(
    columns: ClassMoments, matters: Array | bool, fit_intercept: bool, margin: float, strict: bool
) -> bool:
    """Tell whether one rate would fail, or come within the factor `margin` of failing."""
    means, variances, filled = _overall(columns)
    if not (n_varying := np.count_nonzero(variances)):
        return False
    spread, offset = variances.sum(), dot(means, means)
    largest = variances.max(where=filled > _RARE, initial=0)
    counts = matters & (variances > 0)
    typical = _lower_median((variances / filled)[counts])
    least = variances.min(where=(filled > 0.5) & counts, initial=np.inf)
    if strict and (margin * spread > _LARGE * n_varying or margin * typical > _DWARFED * least):
        return True
    is_unequal = margin * largest > _UNEQUAL * typical
    is_tiny, is_huge = spread < margin * _TINY, margin * spread > _HUGE * n_varying**2
    # Where the classes differ mostly along the mean, no weights can stand in for the bias.
    gaps, weights = columns.means[:-1] - means, columns.weights[:-1]
    along, whole = dot(weights, dot(gaps, means) ** 2), offset * dot(weights, dot(gaps, gaps))
    needs_bias = margin * along > _ALONG * whole and margin * offset > _SLOW_BIAS
    is_far = margin * offset > _FAR * spread
    return bool(is_unequal or is_tiny or (fit_intercept and (is_far or is_huge or needs_bias)))
