"""Recording and comparing a table's columns, by their number and their names."""

from types import SimpleNamespace
from typing import Any

import sklearn
from sklearn.utils.validation import check_array, validate_data

# These read names through `__dataframe__`, which Polars 2 lacks, and would let columns swap unseen.
_NEEDS_PROTOCOL = sklearn.__version__.startswith(("1.6.", "1.7.", "1.8."))


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record (`reset`) or compare the columns of `X`."""
    if _NEEDS_PROTOCOL and hasattr(X, "get_column"):
        protocol = SimpleNamespace(column_names=X.columns.copy)
        X = SimpleNamespace(shape=X.shape, __dataframe__=lambda: protocol)
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def validate_table(estimator: Any, X: Any, *, reset: bool, **options: Any) -> Any:
    """Do `check_columns`, and return what scikit-learn's `check_array` makes of `X`."""
    if _NEEDS_PROTOCOL and hasattr(X, "get_column"):
        check_columns(estimator, X, reset=reset)
        return check_array(X, input_name="X", estimator=estimator, **options)
    return validate_data(estimator, X, reset=reset, **options)
