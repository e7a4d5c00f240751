"""Our model for scikit-learn's fitted attributes, where that predicts much faster.

It follows from those alone. So it also serves a model that was loaded, copied or edited.
"""

import weakref
from typing import Any

import numpy as np
from scipy import sparse

from .._base.state import derived
from .._models import Model
from ..io._sklearn import private
from ..io._sklearn.copying import with_attributes
from ..svm._gram._kernels.blocks import KernelParams
from ..svm._gram.params import KINDS
from ._training import Refusal, namesake

_SHARED = "classes_", "n_features_in_", "feature_names_in_"


def predictor(entry: Model, model: Any) -> Any:
    """Return our model that predicts as `model` does, or raise the reason why there is none."""
    if entry.family == "svm":
        return _machine(entry, model)
    return derived(model, _neighbors, entry, weakref.ref(model), *vars(model).values())


def _machine(entry: Model, model: Any) -> Any:
    """Share the arrays that LIBSVM reads. That costs so little that nothing is kept."""
    ours = namesake(entry, model)
    gamma, ours.dual_coef_, ours.intercept_ = private.get_libsvm(model)
    ours._kernel_params = KernelParams(
        KINDS[model.kernel], gamma, float(model.coef0), int(model.degree)
    )
    ours.support_, ours.support_vectors_ = model.support_, model.support_vectors_
    ours.n_support_, ours._dtype, ours._tolerance = model.n_support_, "float64", 0.0
    if model.kernel == "linear":
        ours.coef_ = with_attributes(model, dual_coef_=ours.dual_coef_).coef_
    return _with_shared(ours, model)


def _neighbors(entry: Model, reference: Any, *state: Any) -> Any:
    """Index the model's rows. A change in its `state` has `derived` call this again."""
    model = reference()
    ours, (rows, codes) = namesake(entry, model), private.get_neighbor_rows(model)
    if model.metric == "precomputed":
        raise Refusal("the distances are precomputed")
    if not (isinstance(rows, np.ndarray) or sparse.issparse(rows)):
        raise Refusal("it was fitted to a search tree")
    ours.metric, ours.metric_params = model.effective_metric_, model.effective_metric_params_
    return _with_shared(ours.fit(rows, codes), model)


def _with_shared(ours: Any, model: Any) -> Any:
    vars(ours).update({name: vars(model)[name] for name in _SHARED if name in vars(model)})
    return ours
