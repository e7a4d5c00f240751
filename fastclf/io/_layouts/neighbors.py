"""Neighbours and centroids."""

import numpy as np

from ... import neighbors
from ...neighbors._index import Index, TrainingRows
from ...neighbors._metrics import METRICS
from .._schema import (
    FLAG,
    Sizes,
    array,
    both,
    doubles,
    each,
    either,
    indices,
    instance,
    integer,
    non_negative,
    one_of,
    priors,
    record,
    table,
)
from .moments import USED_MOMENTS
from .shared import CLASSES, COLUMNS, SEVERAL, Layout, fixed

_CENTROID: Layout = SEVERAL | {
    "centroids_": doubles("c", "d"),
    "deviations_": doubles("c", "d"),
    "within_class_std_dev_": non_negative("d"),
    "class_prior_": priors("c"),
    "_power": integer(least=1, most=2),
    **USED_MOMENTS,
    "_fixed": fixed("metric"),
}
_BATCH = record(
    TrainingRows,
    X=either(table("rows", "d"), array(np.uint8, "rows", "d")),
    codes=indices("rows", below=lambda sizes: sizes.get("c", 1)),
    weights=non_negative("rows"),
)


def _has_its_rows(index: Index, sizes: Sizes) -> bool:
    n_rows = sum(len(batch.codes) for batch in index.batches)
    return n_rows == sizes["n"] and (index.metric is not None or n_rows == sizes["d"])


_SEARCH: Layout = {
    "effective_metric_": one_of(*METRICS),
    "effective_metric_params_": instance(dict),
    "n_samples_fit_": integer("n", 1),
    "_index": both(
        record(
            Index,
            batches=each(_BATCH, 1),
            effective_metric=one_of(*METRICS),
            metric_options=instance(dict),
            n_columns=integer("d"),
        ),
        _has_its_rows,
    ),
}

RECORDS: dict[str, type] = {"batch": TrainingRows, "index": Index}
LAYOUTS: dict[type, Layout] = {
    neighbors.NearestCentroid: _CENTROID,
    neighbors.KNeighborsClassifier: CLASSES | _SEARCH | {"outputs_2d_": FLAG},
    neighbors.NearestNeighbors: COLUMNS | _SEARCH,
}
RENAMED: dict[type, dict[str, str]] = {
    Index: {"metric": "effective_metric", "options": "metric_options"},
}
