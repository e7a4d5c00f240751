"""Sample weights and class weights."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._core.classwise import PADDING
from .._core.jit import Array, read_only
from ._kernels.weights import fill_ones, sum_by_class
from .label_checks import refuse_dask, refuse_masked
from .threads import NJobs, pool_for

MANY_WEIGHTS = 2**17  # NumPy serves fewer
_CHUNK_ROWS, _WORK_PER_WEIGHT = 2**14, 8


def check_weights(sample_weight: Any, n_rows: int, n_jobs: NJobs = 1) -> Array:
    """Return float64 weights that the caller may write to."""
    if sample_weight is None and n_rows < MANY_WEIGHTS:
        return np.ones(n_rows)
    if sample_weight is None:
        weights = np.empty(n_rows)
        fill_ones(pool_for(n_jobs, n_rows * _WORK_PER_WEIGHT), n_rows, _CHUNK_ROWS, weights)
        return weights
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    refuse_masked(sample_weight, "sample_weight")
    refuse_dask(sample_weight, "sample_weight")
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, first at row {(weights < 0).argmax()}."
        )
    with np.errstate(over="ignore"):
        if weights.sum() == np.inf:
            raise ValueError("sample_weight is so large that its sum overflows. Scale it down.")
    return weights


def weight_sums(codes: Array, weights: Array, n_classes: int, n_jobs: NJobs) -> Array:
    """Return each class's summed weight."""
    if len(codes) < MANY_WEIGHTS:
        return np.bincount(codes, weights, n_classes)
    pool, chunk_size = pool_for(n_jobs, len(codes) * _WORK_PER_WEIGHT), _CHUNK_ROWS + 64 * n_classes
    sums = np.zeros((-(-len(codes) // chunk_size), 4, n_classes + PADDING))
    sum_by_class(pool, len(codes), chunk_size, read_only(codes), read_only(weights), sums)
    return sums.sum(axis=(0, 1))[:n_classes]


def require_some_weight(weights: Array) -> None:
    """Refuse weights that are all zero."""
    if not (weights[:64].any() or weights.any()):
        raise ValueError(
            "Every row has weight zero. Sample and class weights must leave at least one non-zero."
        )


def class_weights(class_weight: Any, classes: Array, codes: Array, weights: Array) -> Array:
    """Return each class's factor. "balanced" counts rows by weight, and skips empty classes."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, list):
        raise ValueError("A list in class_weight is for tags. For one label a row, pass a dict.")
    if class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        present = totals > 0
        return np.divide(totals.sum(), totals * present.sum(), np.ones(len(classes)), where=present)
    labels = classes.tolist()
    # A fold may lack a class that the dict names, but then it names all the others.
    if set(class_weight) - set(labels) and (missing := set(labels) - set(class_weight)):
        raise ValueError(
            f"The classes, {sorted(missing)}, are not in class_weight, whose keys "
            f"{[key for key in class_weight if key not in labels]} are not labels in y."
        )
    factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must hold finite numbers of at least 0: {class_weight}.")
    return factors


def one_vs_rest(factors: Array, codes: Array, weights: Array) -> tuple[Array, Array]:
    """Return the class of each one-vs-rest unit, and the factor on that class's rows within it.

    Factors that hold in every unit go into `weights` instead: those of two classes, and zeros.
    """
    common = factors if len(factors) == 2 else np.sign(factors)
    if (common != 1).any():
        weights *= common[codes]
    return (
        (np.ones(1, int), np.ones(1)) if len(factors) == 2 else (np.arange(len(factors)), factors)
    )
