"""Neighbours and centroids."""

import numpy as np

from ... import neighbors
from ...neighbors._index import Index, TrainingRows
from ...neighbors._knn import TagVoters
from ...neighbors._metrics import METRICS
from .._schema import (
    NONE,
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
    when,
)
from .moments import USED_MOMENTS
from .shared import CLASSES_OR_TAGS, COLUMNS, SEVERAL, Header, Layout, Migrations, fixed, has_tags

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
    codes=indices("rows", below=lambda sizes: int(sizes.get("sets") or sizes.get("c", 1))),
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

_TAGS = record(TagVoters, sets=array(bool, "sets", "c"), factors=non_negative("c", 2))
_VOTERS: Layout = CLASSES_OR_TAGS | {
    "outputs_2d_": lambda value, sizes: value is has_tags(sizes),
    "_tags": when(has_tags, _TAGS, NONE),
}


def _add_no_tags(header: Header) -> None:
    if header["state"]:
        header["state"]["_tags"] = None


MIGRATIONS: Migrations = {(neighbors.KNeighborsClassifier, 2): _add_no_tags}
RECORDS: dict[str, type] = {"batch": TrainingRows, "index": Index, "tag_voters": TagVoters}
LAYOUTS: dict[type, Layout] = {
    neighbors.NearestCentroid: _CENTROID,
    neighbors.KNeighborsClassifier: _VOTERS | _SEARCH,
    neighbors.NearestNeighbors: COLUMNS | _SEARCH,
}
RENAMED: dict[type, dict[str, str]] = {
    Index: {"metric": "effective_metric", "options": "metric_options"},
}
