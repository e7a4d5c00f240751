"""A forest's trees as estimators, which are unpacked only as they are read."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from ._classifier import DecisionTreeClassifier
from ._tree import Tree
from ._trees import Trees


class Estimators(Sequence[DecisionTreeClassifier]):
    """A sequence that can't be changed. Nor can its trees' arrays, since the forest wouldn't be.

    A slice is a list, and so is its sum with other trees. The `template` has their parameters and
    `classes_`.
    """

    def __init__(
        self, trees: Trees, template: DecisionTreeClassifier, unpack: Callable[[int], Tree]
    ) -> None:
        self._trees, self._template, self._unpack = trees, template, unpack

    def __len__(self) -> int:
        return len(self._trees.seeds)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        return self._estimator(range(len(self))[index])

    def __add__(self, others: Sequence[Any]) -> list[Any]:
        return [*self, *others]

    def __radd__(self, others: Sequence[Any]) -> list[Any]:
        return [*others, *self]

    def __repr__(self) -> str:
        return f"<{len(self)} fitted {type(self._template).__name__}>"

    def __reduce__(self) -> Any:
        return list, (list(self),)

    def _estimator(self, number: int) -> DecisionTreeClassifier:
        model, n_columns = clone(self._template), self._trees.n_columns
        model.random_state = int(self._trees.seeds[number])
        if self._trees.by_entropy[number] != (model.criterion != "gini"):
            model.criterion = "entropy" if self._trees.by_entropy[number] else "gini"
        model.tree_ = copy.copy(self._unpack(number))
        model.classes_, model.n_features_in_ = copy.deepcopy(self._template.classes_), n_columns
        model._count_classes()
        model.max_features_ = model._resolve_max_features(n_columns)
        return model


def unpacker(trees: Trees) -> Callable[[int], Tree]:
    """Return a function that keeps the last tree, for loops that index one again and again."""

    @functools.lru_cache(maxsize=1)
    def unpack(number: int) -> Tree:
        tree = trees.unpacked(number)
        for value in vars(tree).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        return tree

    return unpack
