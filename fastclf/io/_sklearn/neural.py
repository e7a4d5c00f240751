"""The multi-layer perceptron."""

import math

from . import private
from .conversion import Conversion
from .linear import rows_for, rule_out_unseen

_FLOAT32_TOLERANCE = 1e-3


def network(conversion: Conversion) -> None:
    """Convert MLPClassifier."""
    ours, theirs = conversion.ours, conversion.theirs
    private.set_binarizer(theirs, negative=0, is_multilabel=ours._is_multilabel)
    if not ours._is_multilabel:
        rule_out_unseen(theirs.intercepts_[-1], ours._row_counts.seen)
        if theirs.out_activation_ == "logistic" and theirs.n_outputs_ > 1:
            conversion.differs(
                "After loss='squared_error', its predict_proba gives each class's logistic output, "
                "and doesn't divide those by their sum.",
                "predict_proba",
            )
    private.set_training_state(theirs)
    vars(theirs).setdefault("best_loss_", math.inf)
    centre = ours._scaling.centre if ours._scaling else 0
    conversion.rows = centre + 3 * rows_for(conversion, theirs.coefs_[0].T)
    conversion.tolerance = _FLOAT32_TOLERANCE
