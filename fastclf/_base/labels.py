"""Class labels: their codes, matching them with predictions, and holding out rows by class."""

from typing import Any

import numpy as np

from .._core.jit import Array
from .encoding import MANY_LABELS, factorise
from .label_checks import check_labels, family_of
from .threads import NJobs
from .weights import check_weights, require_some_weight

TEXT_KINDS = "OSUT"  # of the dtypes that are slow to copy and to compare


def encode_labels(
    y: Any, n_rows: int, least_classes: int = 2, n_jobs: NJobs = 1
) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    classes, codes = factorise(y, n_rows, n_jobs)
    return _require_classes(classes, least_classes), codes


def encode_batch(estimator: Any, y: Any, n_rows: int, classes: Any) -> tuple[Array, Array]:
    """Encode a batch's labels for `partial_fit`, whose first call names all the classes."""
    refuse_balanced_stream(estimator)
    classes = stream_classes(estimator, classes)
    present, codes = factorise(y, n_rows, estimator.n_jobs)
    positions = _positions_in(classes, present)
    if unknown := present[positions < 0].tolist():
        raise ValueError(f"y holds labels that are not in classes={classes}: {unknown[:10]}.")
    return classes, positions[codes]


def refuse_balanced_stream(estimator: Any) -> None:
    if getattr(estimator, "class_weight", None) == "balanced":
        raise ValueError(
            "class_weight 'balanced' is not supported for partial_fit, since one batch doesn't "
            "show the balance. Pass a dict, such as one from compute_class_weight."
        )


def encode_validation(y: Any, n_rows: int, classes: Array) -> Array:
    """Return the positions among `classes` of the labels `y_val`."""
    present, codes = factorise(y, n_rows, 1)
    positions = _positions_in(classes, present)
    if unknown := present[positions < 0].tolist():
        raise ValueError(f"y_val holds labels that y lacks: {unknown[:10]}. Drop those rows.")
    return positions[codes]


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


def are_same_classes(first: Any, second: Any) -> bool:
    """Compare two arrays of classes, either of which may be a list with one for each tag."""
    first, second = (
        [part.tolist() for part in own] if isinstance(own, list) else own.tolist()
        for own in (first, second)
    )
    return bool(first == second)


def require_same_classes(known: Any, classes: Any) -> None:
    """Refuse a warm start on other classes than the last fit's."""
    if not are_same_classes(classes, known):
        raise ValueError(
            f"warm_start needs the classes of the last fit, {known}, but y has {classes}. "
            "Pass warm_start=False, or where the model has it, use partial_fit for such a batch."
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
