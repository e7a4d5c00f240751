"""Any transformer of rows, applied to each step of sequences."""

import contextlib
import sys
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.metaestimators import available_if

from .._base import constraints, label_checks
from .._base.inputs import FLOATS, as_dense
from .._base.memory import require_memory
from .._base.state import fitting, on_snapshot, require_fitted
from .._core.jit import Array, read_only
from . import _sequences
from ._sequences import Sequences

_TRANSFORMER = constraints.Constraint(
    lambda value: hasattr(value, "fit") and hasattr(value, "transform"),
    "an estimator with fit and transform",
)


class StepTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Applies a transformer to each step, so that it can precede `RecurrentClassifier`.

    The transformer sees the steps of all sequences as the rows of one table, without the padding.
    They may hold whatever it takes, such as text or gaps. A list gives a list, and a 3-D array
    gives one whose padding is masked, over NaN.

    Parameters
    ----------
    transformer : estimator
        Such as `StandardScaler()` or `PCA(5)`. A clone of it is fitted.
    padding : {"auto", "zeros", "nan"}, default="auto"
        Whether trailing all-zero steps are padding, as in `RecurrentClassifier`.

    Attributes
    ----------
    transformer_ : estimator
        The fitted clone.
    padding_ : {"zeros", "nan"}
        What `padding` came to in training.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if the sequences had column names

    See Also
    --------
    RecurrentClassifier : The classifier of sequences.

    References
    ----------
    - Buitinck and others, "API design for machine learning software: experiences from the
      scikit-learn project", 2013.

    Examples
    --------
    >>> from sklearn.preprocessing import MinMaxScaler
    >>> from fastclf import StepTransformer
    >>> scaled = StepTransformer(MinMaxScaler()).fit_transform([[[2], [4], [6]], [[10]]])
    >>> [sequence.tolist() for sequence in scaled]
    [[[0.0], [0.25], [0.5]], [[1.0]]]
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "transformer": _TRANSFORMER,
        "padding": _sequences.PADDING,
    }

    def __init__(self, transformer: Any, *, padding: str = "auto") -> None:
        self.transformer = transformer
        self.padding = padding

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    @fitting
    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Fit the transformer to all steps.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences, as arrays or frames, or one array in which short ones end in padding.
        y : array-like of shape (n_sequences,) or (n_sequences, n_steps), or list, default=None
            The transformer gets each step's own label, or else its sequence's.
        lengths : array-like of shape (n_sequences,), default=None
            The steps of each sequence. Whatever follows is padding, and no zeros before it are.

        Returns
        -------
        self
            The fitted transformer.
        """
        _, steps, y = self._begin_fit(X, y, lengths)
        self.transformer_.fit(steps, y)
        return self

    @fitting
    def fit_transform(self, X: Any, y: Any = None, *, lengths: Any = None) -> Any:
        """Call the transformer's own `fit_transform`, which may cross-fit.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences.
        y : array-like of shape (n_sequences,) or (n_sequences, n_steps), or list, default=None
            The transformer gets each step's own label, or else its sequence's.
        lengths : array-like of shape (n_sequences,), default=None
            The steps of each sequence.

        Returns
        -------
        list, or ndarray of shape (n_sequences, n_steps, n_features_out)
            The transformed sequences.
        """
        sequences, steps, y = self._begin_fit(X, y, lengths)
        if hasattr(self.transformer_, "fit_transform"):
            return _as_sequences(self.transformer_.fit_transform(steps, y), sequences)
        return _as_sequences(self.transformer_.fit(steps, y).transform(steps), sequences)

    @on_snapshot
    def transform(self, X: Any, *, lengths: Any = None) -> Any:
        """Transform each step.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences.
        lengths : array-like of shape (n_sequences,), default=None
            The steps of each sequence.

        Returns
        -------
        list, or ndarray of shape (n_sequences, n_steps, n_features_out)
            The transformed sequences.
        """
        require_fitted(self, "transformer_")
        table, sequences = _open(X, lengths)
        sequences = _sequences.without_padding(self, sequences, lengths)
        return _as_sequences(self.transformer_.transform(_real_steps(table, sequences)), sequences)

    @available_if(lambda self: hasattr(self.transformer, "inverse_transform"))
    @on_snapshot
    def inverse_transform(self, X: Any) -> Any:
        """Undo `transform`, as far as the transformer can.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features_out)
            What `transform` returned.

        Returns
        -------
        list, or ndarray of shape (n_sequences, n_steps, n_features)
            The sequences, whose padding is NaN.
        """
        require_fitted(self, "transformer_")
        table, sequences = _open(X, None)
        steps = self.transformer_.inverse_transform(_real_steps(table, sequences))
        return _as_sequences(steps, sequences)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the features of a transformed step.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None
            Those of a step as it came.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The transformer's own names.
        """
        require_fitted(self, "transformer_")
        return self.transformer_.get_feature_names_out(input_features)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Change nothing, so that a pipeline's `set_output` works. Sequences are no table.

        Parameters
        ----------
        transform : str, default=None
            Ignored.

        Returns
        -------
        self
            The transformer.
        """
        return self

    @property
    def n_features_in_(self) -> int:
        """The features of a step."""
        return self.transformer_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if the sequences had any."""
        return self.transformer_.feature_names_in_

    def _begin_fit(self, X: Any, y: Any, lengths: Any) -> tuple[Sequences, Any, Any]:
        """Settle what padding is, and return the sequences, their real steps and those's labels."""
        table, sequences = _open(X, lengths)
        _sequences.settle_padding(self, sequences, y, np.ones(len(X), bool), reset=True)
        sequences = _sequences.without_padding(self, sequences, lengths)
        if y is not None and (of_steps := _sequences.step_labels(y, sequences)) is not None:
            y = label_checks.check_labels(of_steps, len(of_steps))
        elif y is not None:
            y = label_checks.check_labels(y, len(X)).repeat(sequences.lengths)
        self.transformer_ = clone(self.transformer)
        return sequences, _real_steps(table, sequences), y


def _open(X: Any, given_lengths: Any) -> tuple[Any, Sequences]:
    """Return all steps as one table of their own kind, and the sequences up to padding of NaN."""
    if is_array := len(shape := _sequences.sequence_shape(X)) == 3:
        table = np.asarray(_sequences.unmasked(X)).reshape(-1, shape[2])
        sizes = np.full(shape[0], shape[1], np.intp)
    else:
        table, sizes = _joined(list(X))
    starts, values = sizes.cumsum() - sizes, _as_numbers(table)
    lengths = sizes if given_lengths is None else _sequences.check_lengths(given_lengths, sizes)
    numbers = np.where(np.isnan(values).all(axis=1), 0, np.arange(1, len(values) + 1))
    ends = np.append(0, np.maximum.accumulate(numbers))[starts + lengths]
    _sequences.require_steps(lengths := np.maximum(ends - starts, 0))
    return table, Sequences(values, starts, lengths, is_array, _sequences.has_mask(X))


def _joined(items: list[Any]) -> tuple[Any, Array]:
    """Stack the sequences of a list, and count each one's steps."""
    if are_frames := all(hasattr(item, "columns") for item in items):
        widths: list[Any] = [list(item.columns) for item in items]
    else:
        items = [_as_array(item) for item in items]
        widths = [item.shape[1] if item.ndim == 2 else None for item in items]
    for number, width in enumerate(widths):
        if width is None or width != widths[0]:
            raise ValueError(
                f"{_sequences.FORMS}. Sequence {number} is at fault: it has the shape "
                f"{items[number].shape}, and each needs the same columns."
            )
    sizes = np.array([item.shape[0] for item in items], np.intp)
    if are_frames:  # of pandas or of Polars
        return sys.modules[type(items[0]).__module__.partition(".")[0]].concat(items), sizes
    if any(map(sparse.issparse, items)):
        return sparse.vstack([*map(sparse.csr_array, items)], "csr"), sizes
    return np.concatenate(items), sizes


def _as_array(item: Any) -> Any:
    if sparse.issparse(item):
        return item
    array = np.asarray(item := _sequences.unmasked(item))
    # NumPy would turn the numbers beside some text into text too.
    return np.asarray(item, object) if array.dtype.kind in "SU" else array


def _as_numbers(table: Any) -> Array:
    """Return the steps as floats, by which to find padding. Text and sparse rows have none."""
    with contextlib.suppress(ValueError, TypeError):
        if (values := np.asarray(table)).dtype.kind in "biufO" and values.ndim == 2:
            return read_only(
                np.ascontiguousarray(values, None if values.dtype in FLOATS else float)
            )
    return read_only(np.ones((table.shape[0], 1)))


def _real_steps(table: Any, sequences: Sequences) -> Any:
    """This is always a copy, which a transformer may write to."""
    return _safe_indexing(table, sequences.real_rows())  # which is public, despite its name


def _as_sequences(steps: Any, sequences: Sequences) -> Any:
    n_bytes = 16.0 * len(sequences.steps) * steps.shape[1]
    require_memory(n_bytes, "The transformed steps", "Give them fewer features.")
    return sequences.with_nan_padding(np.asarray(as_dense(steps)))
