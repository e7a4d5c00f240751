"""What a file may name, beyond scikit-learn's estimators and the plain types that skops trusts.

skops trusts a name in any role, so that a file could call a function which it should only refer to,
or overwrite the state of a model that we have checked. Here each name goes with the one loader of
skops that may meet it.
"""

import functools
import inspect
from types import ModuleType
from typing import Any

import numpy as np

from ._stand_ins import StandIn

Use = tuple[str, str]  # a name, and a loader

OBJECT = "ObjectNode"  # makes an empty instance, and sets its state

# They hold settings, numbers and estimators, and setting their state does nothing else.
_HELPERS = {
    "calibration": ["_CalibratedClassifier", "_SigmoidCalibration", "_TemperatureScaling"],
    "compose._column_transformer": ["make_column_selector", "_RemainderColsList"],
    "impute._iterative": ["IterativeImputer"],
    "metrics._scorer": ["_Scorer", "_CurveScorer", "_MultimetricScorer", "_PassthroughScorer"],
    "model_selection._split": ["_CVIterableWrapper"],
    "model_selection._search_successive_halving": ["HalvingGridSearchCV", "HalvingRandomSearchCV"],
    "utils._metadata_requests": ["MetadataRequest", "MethodMetadataRequest"],
}
_TYPES = object, type(None), np.number, np.integer, np.floating
_VALUES = "builtins.frozenset", "builtins.range", "datetime.date", "decimal.Decimal"
_INTERVALS = "pandas.Interval", "pandas._libs.interval.Interval"  # from pandas 3 on, and before


def name_of(named: Any) -> str:
    """Return the name that skops has for a class or a function."""
    return f"{named.__module__}.{named.__name__}"


@functools.cache
def harmless_uses() -> frozenset[Use]:
    """Return what `load` takes without being told to. Nothing here depends on the file."""
    # Here, so that loading a lone model doesn't wait for them.
    from sklearn import feature_selection, metrics, model_selection

    splitters = [own for own in _public(model_selection) if hasattr(own, "get_n_splits")]
    helpers = [f"sklearn.{module}.{name}" for module, names in _HELPERS.items() for name in names]
    formulas = [own for own in _public(metrics) + _public(feature_selection) if _is_formula(own)]
    names = {
        OBJECT: [*map(name_of, splitters), *helpers],
        "FunctionNode": map(name_of, [*formulas, np.mean, np.median, np.nan_to_num, np.ravel]),
        "TypeNode": map(
            name_of, [*_TYPES, *splitters]
        ),  # a repeated splitter holds another's class
        "ConstructorFromReduceNode": [name_of(StandIn), *_VALUES, *_INTERVALS],
        "DictNode": ["sklearn.utils._bunch.Bunch"],
        "DTypeNode": ["numpy.dtype"],
        "PartialNode": ["functools.partial"],
        "TupleNode": ["sklearn.impute._iterative._ImputerTriplet"],
    }
    return frozenset((name, loader) for loader, own in names.items() for name in own)


def _public(module: ModuleType) -> list[Any]:
    return [own for name, own in vars(module).items() if name in module.__all__]


def _is_formula(own: Any) -> bool:
    """Tell a metric or a test of columns from what makes scorers, or starts workers."""
    return inspect.isfunction(own) and not own.__module__.endswith(("._scorer", ".pairwise"))
