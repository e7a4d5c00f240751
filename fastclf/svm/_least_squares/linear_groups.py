"""A search's groups under the linear kernel: the costs of `LSSVC`, or a ridge's alphas."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._base.inputs import check_table
from ..._base.scores import linear_scores
from ..._base.sharing import Fitted, Fold, Folds, Sharing, Split
from ..._base.source import LocalSource, is_in_memory
from ..._core.jit import Array
from .groups import Group, is_leave_one_out
from .leave_one_out import leave_one_out
from .linear_fits import shared_system
from .linear_paths import LinearPath, Path, common_parts, rows_of

_LEAST_COLUMNS_PER_UNIT = 8  # for one pass over the test rows to repay holding all the scores


def linear_sharing(parameter: str, *, needs_sums: bool = False) -> Sharing:
    """Return the sharing of a class whose cost that `parameter` sets."""
    fits = (functools.partial(own, needs_sums=needs_sums) for own in (_fit_fold, _fit_folds))
    return Sharing((parameter,), "the sums of the rows' products", *fits)


def _fit_fold(candidates: list[Any], fold: Fold, *, needs_sums: bool) -> Iterator[Fitted]:
    group = Group(candidates, fold)
    source, path = group.source, LinearPath(group.first._linear_problem, group.costs, needs_sums)
    spare_bytes = fold.spare_bytes / 2
    if system := shared_system(source, path.problem, len(path.costs), spare_bytes):
        fits = path.in_primal(source) if system == "primal" else path.in_dual(source)
        is_scored = fold.X_test is not None and _suits_one_pass(group)
        X_test = check_table(group.first, fold.X_test, reset=False) if is_scored else None
        yield from _models_of(group, fits, source, X_test, spare_bytes)


def _fit_folds(candidates: list[Any], folds: Folds, *, needs_sums: bool) -> Iterator[Fitted]:
    if candidates[0].class_weight == "balanced":  # whose factors differ from fold to fold
        return
    group = Group(candidates, folds)
    path = LinearPath(group.first._linear_problem, group.costs, needs_sums)
    fit = _leave_one_out if is_leave_one_out(folds) else _fit_by_parts
    yield from fit(group, path, folds)


def _leave_one_out(group: Group, path: LinearPath, folds: Folds) -> Iterator[Fitted]:
    source, ridges = group.source, 1 / np.array(group.costs)
    side, n_scores = min(source.n_weighted, source.shape[1]), source.shape[0] * group.n_units
    n_bytes = 72 * side**2 + 8 * source.size + 24 * n_scores * len(ridges)
    if n_bytes > folds.spare_bytes or (source.is_sparse and not is_in_memory(source)):
        return
    options = path.problem.has_intercept, source.n_jobs
    found, _ = leave_one_out(source, ridges, *options, keeps_residuals=True)
    residuals, are_exact = np.concatenate(found.residuals), np.concatenate(found.are_exact)
    for at, C in enumerate(group.costs):
        yield from group.left_out(folds.splits, C, residuals[:, :, at], are_exact[:, at])


def _fit_by_parts(group: Group, path: LinearPath, folds: Folds) -> Iterator[Fitted]:
    source, spare_bytes = group.source, folds.spare_bytes / 2
    if (parts := common_parts(source, [split.train for split in folds.splits])) is None:
        return
    part_bytes = 8 * (source.shape[1] + 1) * (source.shape[1] + 1 + source.n_classes)
    if (room := spare_bytes - len(parts) * part_bytes) < 0:
        return
    sums_of = path.sum_by_parts(source, parts)
    for number, split in enumerate(folds.splits):
        fold = _training_rows(source, split)
        if fold is None or shared_system(fold, path.problem, len(path.costs), room) != "primal":
            continue
        X_test = rows_of(source, split.test) if _suits_one_pass(group) else None
        fits = path.solve(sums_of(fold), fold)
        for fitted in _models_of(group, fits, fold, X_test, spare_bytes):
            yield fitted._replace(split=number)


def _training_rows(source: LocalSource, split: Split) -> LocalSource | None:
    """Return `source` with weight on only those, unless they lack a class or all weight."""
    weights = np.zeros_like(source.weights)
    weights[split.train] = source.weights[split.train]
    counts = np.bincount(source.codes[split.train], minlength=source.n_classes)
    is_whole = counts.all() and weights.any()
    return source.labelled(source.codes, source.n_classes, weights) if is_whole else None


def _suits_one_pass(group: Group) -> bool:
    source = group.source
    return not source.is_sparse and source.shape[1] >= _LEAST_COLUMNS_PER_UNIT * group.n_units


def _models_of(
    group: Group, fits: Path, source: LocalSource, X_test: Array | None, spare_bytes: float
) -> Iterator[Fitted]:
    """Yield the models, with the scores of any test rows from as few passes as memory allows."""
    if X_test is None:
        for C, fitted in fits:
            yield from group.models_of(C, fitted, source)
        return
    at_once = 1 + int(min(spare_bytes / (24 * group.n_units * sum(X_test.shape)), len(group.costs)))
    while batch := dict(itertools.islice(fits, at_once)):
        coef = np.vstack([fitted.coef for fitted in batch.values()])
        intercept = np.concatenate([fitted.intercept for fitted in batch.values()])
        scores = np.hsplit(linear_scores(X_test, coef, intercept, source.n_jobs), len(batch))
        for (C, fitted), own in zip(batch.items(), scores, strict=True):
            yield from group.models_of(C, fitted, source, own)
