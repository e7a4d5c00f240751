"""What each estimator holds once it is fitted. These names and kinds are the stored format.

Changing one needs a new version, and a migration in `_store`. Sizes: d columns, c classes,
m support vectors.
"""

import math
from typing import Any

import numpy as np

from .. import bayes, hopfield, linear, neighbors, neural, svm, tree
from .._base.classwise import ClassMoments
from .._core.tile import round_up
from ..bayes._columns import Coding
from ..bayes._quadratic import Ellipses
from ..bayes._scatters import COMPACT, EACH, POOLED, Scatters
from ..bayes._structure import parents_first
from ..hopfield._coding import Coding as Spins
from ..hopfield._memories import PADDING, Dense, Matrix
from ..linear._perceptron import Average
from ..linear._problem import Quadratic
from ..linear._routes import Past
from ..linear._units import Weights as UnitWeights
from ..neighbors._index import Batch, Index
from ..neighbors._metrics import METRICS
from ..neural._descent import Memory, Plateau
from ..neural._outputs import Tally
from ..neural._weights import ACTIVATIONS, Weights
from ..svm._kernels.features import Form
from ..svm._kernels.gram import Similarity
from ..svm._least_squares import Moments
from ..svm._machine import Machine
from ..svm._space import KINDS
from ..tree._tree import Tree
from ._kinds import (
    ABSENT,
    FLAG,
    NONE,
    NUMBER,
    NUMBERS,
    Kind,
    Sizes,
    array,
    both,
    doubles,
    each,
    either,
    floats,
    indices,
    instance,
    masses,
    noting,
    one_of,
    optional,
    or_none,
    priors,
    record,
    row_of,
    table,
    when,
    whole,
)

Layout = dict[str, Kind]

RECORDS: dict[str, type] = {
    "average": Average,
    "batch": Batch,
    "class_moments": ClassMoments,
    "coding": Coding,
    "dense_memory": Dense,
    "ellipses": Ellipses,
    "expansion": Quadratic,
    "form": Form,
    "index": Index,
    "layers": Weights,
    "machine": Machine,
    "matrix_memory": Matrix,
    "moments": Moments,
    "past": Past,
    "plateau": Plateau,
    "scatters": Scatters,
    "similarity": Similarity,
    "solver_memory": Memory,
    "spins": Spins,
    "tally": Tally,
    "tree": Tree,
    "units": UnitWeights,
}


def _units(sizes: Sizes) -> int:
    """Two classes share one."""
    return 1 if sizes["c"] == 2 and not sizes.get("multilabel") else int(sizes["c"])


def _wider(sizes: Sizes) -> int:
    return int(sizes["d"]) + 1


def _pairs(sizes: Sizes) -> int:
    return int(sizes["c"] * (sizes["c"] - 1) // 2)


_COLUMNS: Layout = {
    "n_features_in_": whole("d", 1),
    "feature_names_in_": optional(array(object, "d")),
}
_CLASSES: Layout = _COLUMNS | {"classes_": both(array(None, "c"), lambda _, sizes: sizes["c"] > 0)}
_SEVERAL: Layout = _COLUMNS | {"classes_": both(array(None, "c"), lambda _, sizes: sizes["c"] > 1)}
_SEEN, _PRECISION = array(bool, "c"), one_of("float32", "float64")


def _fixed(*names: str) -> Kind:
    return both(instance(dict), lambda value, _: value.keys() == set(names))


# Linear models and SVMs.

_PLANES: Layout = _SEVERAL | {
    "coef_": table(_units, "d"),
    "intercept_": floats(_units),
    "_seen": _SEEN,
    "n_iter_": whole(),
}
_UNIT_WEIGHTS = record(UnitWeights, coef=floats(_units, "d"), intercept=floats(_units))
_PERCEPTRON: Layout = _PLANES | {
    "t_": NUMBER,
    "loss_curve_": NUMBERS,
    "mistake_curve_": NUMBERS,
    "_longest_row": NUMBER,
    "_average": or_none(
        record(Average, last=_UNIT_WEIGHTS, sums=_UNIT_WEIGHTS, n_steps=array(None, _units))
    ),
}
_LINEAR_SVC: Layout = _PLANES | {
    "objective_": doubles("problems"),
    "duality_gap_": doubles("problems"),
    "_fixed": _fixed(
        "penalty", "loss", "multi_class", "fit_intercept", "intercept_scaling", "penalize_intercept"
    ),
    "_centre": doubles("d"),
    "_alphas": or_none(doubles(None, None)),
    "_was_joint": optional(FLAG),
    "_past": record(
        Past,
        mass=NUMBER,
        expansion=or_none(
            record(
                Quadratic,
                anchors=doubles(_units, _wider),
                values=doubles(_units),
                gradients=doubles(_units, _wider),
                curvatures=either(doubles(_units, _wider), doubles(_units, _wider, _wider)),
            )
        ),
        last=or_none(doubles(None, _wider)),
    ),
}
_KIND = both(whole(), one_of(*KINDS.values(), name="kind"))
_SIMILARITY = record(
    Similarity, kind=_KIND, gamma=instance(float), coef0=instance(float), degree=whole()
)


def _is_built_in(sizes: Sizes) -> bool:
    return "kind" in sizes


_SUPPORT = indices("m", below=lambda sizes: np.inf if _is_built_in(sizes) else sizes["d"])
_VECTORS = when(_is_built_in, table("m", "d"), doubles(0, 0))
_SVC: Layout = _SEVERAL | {
    "_fixed": _fixed("kernel"),
    "_similarity": or_none(_SIMILARITY),
    "_dtype": when(_is_built_in, _PRECISION, optional(_PRECISION)),
    "support_": _SUPPORT,
    "support_vectors_": _VECTORS,
    "n_support_": both(
        indices("c", below=lambda sizes: sizes["m"] + 1),
        lambda value, sizes: value.sum() == sizes["m"],
    ),
    "dual_coef_": table(lambda sizes: sizes["c"] - 1, "m"),
    "intercept_": doubles(_pairs),
    "coef_": when(lambda sizes: sizes.get("kind") == KINDS["linear"], table(_pairs, "d"), ABSENT),
    "class_weight_": masses("c"),
    "shape_fit_": row_of(whole(), whole("d")),
    "n_iter_": indices(_pairs),
    "duality_gap_": doubles(_pairs, finite=False),
    "fit_status_": whole(),
    "_present": _SEEN,
    "_support_weights": masses("m"),
    "_sigmoids": or_none(doubles(_pairs, 2)),
}


def _has_machine(sizes: Sizes) -> bool:
    return bool(sizes["has_machine"])


_LSSVC: Layout = _SEVERAL | {
    "_fixed": _fixed("kernel"),
    "_seen": _SEEN,
    "_machine": both(
        noting("has_machine", bool),
        or_none(
            record(Machine, kernel=either(_SIMILARITY, one_of("precomputed")), dtype=_PRECISION)
        ),
    ),
    "_moments": or_none(
        record(
            Moments, centre=doubles("d"), scatter=doubles(_wider, _wider), sums=doubles("c", _wider)
        )
    ),
    "intercept_": floats(_units),
    "coef_": when(_has_machine, ABSENT, floats(_units, "d")),
    "support_": when(_has_machine, both(_SUPPORT, lambda value, _: len(value) > 0), ABSENT),
    "support_vectors_": when(_has_machine, _VECTORS, ABSENT),
    "dual_coef_": when(_has_machine, floats(_units, "m"), ABSENT),
}
_RBF_FEATURES: Layout = _COLUMNS | {
    "centers_": both(table("m", "d"), lambda _, sizes: sizes["m"] > 0),
    "gamma_": NUMBER,
    "_kind": _KIND,
}
_QUADRATIC_FEATURES: Layout = _COLUMNS | {
    "n_output_features_": whole(),
    "_form": record(Form, is_compact=FLAG, has_linear=FLAG),
}


# Networks.


def _layers(n_inputs: Any, n_outputs: Any, n_fewer_activations: int | None) -> Layout:
    """`coefs_` set the widths, which all else must have."""

    def chains(coefs: Any, sizes: Sizes) -> bool:
        sizes["widths"] = widths = [n_inputs(sizes), *(coef.shape[1] for coef in coefs)]
        return (
            bool(coefs)
            and min(widths) > 0
            and widths[-1] == n_outputs(sizes)
            and _COEFS(coefs, sizes)
        )

    layout = {
        "coefs_": both(each(floats(None, None), "layers"), chains),
        "intercepts_": _INTERCEPTS,
    }
    if n_fewer_activations is not None:
        layout["_activations"] = each(
            one_of(*ACTIVATIONS), lambda sizes: sizes["layers"] - n_fewer_activations
        )
    return layout | {"n_iter_": whole()}


def _fan_out(sizes: Sizes) -> int:
    return int(sizes["widths"][sizes["at"] + 1])


_COEFS = both(
    instance(list), each(floats(lambda sizes: sizes["widths"][sizes["at"]], _fan_out), "layers")
)
_INTERCEPTS = both(instance(list), each(floats(_fan_out), "layers"))
_DESCENT: Layout = {
    "loss_curve_": NUMBERS,
    "_memory": or_none(
        record(
            Memory,
            kind=whole(),
            moments=each(record(Weights, coefs=_COEFS, intercepts=_INTERCEPTS)),
            n_steps=whole(),
            n_rows=whole(),
            first_loss=NUMBER,
        )
    ),
}
_TALLY = record(Tally, seen=_SEEN, n_rows=whole(), weight=NUMBER)
_FEED_FORWARD: Layout = _SEVERAL | {
    "_is_multilabel": optional(both(FLAG, noting("multilabel", bool))),
    **_layers(lambda sizes: sizes["d"], _units, 1),
    "out_activation_": one_of("softmax", "logistic"),
    "_tally": _TALLY,
    "_fixed": _fixed("hidden_layer_sizes"),
}
_MLP: Layout = (
    _FEED_FORWARD
    | _DESCENT
    | {
        "n_layers_": whole(lambda sizes: sizes["layers"] + 1),
        "n_outputs_": whole(_units),
        "t_": whole(),
        "loss_": optional(NUMBER),
        "best_loss_": optional(or_none(NUMBER)),
        "validation_scores_": or_none(NUMBERS),
        "best_validation_score_": optional(or_none(NUMBER)),
        "_plateau": record(Plateau, best=NUMBER, n_stale=whole()),
        "_cooling": NUMBER,
    }
)
_EVOLVED: Layout = _FEED_FORWARD | {
    "mutation_scale_": NUMBER,
    "fitness_curve_": NUMBERS,
    "_objective": instance(tuple),
}
_AUTOENCODER: Layout = (
    _COLUMNS
    | _layers(lambda sizes: sizes["d"], lambda sizes: sizes["d"], 0)
    | _DESCENT
    | {
        "pretrain_curves_": each(NUMBERS),
        "_noise_key": whole(most=2**31),
        "_fixed": _fixed(
            "hidden_layer_sizes", "activation", "code_activation", "output_activation"
        ),
    }
)
_RECURRENT: Layout = _SEVERAL | {
    "_n_fed_back": both(either(whole(0), whole("c")), noting("fed_back", int)),
    "intercepts_": both(each(floats(None), 2), noting("hidden", lambda value: len(value[0]))),
    "coefs_": _layers(
        lambda sizes: sizes["hidden"] + sizes["fed_back"] + sizes["d"],
        lambda sizes: sizes["c"],
        None,
    )["coefs_"],
    "n_iter_": both(whole(), lambda _, sizes: sizes["widths"][1:] == [sizes["hidden"], sizes["c"]]),
    **_DESCENT,
    "loss_": optional(NUMBER),
    "mean_": doubles("d"),
    "scale_": doubles("d"),
    "_activation": one_of(*ACTIVATIONS),
    "_labels_steps": FLAG,
    "_tally": _TALLY,
    "_fixed": _fixed("hidden_size", "activation", "feedback", "standardize"),
}


# Hopfield memories of "units" units.

_DENSE_MEMORY = record(
    Dense,
    words=array(np.int64, lambda sizes: -(-sizes["units"] // 64), "memories"),
    masses=both(masses("memories"), lambda value, _: value.size and value.min() > 0),
    resting_overlap=whole(),
)
_MATRIX_MEMORY = record(
    Matrix,
    rule=one_of("hebb", "storkey", "pseudo_inverse"),
    couplings=array(
        (np.int8, np.float32, np.float64), "units", lambda sizes: round_up(sizes["units"], PADDING)
    ),
    scale=instance(float),
    factor=or_none(array((np.int8, np.float64), None, "units")),
    negligible=instance(float),
)
_HOPFIELD_NETWORK: Layout = _COLUMNS | {
    "n_features_in_": both(whole("d", 1), whole("units")),
    "n_patterns_": whole(),
    "_fixed": _fixed("rule"),
    "_coding": record(
        Spins,
        off=one_of(None, 0, -1),
        dtype=both(instance(np.dtype), lambda value, _: value.kind in "biuf"),
    ),
    "_memory": either(_DENSE_MEMORY, _MATRIX_MEMORY),
}
_HOPFIELD_CLASSIFIER: Layout = _SEVERAL | {
    "thresholds_": both(doubles("d", "levels"), lambda value, _: value.size > 0),
    "_shape": row_of(whole("d"), whole("levels")),
    "_n_classes": whole("c"),
    "_units": either(
        both(NONE, lambda _, sizes: bool(sizes.setdefault("units", sizes["d"] * sizes["levels"]))),
        both(
            indices("units", below=lambda sizes: sizes["d"] * sizes["levels"]),
            lambda value, _: len(value) > 0,
        ),
    ),
    "_memory": either(_DENSE_MEMORY, _MATRIX_MEMORY),
    "_voters": _DENSE_MEMORY,
    "n_memories_": whole("memories"),
    "_codes": indices("memories", below=lambda sizes: sizes["c"]),
}


# Neighbours, Bayes and the tree.

_MOMENTS = record(
    ClassMoments, weights=masses("c"), means=doubles("c", "d"), squares=masses("c", "d")
)
_CENTROID: Layout = _SEVERAL | {
    "centroids_": doubles("c", "d"),
    "deviations_": doubles("c", "d"),
    "within_class_std_dev_": masses("d"),
    "class_prior_": priors("c"),
    "_power": whole(least=1, most=2),
    "_moments": _MOMENTS,
    "_fixed": _fixed("metric"),
}
_BATCH = record(
    Batch,
    X=table("rows", "d"),
    codes=indices("rows", below=lambda sizes: sizes["c"]),
    weights=masses("rows"),
)


def _has_its_rows(index: Index, sizes: Sizes) -> bool:
    n_rows = sum(len(batch.codes) for batch in index.batches)
    return n_rows == sizes["n"] and (index.ruler is not None or n_rows == sizes["d"])


_KNN: Layout = _CLASSES | {
    "effective_metric_": one_of(*METRICS),
    "effective_metric_params_": instance(dict),
    "n_samples_fit_": whole("n", 1),
    "outputs_2d_": FLAG,
    "_index": both(
        record(
            Index,
            batches=each(_BATCH),
            metric=one_of(*METRICS),
            options=instance(dict),
            n_columns=whole("d"),
        ),
        _has_its_rows,
    ),
}
_GAUSSIAN: Layout = _CLASSES | {
    "class_count_": masses("c"),
    "class_prior_": priors("c"),
    "theta_": doubles("c", "d"),
    "var_": masses("c", "d"),
    "epsilon_": NUMBER,
    "_moments": _MOMENTS,
}
_COUNTS: Layout = _CLASSES | {
    "class_count_": masses("c"),
    "class_log_prior_": doubles("c", finite=False),
    "feature_count_": masses("c", "d"),
    "feature_log_prob_": doubles("c", "d", finite=False),
}
_SCATTERS = record(
    Scatters,
    form=one_of(EACH, POOLED, COMPACT, name="form"),
    moments=_MOMENTS,
    matrices=both(
        noting("is_rooted", lambda value: value is None),
        or_none(doubles(lambda sizes: sizes["c"] if sizes["form"] == EACH else 1, "d", "d")),
    ),
    root=when(lambda sizes: sizes["is_rooted"], doubles(None, "d"), NONE),
    rounding=NUMBER,
)
_DISCRIMINANT: Layout = _SEVERAL | {
    "priors_": priors("c"),
    "means_": doubles("c", "d"),
    "_scatters": _SCATTERS,
}
_LDA: Layout = _DISCRIMINANT | {
    "coef_": doubles(_units, "d"),
    "intercept_": doubles(_units, finite=False),
    "xbar_": doubles("d"),
    "covariance_": optional(doubles("d", "d")),
    "scalings_": doubles("d", "rank"),
    "explained_variance_ratio_": doubles("components"),
    "_n_features_out": both(whole("components", 1), lambda value, sizes: value <= sizes["rank"]),
    "_is_centred": FLAG,
}
_QDA: Layout = _DISCRIMINANT | {
    "covariance_": optional(each(doubles("d", "d"), "c")),
    "_ellipses": record(
        Ellipses, whiteners=both(floats("c", "d", "d"), lambda value, _: value.flags.c_contiguous)
    ),
}


def _is_a_graph(parents: Any, sizes: Sizes) -> bool:
    """Also note the lines of the tables, as they are fitted and as they are counted."""
    parents_first(parents)
    levels = sizes["levels"]
    sizes["lines"] = sum(
        n * math.prod(levels[p] for p in own) for n, own in zip(levels, parents, strict=True)
    )
    n_paired = (sum(levels) ** 2 - sum(n * n for n in levels)) // 2 + sum(levels)
    sizes["counted"] = n_paired if sizes["is_tree"] else sizes["lines"]
    return all(type(own) is tuple and list(own) == sorted(set(own)) for own in parents)


_CODING = either(
    record(Coding, categories=array(None, None), edges=NONE),
    record(Coding, categories=NONE, edges=doubles(None, finite=False)),
)
_NETWORK: Layout = _CLASSES | {
    "class_count_": masses("c"),
    "class_prior_": priors("c"),
    "edges_": instance(list),
    "categories_": instance(dict),
    "bin_edges_": instance(dict),
    "_codings": both(
        each(_CODING, "d"), noting("levels", lambda value: [own.n_levels for own in value])
    ),
    "_is_tree": both(FLAG, noting("is_tree", bool)),
    "_parents": both(
        each(each(both(whole(), lambda value, sizes: value < sizes["d"])), "d"), _is_a_graph
    ),
    "_logs": doubles("lines", "c"),
    "_sums": row_of(
        masses("counted", "c"), masses(lambda sizes: sum(sizes["levels"])), masses("c")
    ),
}


def _is_a_tree(own: Tree, sizes: Sizes) -> bool:
    """Every node but the root has one parent, which comes before it."""
    forks = np.flatnonzero(own.children_left >= 0)
    children = np.array([own.children_left[forks], own.children_right[forks]])
    is_whole = np.array_equal(np.sort(children, axis=None), np.arange(1, sizes["nodes"]))
    return (
        sizes["nodes"] > 0
        and is_whole
        and bool((children > forks).all() and (own.feature[forks] >= 0).all())
    )


_TREE: Layout = _CLASSES | {
    "n_classes_": whole("c"),
    "n_outputs_": whole(1),
    "max_features_": whole(least=1),
    "tree_": both(
        record(
            Tree,
            n_features=whole("d"),
            children_left=indices("nodes", least=-1),
            children_right=indices("nodes", least=-1),
            feature=indices("nodes", least=-2, below=lambda sizes: sizes["d"]),
            threshold=doubles("nodes", finite=False),
            missing_go_to_left=array(np.uint8, "nodes"),
            impurity=masses("nodes"),
            n_node_samples=indices("nodes"),
            weighted_n_node_samples=masses("nodes"),
            value=masses("nodes", 1, "c"),
            max_depth=whole(),
        ),
        _is_a_tree,
    ),
}

LAYOUTS: dict[type, Layout] = {
    linear.Perceptron: _PERCEPTRON,
    linear.LinearSVC: _LINEAR_SVC,
    svm.SVC: _SVC,
    svm.LSSVC: _LSSVC,
    svm.RBFFeatures: _RBF_FEATURES,
    svm.QuadraticFeatures: _QUADRATIC_FEATURES,
    neural.MLPClassifier: _MLP,
    neural.EvolvedMLPClassifier: _EVOLVED,
    neural.Autoencoder: _AUTOENCODER,
    neural.RecurrentClassifier: _RECURRENT,
    hopfield.HopfieldNetwork: _HOPFIELD_NETWORK,
    hopfield.HopfieldClassifier: _HOPFIELD_CLASSIFIER,
    neighbors.NearestCentroid: _CENTROID,
    neighbors.KNeighborsClassifier: _KNN,
    bayes.GaussianNB: _GAUSSIAN,
    bayes.MultinomialNB: _COUNTS | {"_has_zeros": FLAG},
    bayes.BernoulliNB: _COUNTS | {"_odds": doubles("c", "d"), "_all_off": doubles("c")},
    bayes.LinearDiscriminantAnalysis: _LDA,
    bayes.QuadraticDiscriminantAnalysis: _QDA,
    bayes.BayesNetClassifier: _NETWORK,
    tree.DecisionTreeClassifier: _TREE,
}
