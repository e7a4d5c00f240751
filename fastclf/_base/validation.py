"""What the models that cross-validate themselves share: their folds, and their scorer."""

import copy
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._core.jit import Array
from . import constraints
from .source import LocalSource

_SPLITS = constraints.Constraint(
    lambda value: (
        not isinstance(value, str) and (hasattr(value, "split") or isinstance(value, Iterable))
    ),
    "a splitter or its splits",
)
CONSTRAINTS = {
    "scoring": constraints.instance(str, "a name") | constraints.CALLABLE | constraints.NONE,
    "cv": constraints.integer(2) | _SPLITS | constraints.NONE,
}
# Scores a model on some values, which stand for the rows of those numbers.
RowScorer = Callable[[Any, Any, Array], float]


class Fold(NamedTuple):
    """One split. It trains by weights, and so copies no rows."""

    train: Array
    test: Array  # of the rows that have weight

    def training_rows(self, source: LocalSource) -> LocalSource:
        """Return the source, with weights only on the rows that train."""
        weights = source.weights * np.bincount(self.train, minlength=source.shape[0])
        return source.labelled(source.codes, source.n_classes, weights)


def router_of(model: Any, scoring: Any) -> MetadataRouter:
    """Say which arguments of the model's `fit` go to its splitter, and which to any scorer."""
    router = MetadataRouter(owner=type(model).__name__).add_self_request(model)
    router.add(splitter=model.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    if scoring is not None:
        to_score = MethodMapping().add(caller="fit", callee="score")
        router.add(scorer=check_scoring(model, scoring), method_mapping=to_score)
    return router


def route(
    model: Any, scoring: Any, source: LocalSource, is_weighted: bool, params: dict[str, Any]
) -> tuple[dict[str, Any], RowScorer]:
    """Return the splitter's arguments, and the scorer with its own. By default it is accuracy."""
    scorer = check_scoring(model, scoring or "accuracy")
    weights = {"sample_weight": source.weights} if is_weighted else {}
    for_splitter: dict[str, Any] = {}
    for_scorer = weights if takes_weights(scorer) else {}
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(model, "fit", **params, **(weights if scoring else {}))
        for_splitter = routed.splitter.split
        for_scorer = routed.scorer.score if scoring else weights
    elif params:
        raise ValueError(
            f"fit takes {sorted(params)} only with metadata routing. Turn that on with "
            "sklearn.set_config(enable_metadata_routing=True)."
        )

    def score(fitted: Any, values: Any, rows: Array) -> float:
        own = {
            name: np.asarray(value)[rows] if np.shape(value)[:1] == source.shape[:1] else value
            for name, value in for_scorer.items()
        }
        return float(scorer(fitted, values, model.classes_[source.codes[rows]], **own))

    return for_splitter, score


def folds_of(model: Any, source: LocalSource, X: Any, for_splitter: dict[str, Any]) -> list[Fold]:
    """Return the splits of the model's `cv` that have rows of any weight on both sides."""
    # Imported late: this module alone would slow every start-up.
    from sklearn.model_selection import check_cv

    # Splitters refuse some kinds of label, and only need to tell them apart.
    y, numbers, folds = source.codes, np.arange(source.shape[0]), []
    for train, test in check_cv(model.cv, y, classifier=True).split(X, y, **for_splitter):
        fold = Fold(numbers[train], numbers[test][source.weights[test] != 0])
        if len(fold.test) and source.weights[fold.train].any():
            folds.append(fold)
    if not folds:
        raise ValueError("cv gave no split that has rows of any weight on both sides.")
    return folds


def knowing_classes(scorer: Any, classes: Array, *, is_for_folds: bool, positive: int = 1) -> Any:
    """Tell one of scikit-learn's scorers all classes, and which of two is `positive`.

    Folds get that wherever the metric takes `labels`, as scikit-learn's do. Otherwise it is only
    told what it might fail without. Scorers have no public way to take such arguments.
    """
    if (metric := getattr(scorer, "_score_func", None)) is None:
        return scorer
    taken, known = inspect.signature(metric).parameters, dict[str, Any]()
    is_told_all = is_for_folds and "labels" in taken
    if "labels" in taken and (is_told_all or scorer._response_method != "predict"):
        known["labels"] = classes
    if len(classes) == 2 and "pos_label" in taken and (is_told_all or 1 not in classes.tolist()):
        known["pos_label"] = classes[positive]
    scorer = copy.copy(scorer)
    scorer._kwargs = known | scorer._kwargs
    return scorer


def takes_weights(scorer: Callable[..., float]) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return any(own.name == "sample_weight" or own.kind == own.VAR_KEYWORD for own in parameters)
