"""What `to_sklearn` and `accel` need of scikit-learn that it doesn't publish, from 1.6 on."""

import inspect
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

from ..._core.jit import Array

_ROUTED = "fit", "partial_fit", "predict", "predict_proba", "score"


def takes(model: Any, name: str, value: Any) -> bool:
    """Tell whether the model has that parameter, and allows that value for it."""
    try:
        validate_parameter_constraints(model._parameter_constraints, {name: value}, "")
    except InvalidParameterError:
        return False
    return name in vars(model) and name in model._get_param_names()


def check_parameters(model: Any) -> None:
    """Raise the error that `fit` would, if a parameter is invalid."""
    model._validate_params()


def has_callbacks(model: Any) -> bool:
    """Tell whether `set_callbacks` gave the model any."""
    return bool(getattr(model, "_skl_callbacks", None))


def kept_by_refit(model: Any) -> dict[str, Any]:
    """Return the attributes less those that `fit` resets and a conversion may not set."""
    stale = "feature_names_in_", "_optimizer"
    return {name: value for name, value in vars(model).items() if name not in stale}


def copy_settings(ours: Any, theirs: Any) -> None:
    """Repeat what `set_output` and the `set_*_request` methods were told."""
    if (output := vars(ours).get("_sklearn_output_config")) and hasattr(theirs, "set_output"):
        theirs.set_output(**output)
    for method in _ROUTED if "_metadata_request" in vars(ours) else ():
        requests, known = (
            getattr(model._get_metadata_request(), method).requests for model in (ours, theirs)
        )
        if made := {key: own for key, own in requests.items() if key in known and own is not None}:
            with sklearn.config_context(enable_metadata_routing=True):
                getattr(theirs, f"set_{method}_request")(**made)


def set_binarizer(model: Any, *, negative: int, is_multilabel: bool = False) -> None:
    """Let a ridge classifier or a network turn its outputs into labels."""
    model._label_binarizer = binarizer = LabelBinarizer(neg_label=negative)
    binarizer.classes_, binarizer.sparse_input_ = vars(model)["classes_"], False
    kind = "multiclass" if len(binarizer.classes_) > 2 else "binary"
    binarizer.y_type_ = "multilabel-indicator" if is_multilabel else kind


def set_average(model: Any) -> None:
    """Let `partial_fit` go on from the averaged weights of stochastic gradient descent."""
    model._standard_coef, model._average_coef = model.coef_.copy(), model.coef_.copy()
    model._standard_intercept = model.intercept_.copy()
    model._average_intercept = model.intercept_.copy()


def set_training_state(network: Any) -> None:
    """Let `partial_fit` and `warm_start` go on, with a new optimiser."""
    network._no_improvement_count = 0
    network._best_coefs = [own.copy() for own in network.coefs_]
    network._best_intercepts = [own.copy() for own in network.intercepts_]


def set_libsvm(model: Any, gamma: float, n_support: Array, sigmoids: Array | None) -> None:
    """Complete a machine. `sigmoids` (pairs, 2) are LIBSVM's A and B."""
    is_classifier, sign = hasattr(model, "classes_"), _libsvm_sign(model)
    model._sparse, model._gamma = sparse.issparse(model.support_vectors_), gamma
    model._n_support = np.tile(n_support, 1 if is_classifier else 2).astype(np.int32)
    model._dual_coef_, model._intercept_ = sign * model.dual_coef_, sign * model.intercept_
    model._probA, model._probB = map(np.array, np.empty((2, 0)) if sigmoids is None else sigmoids.T)
    model._effective_probability = sigmoids is not None
    model._num_iter = np.atleast_1d(model.n_iter_).astype(np.intc)


def get_libsvm(model: Any) -> tuple[float, Any, Array]:
    """Return the gamma, `dual_coef_` and `intercept_` that a machine really predicts with."""
    sign = _libsvm_sign(model)
    return float(model._gamma), sign * model._dual_coef_, sign * model._intercept_


def _libsvm_sign(model: Any) -> int:
    """Of two classes, LIBSVM's positive one is the first, and scikit-learn's the second."""
    return -1 if len(getattr(model, "classes_", ())) == 2 else 1


def set_kernel_samples(model: Any, samples: Any) -> None:
    """Give a machine the samples that it calls its kernel with."""
    model._BaseLibSVM__Xfit = samples


def set_neighbor_classes(model: Any, classes: Any, codes: Array) -> None:
    """Give fitted neighbours their labels, of which some may have no row, or those of each tag."""
    model.classes_, model._y, model.outputs_2d_ = classes, codes, codes.ndim == 2


def get_neighbor_rows(model: Any) -> tuple[Any, Array | None]:
    """Return what neighbours were fitted to, and a classifier's class codes."""
    return model._fit_X, getattr(model, "_y", None)


def set_components(discriminant: Any, count: int) -> None:
    """Say how many columns `transform` gives."""
    discriminant._max_components = discriminant._n_features_out = count


def set_bootstrap(forest: Any, n_rows: int, n_draws: int | None, weights: Array | None) -> None:
    """Tell a forest how to draw its trees' samples again."""
    forest._n_samples, forest._n_samples_bootstrap, forest._sample_weight = n_rows, n_draws, weights


def forests_draw_by_weight() -> bool:
    """Tell whether weights are the rows' chances to be drawn, which they aren't in 1.6."""
    from sklearn.ensemble._forest import _generate_sample_indices

    return "sample_weight" in inspect.signature(_generate_sample_indices).parameters


def new_tree(ours: Any, thresholds: Array) -> Any:
    """Return scikit-learn's `Tree` with the nodes of ours."""
    from sklearn.tree._tree import NODE_DTYPE, Tree  # here, so that `load` needn't wait for it

    arrays = vars(ours) | {
        "left_child": ours.children_left,
        "right_child": ours.children_right,
        "threshold": thresholds,
    }
    nodes = np.zeros(ours.node_count, NODE_DTYPE)
    for name in NODE_DTYPE.names:
        nodes[name] = arrays[name]
    tree = Tree(ours.n_features, ours.n_classes.astype(np.intp), ours.n_outputs)
    state = {"max_depth": ours.max_depth, "node_count": len(nodes), "nodes": nodes}
    tree.__setstate__(state | {"values": np.ascontiguousarray(ours.value, float)})
    return tree
