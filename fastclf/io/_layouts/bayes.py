"""The Bayesian classifiers."""

import math
from typing import Any

from ... import bayes
from ...bayes._discretizer import Discretizer
from ...bayes._mahalanobis import ClassWhiteners
from ...bayes._scatters import LOW_RANK, PER_CLASS, POOLED, Scatters
from ...bayes._sketch import Sketch
from ...bayes._structure import topological_order
from ...bayes._woodbury import LowRankPrecisions
from .._schema import (
    FLAG,
    NONE,
    NUMBER,
    Sizes,
    array,
    both,
    doubles,
    each,
    either,
    floats,
    indices,
    instance,
    integer,
    non_negative,
    noting,
    one_of,
    optional,
    or_none,
    priors,
    record,
    row_of,
    when,
)
from .moments import USED_MOMENTS
from .shared import (
    CLASSES,
    MOMENTS,
    SEVERAL,
    Header,
    Layout,
    Migrations,
    n_units,
)

_GAUSSIAN: Layout = CLASSES | {
    "class_count_": non_negative("c"),
    "class_prior_": priors("c"),
    "theta_": doubles("c", "d"),
    "var_": non_negative("c", "d"),
    "epsilon_": NUMBER,
    **USED_MOMENTS,
}
_DISCRETE: Layout = CLASSES | {
    "class_count_": non_negative("c"),
    "class_log_prior_": doubles("c", finite=False),
}
_COUNTS: Layout = _DISCRETE | {
    "feature_count_": non_negative("c", "d"),
    "feature_log_prob_": doubles("c", "d", finite=False),
}


def _n_categories(sizes: Sizes) -> int:
    return int(sizes["categories"][sizes["at"]])


_CATEGORICAL: Layout = _DISCRETE | {
    "n_categories_": both(indices("d", least=1), noting("categories", list)),
    "category_count_": each(non_negative("c", _n_categories), "d"),
    "feature_log_prob_": each(doubles("c", _n_categories, finite=False), "d"),
}
_SCATTERS = record(
    Scatters,
    form=one_of(PER_CLASS, POOLED, LOW_RANK, name="form"),
    moments=MOMENTS,
    matrices=both(
        noting("has_factor", lambda value: value is None),
        or_none(doubles(lambda sizes: sizes["c"] if sizes["form"] == PER_CLASS else 1, "d", "d")),
    ),
    factor=when(
        lambda sizes: sizes["has_factor"],
        when(lambda sizes: sizes["form"] == PER_CLASS, doubles("c", None, "d"), doubles(None, "d")),
        NONE,
    ),
    eps=NUMBER,
)
_DISCRIMINANT: Layout = SEVERAL | {
    "priors_": priors("c"),
    "means_": doubles("c", "d"),
    "_scatters": _SCATTERS,
}
_LDA: Layout = _DISCRIMINANT | {
    "coef_": doubles(n_units, "d"),
    "intercept_": doubles(n_units, finite=False),
    "xbar_": doubles("d"),
    "covariance_": optional(doubles("d", "d")),
    "scalings_": doubles("d", "rank"),
    "explained_variance_ratio_": doubles("components"),
    "_n_features_out": both(integer("components", 1), lambda value, sizes: value <= sizes["rank"]),
    "_is_centred": FLAG,
}
_QDA: Layout = _DISCRIMINANT | {
    "covariance_": optional(each(doubles("d", "d"), "c")),
    "_whiteners": either(
        record(
            ClassWhiteners,
            matrices=both(floats("c", "d", "d"), lambda value, _: value.flags.c_contiguous),
        ),
        record(
            LowRankPrecisions,
            diagonals=doubles("c", "d"),
            corrections=both(doubles("c", None, "d"), lambda value, _: value.size > 0),
            half_log_dets=doubles("c"),
        ),
    ),
}


def _is_acyclic(parents: Any, sizes: Sizes) -> bool:
    """Check the graph, and note the entries of the tables that are fitted and counted."""
    topological_order(parents)
    levels = sizes["levels"]
    sizes["entries"] = sum(
        n * math.prod(levels[p] for p in given) for n, given in zip(levels, parents, strict=True)
    )
    n_paired = (sum(levels) ** 2 - sum(n * n for n in levels)) // 2 + sum(levels)
    sizes["counted"] = n_paired if sizes["is_tree"] else sizes["entries"]
    return all(type(given) is tuple and list(given) == sorted(set(given)) for given in parents)


_DISCRETIZER = either(
    record(Discretizer, categories=array(None, None), edges=NONE),
    record(Discretizer, categories=NONE, edges=doubles(None, finite=False)),
)
_SKETCH = record(
    Sketch,
    values=array(None, "values"),
    weights=non_negative("values", "c"),
    n_rows=or_none(non_negative("values")),
    size=integer(least=1),
)
_NETWORK: Layout = CLASSES | {
    "class_count_": non_negative("c"),
    "class_prior_": priors("c"),
    "edges_": instance(list),
    "categories_": instance(dict),
    "bin_edges_": instance(dict),
    "_discretizers": both(
        each(_DISCRETIZER, "d"),
        noting("levels", lambda value: [column.n_levels for column in value]),
    ),
    "_sketches": each(or_none(_SKETCH), "d"),
    "_is_tree": both(FLAG, noting("is_tree", bool)),
    "_parents": both(
        each(each(both(integer(), lambda value, sizes: value < sizes["d"])), "d"), _is_acyclic
    ),
    "_log_probs": doubles("entries", "c"),
    "_counts": row_of(
        non_negative("counted", "c"),
        non_negative(lambda sizes: sum(sizes["levels"])),
        non_negative("c"),
    ),
}


def _add_no_sketches(header: Header) -> None:
    """Without a record of the values within them, bins stay as they are."""
    if state := header["state"]:
        state["_sketches"] = [None] * len(state["_codings"])


MIGRATIONS: Migrations = {(bayes.BayesNetClassifier, 2): _add_no_sketches}
RECORDS: dict[str, type] = {
    "coding": Discretizer,
    "ellipses": ClassWhiteners,
    "precisions": LowRankPrecisions,
    "scatters": Scatters,
    "sketch": Sketch,
}
LAYOUTS: dict[type, Layout] = {
    bayes.GaussianNB: _GAUSSIAN,
    bayes.MultinomialNB: _COUNTS | {"_has_zero_alpha": FLAG},
    bayes.BernoulliNB: _COUNTS
    | {"_log_odds": doubles("c", "d"), "_log_prob_all_off": doubles("c")},
    bayes.ComplementNB: _COUNTS | {"feature_all_": non_negative("d")},
    bayes.CategoricalNB: _CATEGORICAL,
    bayes.LinearDiscriminantAnalysis: _LDA,
    bayes.QuadraticDiscriminantAnalysis: _QDA,
    bayes.BayesNetClassifier: _NETWORK,
}
RENAMED: dict[type, dict[str, str]] = {
    bayes.MultinomialNB: {"_has_zeros": "_has_zero_alpha"},
    bayes.BernoulliNB: {"_odds": "_log_odds", "_all_off": "_log_prob_all_off"},
    bayes.QuadraticDiscriminantAnalysis: {"_ellipses": "_whiteners"},
    bayes.BayesNetClassifier: {
        "_codings": "_discretizers",
        "_logs": "_log_probs",
        "_sums": "_counts",
    },
    ClassWhiteners: {"whiteners": "matrices"},
    Scatters: {"root": "factor", "rounding": "eps"},
}
