"""The kernel machines and the feature maps, with m support vectors or centres."""

import numpy as np

from ... import svm
from ...svm._exact.reserve import StreamRows
from ...svm._features._kernels.products import QuadraticTerms
from ...svm._gram._kernels.blocks import KernelParams
from ...svm._gram.params import KINDS
from ...svm._least_squares.history import History
from ...svm._least_squares.kernel_fits import KernelFunction
from .._schema import (
    ABSENT,
    FLAG,
    NONE,
    NUMBER,
    Sizes,
    both,
    doubles,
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
    record,
    row_of,
    table,
    when,
)
from .shared import (
    COLUMNS,
    PRECISION,
    SEEN,
    SEVERAL,
    Layout,
    fixed,
    n_units,
    n_wider,
)


def _pairs(sizes: Sizes) -> int:
    return int(sizes["c"] * (sizes["c"] - 1) // 2)


_KIND = both(integer(), one_of(*KINDS.values(), name="kind"))
_KERNEL_PARAMS = record(
    KernelParams, kind=_KIND, gamma=instance(float), coef0=instance(float), degree=integer()
)


def _is_built_in(sizes: Sizes) -> bool:
    return "kind" in sizes


_SUPPORT = indices("m", below=lambda sizes: np.inf if _is_built_in(sizes) else sizes["d"])
_VECTORS = when(_is_built_in, table("m", "d"), doubles(0, 0))
_MACHINE: Layout = {
    "_fixed": fixed("kernel"),
    "_kernel_params": or_none(_KERNEL_PARAMS),
    "_dtype": when(_is_built_in, PRECISION, optional(PRECISION)),
    "support_": _SUPPORT,
    "support_vectors_": _VECTORS,
    "shape_fit_": row_of(integer(), integer("d")),
    "fit_status_": integer(),
}


def _is_linear(sizes: Sizes) -> bool:
    return bool(sizes.get("kind") == KINDS["linear"])


_ONE_CLASS: Layout = {
    **COLUMNS,
    **_MACHINE,
    "n_support_": both(indices(1), lambda value, sizes: value[0] == sizes["m"]),
    "dual_coef_": table(1, "m"),
    "intercept_": doubles(1),
    "offset_": doubles(1),
    "coef_": when(_is_linear, table(1, "d"), ABSENT),
    "n_iter_": integer(),
    "duality_gap_": doubles(1, finite=False),
    "_tolerance": NUMBER,
}
_PAIRWISE: Layout = {
    **SEVERAL,
    **_MACHINE,
    "n_support_": both(
        indices("c", below=lambda sizes: sizes["m"] + 1),
        lambda value, sizes: value.sum() == sizes["m"],
    ),
    "dual_coef_": table(lambda sizes: sizes["c"] - 1, "m"),
    "intercept_": doubles(_pairs),
    "coef_": when(_is_linear, table(_pairs, "d"), ABSENT),
    "class_weight_": non_negative("c"),
    "n_iter_": indices(_pairs),
    "duality_gap_": doubles(_pairs, finite=False),
    "_present": SEEN,
    "_support_weights": non_negative("m"),
    "_sigmoids": or_none(doubles(_pairs, 2)),
}
_SVC: Layout = _PAIRWISE | {
    "_reserve": optional(
        record(
            StreamRows,
            X=table("r", "d"),
            codes=indices("r", below=lambda sizes: sizes["c"]),
            weights=non_negative("r"),
            numbers=indices("r"),
        )
    ),
}


def _has_support(sizes: Sizes) -> bool:
    return bool(sizes["has_support"])


_SUMS = record(
    History,
    centre=doubles("d"),
    scatter=doubles(n_wider, n_wider),
    sums=doubles("c", n_wider),
)
_LSSVC: Layout = SEVERAL | {
    "_fixed": fixed("kernel"),
    "_seen": SEEN,
    "_kernel_function": both(
        noting("has_support", bool),
        or_none(
            record(
                KernelFunction,
                kernel=either(_KERNEL_PARAMS, one_of("precomputed")),
                dtype=PRECISION,
            )
        ),
    ),
    "_history": or_none(_SUMS),
    "intercept_": floats(n_units),
    "coef_": when(_has_support, ABSENT, floats(n_units, "d")),
    "support_": when(_has_support, both(_SUPPORT, lambda value, _: len(value) > 0), ABSENT),
    "support_vectors_": when(_has_support, _VECTORS, ABSENT),
    "dual_coef_": when(_has_support, floats(n_units, "m"), ABSENT),
}
_RIDGE: Layout = SEVERAL | {
    "_seen": SEEN,
    "intercept_": floats(n_units),
    "coef_": either(floats(n_units, "d"), both(floats("d"), lambda _, sizes: sizes["c"] == 2)),
}
_RBF_FEATURES: Layout = COLUMNS | {
    "centers_": both(table("m", "d"), lambda _, sizes: sizes["m"] > 0),
    "gamma_": NUMBER,
    "_kind": _KIND,
}
_QUADRATIC_FEATURES: Layout = COLUMNS | {
    "n_output_features_": integer(),
    "_terms": record(QuadraticTerms, is_compact=FLAG, has_linear=FLAG),
}


RECORDS: dict[str, type] = {
    "form": QuadraticTerms,
    "machine": KernelFunction,
    "moments": History,
    "similarity": KernelParams,
    "stream_rows": StreamRows,
}
RENAMED: dict[type, dict[str, str]] = {
    svm.SVC: {"_similarity": "_kernel_params"},
    svm.LSSVC: {"_machine": "_kernel_function", "_moments": "_history"},
    svm.QuadraticFeatures: {"_form": "_terms"},
}
LAYOUTS: dict[type, Layout] = {
    svm.SVC: _SVC,
    svm.NuSVC: _PAIRWISE,
    svm.OneClassSVM: _ONE_CLASS,
    svm.LSSVC: _LSSVC,
    svm.RidgeClassifier: _RIDGE | {"solver_": instance(str), "n_iter_": NONE},
    svm.RidgeClassifierCV: _RIDGE
    | {
        "alpha_": NUMBER,
        "best_score_": NUMBER,
        "cv_results_": optional(doubles(None, n_units, None)),
    },
    svm.RBFFeatures: _RBF_FEATURES,
    svm.QuadraticFeatures: _QUADRATIC_FEATURES,
}
