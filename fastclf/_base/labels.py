"""Class labels, sample weights and class weights."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._core.classwise import PADDING
from .._core.jit import Array, read_only
from ._kernels.weights import fill_ones, sum_by_class
from .encoding import MANY_LABELS, factorise
from .label_checks import check_labels, family_of, refuse_dask, refuse_masked
from .threads import NJobs, pool_for

MANY_WEIGHTS = 2**17  # NumPy serves fewer
_CHUNK_ROWS, _WORK_PER_WEIGHT = 2**14, 8
TEXT_KINDS = "OSUT"  # of the dtypes that are slow to copy and to compare


def encode_labels(
    y: Any, n_rows: int, least_classes: int = 2, n_jobs: NJobs = 1
) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    classes, codes = factorise(y, n_rows, n_jobs)
    return _require_classes(classes, least_classes), codes


def encode_batch(estimator: Any, y: Any, n_rows: int, classes: Any) -> tuple[Array, Array]:
    """Encode a batch's labels for `partial_fit`, whose first call names all the classes."""
    if getattr(estimator, "class_weight", None) == "balanced":
        raise ValueError(
            "class_weight 'balanced' is not supported for partial_fit, since one batch doesn't "
            "show the balance. Pass a dict, such as one from compute_class_weight."
        )
    classes = stream_classes(estimator, classes)
    present, codes = factorise(y, n_rows, estimator.n_jobs)
    positions = _positions_in(classes, present)
    if unknown := present[positions < 0].tolist():
        raise ValueError(f"y holds labels that are not in classes={classes}: {unknown[:10]}.")
    return classes, positions[codes]


def stream_classes(estimator: Any, classes: Any) -> Array:
    """Return the classes of a stream: those that it has, or else the given ones, sorted."""
    known = getattr(estimator, "classes_", None)
    if classes is not None:
        least = getattr(estimator, "_least_classes", 2)
        classes = _require_classes(np.unique(check_labels(classes, len(classes))), least)
        if known is not None and classes.tolist() != known.tolist():
            raise ValueError(f"classes={classes} is not the same as on the first call: {known}.")
    elif known is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    return classes if known is None else known


def require_same_classes(known: Array, classes: Array) -> None:
    """Refuse a warm start on other classes than the last fit's."""
    if classes.tolist() != known.tolist():
        raise ValueError(
            f"warm_start needs the classes of the last fit, {known}, but y has {classes}. "
            "Use partial_fit for a batch that lacks some."
        )


def given_classes(classes: Any, n_units: int) -> tuple[Array, Array]:
    """Check the classes of given output units. Return them sorted, and where each one was."""
    n_classes = max(2, n_units)
    classes = np.arange(n_classes) if classes is None else classes
    distinct, codes = encode_labels(classes, len(classes))
    if not len(classes) == len(distinct) == n_classes:
        raise ValueError(f"There are {n_units} output unit(s), so {n_classes} distinct classes.")
    return distinct, codes.argsort()


def in_class_order(units: Array, order: Array) -> Array:
    """Sort a row for each output unit. A lone unit favours the later class, so may change sign."""
    return units[order] if len(units) > 1 else -units if order[0] else units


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


def match_labels(y: Any, predictions: Array) -> Array:
    """Return which of the labels `y` equal their `predictions`."""
    labels = check_labels(y, len(predictions))
    _require_same_family(labels, predictions)
    return labels == predictions


def match_codes(y: Any, classes: Array, codes: Array, n_jobs: NJobs) -> Array:
    """Return `match_labels(y, classes[codes])`, without writing or comparing text for each row."""
    if len(codes) < MANY_LABELS or classes.dtype.kind not in TEXT_KINDS:
        return match_labels(y, classes.take(codes))
    given, given_codes = factorise(y, len(codes), n_jobs)
    _require_same_family(given, classes)
    if given.tolist() != classes.tolist():
        codes = _positions_in(given, classes).take(codes)
    return given_codes == codes


def accuracy(is_right: Array, sample_weight: Any) -> float:
    """Return the weighted share of the rows that are right."""
    if sample_weight is None:
        return float(np.count_nonzero(is_right) / len(is_right))
    weights = check_weights(sample_weight, len(is_right))
    require_some_weight(weights)
    return float(np.average(is_right, weights=weights))


def _positions_in(classes: Array, labels: Array) -> Array:
    """Return where each of a few `labels` is among `classes`, or -1."""
    positions = {label: position for position, label in enumerate(classes.tolist())}
    return np.array([positions.get(label, -1) for label in labels.tolist()], np.intp)


def _require_same_family(labels: Array, predictions: Array) -> None:
    given, known = (family_of(own[:1].tolist()) for own in (labels, predictions))
    if given != known:
        raise ValueError(
            f"Mix of label input types: y holds {given or labels.dtype}, but the model's classes "
            f"are {known or predictions.dtype}. Convert y to the type that it had in training."
        )


def hold_out(rows: Array, codes: Array, share: float, random: Any) -> tuple[Array, Array]:
    """Split `rows` into those to train on and a `share` to validate on, by class if possible.

    Every class keeps a row to train on. `codes` may be indicators (rows, labels) instead.
    """
    # Imported late: this module alone would slow every start-up.
    from sklearn.model_selection import train_test_split

    classes = codes if codes.ndim == 1 else np.zeros(len(codes), np.intp)
    sizes = np.bincount(classes[rows])
    spare = rows[sizes[classes[rows]] > 1]
    has_enough = np.count_nonzero(sizes > 1) + 1 <= min(share, 1 - share) * len(spare)
    strata = classes[spare] if has_enough else None
    is_held = np.zeros(len(codes), bool)
    if (1 - share) * len(spare) >= 1:
        held = train_test_split(spare, test_size=share, stratify=strata, random_state=random)[1]
        is_held[held] = True
        is_held[_stand_ins(codes, rows[~is_held[rows]], held)] = False
    if not is_held.any():
        raise ValueError(
            f"Can't hold out validation_fraction={share} of {len(rows)} rows, and still train on "
            "every class. Change it, or set early_stopping=False."
        )
    return rows[~is_held[rows]], rows[is_held[rows]]


def _stand_ins(codes: Array, training: Array, held: Array) -> Array:
    """Return one of the `held` rows for each of their classes that `training` lacks."""
    if codes.ndim == 2:
        lacking = codes[held][:, ~codes[training].any(axis=0)]
        return held[lacking.argmax(axis=0)[lacking.any(axis=0)]]
    classes, firsts = np.unique(codes[held], return_index=True)
    return held[firsts[~np.isin(classes, codes[training])]]


def _require_classes(classes: Array, least: int) -> Array:
    """Refuse fewer than `least` classes."""
    if len(classes) < least:
        raise ValueError(
            f"The number of classes has to be greater than one; got {len(classes)} class."
        )
    return classes
