"""Predicting and transforming a large table or map, a block at a time."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from .blocks import BlockSource, RawBlockSource, has_blocks, open_blocks
from .columns import check_columns
from .inputs import counting_rows_from, in_plain_precision, takes_tables
from .memory import require_memory
from .state import is_ours, on_snapshot
from .table import Table

Method = TypeVar("Method", bound=Callable[..., Any])


def in_blocks(method: Method, *, is_transform: bool = False) -> Method:
    """Let a method that returns an array by rows take a large table or map a block at a time.

    It runs `on_snapshot`, so all blocks meet one model. A block may be a `Table`, which
    `check_table` converts, unless the estimator `_takes_tables`.
    """

    @on_snapshot
    @functools.wraps(method)
    def apply(estimator: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if (source := _open_queries(estimator, X, is_transform)) is None:
            return method(estimator, X, *arguments, **keywords)
        for rows in source.spans(in_place=takes_tables(estimator)):
            with counting_rows_from(rows.start):
                block = method(estimator, source.view(rows), *arguments, **keywords)
            if not rows.start:
                n_bytes = block[:1].nbytes * X.shape[0]
                require_memory(n_bytes, "The result", "Pass fewer rows at once.")
                result = np.empty((X.shape[0], *block.shape[1:]), block.dtype)
            result[rows] = block
        return result

    return cast(Method, apply)


def transforms_in_blocks(method: Method) -> Method:
    """Do `in_blocks` for a method whose result has the precision of `X`: float64 for integers."""
    return in_blocks(method, is_transform=True)


def _open_queries(estimator: Any, X: Any, is_transform: bool) -> BlockSource | None:
    """Return the source that `in_blocks` reads, or None if the method takes `X` as it is."""
    if not has_blocks(X):
        return None
    source: BlockSource | None
    if _needs_own_slices(estimator):
        source = RawBlockSource(X, estimator.n_jobs)
    elif (source := open_blocks(X, estimator.n_jobs)) is None:
        return None
    if is_transform:  # whose rows may come out far longer than they went in
        source.limit_blocks(getattr(estimator, "_n_features_out", 1))
    if not isinstance(source.X, Table):
        return source if X.shape[0] > source.most_rows(in_place=takes_tables(estimator)) else None
    if hasattr(estimator, "n_features_in_"):
        check_columns(estimator, X, reset=False)
    if is_transform:
        source.X = in_plain_precision(source.X)
    return source


def _needs_own_slices(estimator: Any) -> bool:
    """Tell whether the blocks go to a user's kernel or subclass, or may hold other than numbers."""
    has_kernel = callable(getattr(estimator, "kernel", None))
    return not is_ours(estimator) or has_kernel or getattr(estimator, "_takes_any_columns", False)
