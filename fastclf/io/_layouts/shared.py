"""What most estimators hold. They have d columns and c classes."""

from collections.abc import Callable
from typing import Any

from ..._base.classwise import ClassMoments
from .._schema import (
    Schema,
    Sizes,
    array,
    both,
    doubles,
    each,
    floats,
    instance,
    integer,
    non_negative,
    noting,
    one_of,
    optional,
    record,
    table,
    when,
)

Layout = dict[str, Schema]
Header = dict[str, Any]
Migrations = dict[tuple[type, int], Callable[[Header], None]]


def n_units(sizes: Sizes) -> int:
    """Two classes share one."""
    return 1 if sizes["c"] == 2 and not sizes.get("multilabel") else int(sizes["c"])


def has_tags(sizes: Sizes) -> bool:
    return bool(sizes["tags"])


def n_wider(sizes: Sizes) -> int:
    return int(sizes["d"]) + 1


COLUMNS: Layout = {
    "n_features_in_": integer("d", 1),
    "feature_names_in_": optional(array(object, "d")),
}
CLASSES: Layout = COLUMNS | {"classes_": both(array(None, "c"), lambda _, sizes: sizes["c"] > 0)}
# For a model that may have tags instead, which "c" then counts.
_TAG_CLASSES = each(both(array(None, None), lambda value, _: len(value) in (1, 2)), "c")
CLASSES_OR_TAGS: Layout = COLUMNS | {
    "classes_": both(
        noting("tags", lambda value: isinstance(value, list)),
        when(has_tags, both(_TAG_CLASSES, lambda _, sizes: sizes["c"] > 1), CLASSES["classes_"]),
    )
}
SEVERAL: Layout = COLUMNS | {"classes_": both(array(None, "c"), lambda _, sizes: sizes["c"] > 1)}
SEEN, PRECISION = array(bool, "c"), one_of("float32", "float64")
LINEAR_MODEL: Layout = SEVERAL | {
    "coef_": table(n_units, "d"),
    "intercept_": floats(n_units),
    "_seen": SEEN,
    "n_iter_": integer(),
}


def fixed(*names: str) -> Schema:
    return both(instance(dict), lambda value, _: value.keys() == set(names))


MOMENTS = record(
    ClassMoments, weights=non_negative("c"), means=doubles("c", "d"), squares=non_negative("c", "d")
)

RECORDS: dict[str, type] = {"class_moments": ClassMoments}
