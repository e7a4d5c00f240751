"""A recurrent network's input: from the user's sequences, labels and states to flat arrays."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._base import constraints, label_checks
from .._base.inputs import as_dense, check_table, require_finite_squares
from .._core.jit import Array, read_only
from ._kernels.sequences import add_moments, count_zero_steps, trim_nans

FORMS = (
    "X must be a list of (steps, features) arrays, or a 3-D array (sequences, steps, features) "
    "padded with trailing steps of zeros or of NaN"
)
PADDING = constraints.one_of("auto", "zeros", "nan")
_STRAY_ZEROS = 0.05  # of the steps. So few say nothing of how other sequences will end.


class Sequences(NamedTuple):
    """The steps of all sequences, end to end. Their padding stays in place, beyond `lengths`."""

    steps: Array
    starts: Array
    lengths: Array
    is_array: bool  # whether they came as one, and not as a list
    is_masked: bool = False  # whether that had a mask, which then shows all of its padding

    def real_rows(self) -> Array:
        """Return the rows of `steps` that are no padding."""
        gaps = self.starts - (self.lengths.cumsum() - self.lengths)
        return np.arange(self.lengths.sum()) + gaps.repeat(self.lengths)

    @property
    def sizes(self) -> Array:
        """The steps of each sequence, with its padding."""
        return np.diff(self.starts, append=len(self.steps))

    def has_zeros_as_data(self, counted: Array) -> bool:
        """Tell whether the all-zero steps of the `counted` sequences are no padding.

        They are data beside padding of NaN, and if they come inside with no clear excess at ends.
        """
        (n_trailing, n_zero), lengths = self._zero_steps(), self.lengths
        counted = counted & (n_zero < lengths)
        n_trailing, n_zero, lengths = n_trailing[counted], n_zero[counted], lengths[counted]
        if not n_trailing.any():
            return bool(n_zero.sum() > _STRAY_ZEROS * lengths.sum())
        if (lengths < self.sizes[counted]).any():
            return True
        n_inside, n_others = n_zero - n_trailing, lengths - n_zero
        # If the steps' order is random, as many end a sequence as come before each other step.
        # Their number is then beta-binomial, and in a few sequences may be far above its mean.
        means = n_zero / (n_others + 1)
        deviation = np.sqrt((means * (1 + means) * n_others / (n_others + 2)).sum())
        most = max(2 * (n_inside / n_others).sum(), means.sum() + 5 * deviation)
        return bool(n_inside.any() and n_trailing.sum() <= most)

    def has_labelled_zeros(self, y: Any, counted: Array) -> bool:
        """Tell whether `y` gives the zeros that end the `counted` sequences more than a filler."""
        if (rows := _label_rows(y, self)) is None:
            return False
        seen: set[str] = set()  # as text, in which one NaN equals another
        ends = self.without_trailing_zeros().lengths
        for row, start, stop in compress(zip(rows, ends, self.lengths, strict=True), counted):
            seen.update(map(str, _as_objects(row)[start:stop] if np.ndim(row) == 1 else ()))
            if len(seen) > 1:
                return True
        return False

    def without_trailing_zeros(self) -> "Sequences":
        """Take all-zero steps off the ends that NaN doesn't mark. A sequence keeps one step."""
        n_trailing = self._zero_steps()[0] * (self.lengths == self.sizes)
        return self._replace(lengths=np.maximum(self.lengths - n_trailing, 1))

    def _zero_steps(self) -> Array:
        counts = np.empty((2, len(self.starts)), np.intp)
        count_zero_steps(self.steps, self.starts, self.lengths, counts)
        return counts

    def pad(self, values: Array) -> Array:
        """Lay a value for each real step out like `steps`, with zeros for the padding."""
        result = np.zeros((len(self.steps), *values.shape[1:]), values.dtype)
        result[self.real_rows()] = values
        return result

    def like_input(self, values: Array) -> Any:
        """Cut a value for each real step into a list, or into an array with masked padding."""
        if not self.is_array:
            return np.split(values, self.lengths.cumsum()[:-1])
        padded = np.ma.array(self.pad(values), mask=~self.pad(np.ones(values.shape, bool)))
        return padded.reshape(len(self.starts), -1, *values.shape[1:])

    def with_nan_padding(self, values: Array) -> Any:
        """Cut a row for each real step into sequences like these, padded with NaN.

        An array is masked there too, so that the next network takes no zeros for padding.
        """
        dtype = values.dtype if values.dtype.kind == "f" else float
        steps = np.full((len(self.steps), values.shape[1]), np.nan, dtype)
        steps[self.real_rows()] = values
        if self.is_array:
            masked = np.ma.array(steps, mask=~self.pad(np.ones(values.shape, bool)))
            return masked.reshape(len(self.starts), -1, values.shape[1])
        return np.split(steps, self.starts[1:])

    def mean_and_scale(self, sequences: Array) -> tuple[Array, Array]:
        """Find each feature's mean and deviation in those `sequences`. A constant's scale is 1."""
        starts, lengths = self.starts[sequences], self.lengths[sequences]
        mean = self.steps[starts[0]].astype(np.float64)
        for _ in range(2):  # the second pass is about the mean, where the squares can't cancel
            sums = np.zeros((2, len(mean)))
            add_moments(self.steps, starts, lengths, mean, sums)
            require_finite_squares(sums)
            mean += sums[0] / lengths.sum()
        return mean, np.where(sums[1] > 0, np.sqrt(sums[1] / lengths.sum()), 1)


def settle_padding(
    estimator: Any, sequences: Sequences, y: Any, counted: Array, *, reset: bool
) -> None:
    """Set `padding_`, by the `counted` sequences of a first batch (`reset`) or of a later one."""
    if reset:
        estimator.padding_ = "zeros" if estimator.padding == "auto" else estimator.padding
    if estimator.padding == "auto" and estimator.padding_ == "zeros":
        is_data = reset and sequences.has_zeros_as_data(counted)
        # Labels count in any batch: to drop them would lose a part of the task.
        if is_data or sequences.has_labelled_zeros(y, counted):
            estimator.padding_ = "nan"


def without_padding(estimator: Any, sequences: Sequences, given_lengths: Any) -> Sequences:
    """Take off the trailing zeros, if they are padding."""
    padding = estimator.padding_ if estimator.padding == "auto" else estimator.padding
    has_known_ends = given_lengths is not None or sequences.is_masked or not sequences.is_array
    if padding == "zeros" and not has_known_ends:
        return sequences.without_trailing_zeros()
    return sequences


def sequence_shape(X: Any) -> tuple[int, ...]:
    """Return the shape of `X`, if it has one. Refuse what holds no sequences."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) not in (0, 1, 3) or not hasattr(X, "__len__") or not len(X):
        raise ValueError(
            f"{FORMS}. Got {f'shape {shape}' if shape else repr(X)}. For one sequence pass [X], "
            "and for sequences of one feature pass X[:, :, None]."
        )
    return tuple(shape)


def check_sequences(estimator: Any, X: Any, given_lengths: Any, *, reset: bool) -> Sequences:
    """Check `X`, and record (`reset`) or compare its features. A 3-D float array isn't copied.

    Sequences end at their `given_lengths`, if any, or where padding of NaN begins.
    """
    if len(shape := sequence_shape(X)) == 3:
        matrix = np.asarray(unmasked(X)).reshape(shape[0] * shape[1], shape[2])
        steps = check_table(estimator, matrix, reset=reset, finite=False)
        lengths = np.full(shape[0], shape[1], np.intp)
    else:
        matrices = _check_each(estimator, X, reset)
        steps = np.ascontiguousarray(np.concatenate(matrices))
        lengths = np.array([len(matrix) for matrix in matrices])
    steps, starts = read_only(steps), lengths.cumsum() - lengths
    if given_lengths is not None:
        lengths = check_lengths(given_lengths, lengths)
    if (row := trim_nans(steps, starts, lengths)) >= 0:
        number, column = np.searchsorted(starts, row, "right") - 1, np.isfinite(steps[row]).argmin()
        raise ValueError(
            f"Input X contains {'NaN' if np.isnan(steps[row, column]) else 'infinity'}, first in "
            f"sequence {number}, at step {row - starts[number]}, feature {column} (counting from "
            "0). Only a sequence's last steps may be NaN, in every feature. Fill the others in."
        )
    require_steps(lengths)
    return Sequences(steps, starts, lengths, len(shape) == 3, has_mask(X))


def has_mask(X: Any) -> bool:
    return np.ma.getmask(X) is not np.ma.nomask


def unmasked(X: Any) -> Any:
    """Put NaN in the place of masked values."""
    return np.where(X.mask, np.nan, X.data) if np.ma.is_masked(X) else X


def require_steps(lengths: Array) -> None:
    if not lengths.all():
        raise ValueError(f"Sequence {lengths.argmin()} of X has no steps, only padding. Drop it.")


def check_lengths(given: Any, sizes: Array) -> Array:
    """Copy the user's `lengths`, of sequences that have room for `sizes` steps."""
    lengths = np.asarray(given)
    if lengths.shape != sizes.shape or lengths.dtype.kind not in "iuf":
        raise ValueError(
            f"lengths must hold a number for each of the {len(sizes)} sequences. Got "
            f"{lengths.dtype} of shape {lengths.shape}."
        )
    if not (is_valid := (lengths >= 1) & (lengths <= sizes) & (lengths == lengths.round())).all():
        number = is_valid.argmin()
        raise ValueError(
            f"lengths[{number}] is {lengths[number]}, but must be a whole number from 1 to the "
            f"{sizes[number]} steps that X has for that sequence."
        )
    return lengths.astype(np.intp)


def _check_each(estimator: Any, X: Any, reset: bool) -> list[Array]:
    """Check the sequences of a list, and name the one at fault in any error."""
    matrices, passed = [], None  # the dtype and width of an array that needed no conversion
    for number, item in enumerate(X):
        kind = (item.dtype, item.shape[1:]) if type(item) is np.ndarray and item.size else None
        if kind is not None and kind == passed:
            matrices.append(item)
            continue
        try:
            matrix = check_table(estimator, item, reset=reset and number == 0, finite=False)
        except ValueError as error:
            raise ValueError(f"{FORMS}. Sequence {number} is at fault: {error}") from error
        matrices.append(as_dense(matrix))
        passed = kind if matrix is item else None
    return matrices


def _label_rows(y: Any, sequences: Sequences) -> Any:
    """Return `y` as a row of labels for each sequence, or None if it labels whole sequences."""
    y = np.asanyarray(y) if hasattr(y, "columns") else y
    if not hasattr(y, "__len__") or sparse.issparse(y) or not np.ndim(next(iter(y), 0)):
        return None
    if getattr(y, "shape", ())[1:] == (1,) and sequences.lengths.max() > 1:
        return None
    label_checks.require_same_rows(len(sequences.starts), len(y))
    return y


def _as_objects(row: Any) -> list[Any]:
    """List labels as Python objects, so that a stray type or a masked one isn't converted."""
    return list(row.tolist() if hasattr(row, "tolist") else row)


def step_labels(y: Any, sequences: Sequences) -> Any:
    """Return the labels of all real steps, end to end, or None if `y` labels whole sequences."""
    if (y := _label_rows(y, sequences)) is None:
        return None
    sizes = sequences.sizes
    parts: list[Any] = []
    for number, (part, length, size) in enumerate(zip(y, sequences.lengths, sizes, strict=True)):
        if np.ndim(part) != 1 or len(part) not in (length, size):
            raise ValueError(
                f"Sequence {number} has {length} steps, but its labels have the shape "
                f"{np.shape(part)}. Give one label for each sequence, or one for each step. "
                "If steps of zeros were taken for padding, pass lengths."
            )
        parts.extend(_as_objects(part)[:length])
    return parts


def check_mask(mask: Any, n_hidden: int) -> Array:
    """Return the `recurrent_mask` parameter as booleans (hidden units, hidden units)."""
    shape = n_hidden, n_hidden
    if mask is None:
        return np.ones(shape, bool)
    mask = np.asarray(as_dense(mask))
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"recurrent_mask must hold only 0 and 1, in the shape {shape} of the hidden units. "
            f"Its shape is {mask.shape}."
        )
    return mask == 1


def check_states(state: Any, shape: tuple[int, int], dtype: Any) -> Array:
    """Copy the user's first states (sequences, state). For None, return an array of no rows."""
    if state is None:
        return np.empty((0, shape[1]), dtype)
    states = check_array(state, dtype=dtype, order="C", copy=True, input_name="state")
    if states.shape != shape:
        raise ValueError(
            f"state has the shape {states.shape}, not {shape}. Pass what return_state=True "
            "gave for the same sequences."
        )
    return states
