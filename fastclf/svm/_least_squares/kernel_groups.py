"""A search's groups of `LSSVC` under a kernel, which differ in their cost."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._base.progress import no_progress
from ..._base.sharing import Fitted, Fold, Folds, Sharing
from ..._core.jit import Array
from .._gram.user_kernels import count_samples, is_built_in
from .groups import Group, is_leave_one_out
from .kernel_paths import KernelPath, Path


def _fit_fold(candidates: list[Any], fold: Fold) -> Iterator[Fitted]:
    group = Group(candidates, fold)
    fit, centres, numbers = KernelPath.of(group.first, group.source, no_progress)
    n_queries = 0 if fold.X_test is None else count_samples(fold.X_test)
    n_values = len(group.costs) * group.n_units * (len(centres) + n_queries)
    if (spare_bytes := fold.spare_bytes - 24 * n_values) < 0:
        return
    if group.first.n_centers is None:
        path = fit.exact_each(centres, group.costs, spare_bytes)
    elif 8 * len(centres) ** 2 <= spare_bytes:
        path = fit.nystroem_each(centres, group.costs)
    else:
        return
    path = {C: fitted._replace(support=numbers) for C, fitted in path.items()}
    scores = {} if fold.X_test is None else _scores_of(group, path, fold.X_test)
    for C, fitted in path.items():
        yield from group.models_of(C, fitted, group.source, scores.get(C))


def _fit_folds(candidates: list[Any], folds: Folds) -> Iterator[Fitted]:
    """Do leave-one-out in closed form, if no row has a say in the others' kernel or weights."""
    first = candidates[0]
    is_scaled = is_built_in(first.kernel) and first.gamma == "scale"
    is_fixed = not is_scaled and first.class_weight != "balanced" and first.n_centers is None
    if not (is_fixed and is_leave_one_out(folds) and 8 * len(folds.y) ** 2 <= folds.spare_bytes):
        return
    group = Group(candidates, folds)
    fit, rows, _ = KernelPath.of(group.first, group.source, no_progress)
    for C in group.costs:
        if (residuals := fit.left_out_residuals(rows, C)) is not None:
            yield from group.left_out(folds.splits, C, residuals)


def _scores_of(group: Group, path: Path, X: Any) -> dict[float, Array]:
    """Score `X` under all costs, with one Gram matrix for those of each precision."""
    alike, scores = defaultdict[str, Path](dict), dict[float, Array]()
    for C, fitted in path.items():
        alike[fitted.function.dtype][C] = fitted
    for own in alike.values():
        coef = np.vstack([fitted.coef for fitted in own.values()])
        intercept = np.concatenate([fitted.intercept for fitted in own.values()])
        stacked = copy.copy(group.first)
        stacked._keep_expansion(next(iter(own.values()))._replace(coef=coef, intercept=intercept))
        scores.update(zip(own, np.hsplit(stacked._unit_scores(X), len(own)), strict=True))
    return scores


KERNEL_SHARING = Sharing(("C",), "Gram values, and factors along C", _fit_fold, _fit_folds)
