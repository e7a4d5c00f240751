"""The models whose scores are `X @ coef_.T + intercept_`."""

import numpy as np
from scipy import sparse

from ..._base.inputs import as_dense
from ..._core.jit import Array
from . import private
from .conversion import NEVER, Conversion


def hyperplanes(conversion: Conversion) -> None:
    """Convert a linear classifier."""
    theirs, seen = conversion.theirs, vars(conversion.ours).get("_seen")
    n_units = 1 if len(theirs.classes_) == 2 else len(theirs.classes_)
    theirs.intercept_ = np.resize(theirs.intercept_, n_units).astype(float)
    if not sparse.issparse(theirs.coef_):
        theirs.coef_ = np.ascontiguousarray(theirs.coef_, float)
    theirs.n_features_in_ = theirs.coef_.shape[-1]
    conversion.rows = rows_for(conversion, theirs.coef_.reshape(n_units, -1))
    if seen is not None and rule_out_unseen(theirs.intercept_, seen):
        methods = ["decision_function"]
        if getattr(theirs, "loss", None) == "modified_huber":
            methods.append("predict_proba")
        conversion.differs(
            f"The classes {theirs.classes_[~seen].tolist()} had no rows, and get intercepts that "
            f"rule them out. That changes {' and '.join(methods)}.",
            *methods,
        )


def stochastic(conversion: Conversion) -> None:
    """Convert the perceptron, or SGDClassifier."""
    hyperplanes(conversion)
    if conversion.theirs.average:
        private.set_average(conversion.theirs)


def ridge(conversion: Conversion) -> None:
    """Convert a ridge classifier, or linear LSSVC."""
    private.set_binarizer(conversion.theirs, negative=-1)
    hyperplanes(conversion)


def rows_for(conversion: Conversion, coef: Array) -> Array:
    """Draw rows in which each column adds about as much to the scores, and all together 1."""
    sizes = as_dense(abs(coef).max(axis=0)).ravel() * coef.shape[1] ** 0.5
    return conversion.noise() / np.where(sizes > 1e-30, sizes, 1)


def rule_out_unseen(intercepts: Array, seen: Array) -> bool:
    """Keep the classes that had no rows from winning. Return whether there are any."""
    if seen.all() or not seen.any():
        return False
    if len(intercepts) == 1:
        intercepts[0] = NEVER if seen[0] else -NEVER
    else:
        intercepts[~seen] = NEVER
    return True
