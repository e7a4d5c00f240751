"""Naive Bayes on counts: each class's column totals, and their smoothed log-probabilities."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.classwise import AT_ONCE, RunKernels, Runs, Strip, next_rows, read_doubles, rows_ahead
from ..._core.jit import Array, implements, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr, Matrix, prefetch_row
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    largest,
    load_part,
    maximum,
    minimum,
    smallest,
    store_part,
    total,
    where,
)
from ..._core.widening import widened

NO_THRESHOLD = -1.0
# Stands in for log 0 in the scores, where alpha=0 would otherwise give 0 × infinity.
LOG_ZERO = -1e6


class BernoulliTables(NamedTuple):
    """What `bernoulli_log_probs` writes, where p is a column's probability of being on."""

    log_probs: Array  # (columns, classes): log p
    log_odds: Array  # (columns, classes): log p - log(1 - p)
    off_sums: Array  # (chunks, 3, classes): [:, 0] adds up Σ log(1 - p), and the rest is scratch


def _add_rows(X: Matrix, rows: Array, weights: Array, threshold: float, counts: Array) -> Any:
    """Add one class's weighted `rows` to `counts` (columns,).

    Return the lowest and the highest value. The first is NaN if any value isn't finite.
    """


@inline
def _add_strip(
    X: Array, group: Any, threshold: float, counts: Array, strip: Strip, seen: tuple[Vector, ...]
) -> tuple[Vector, ...]:
    ((own, factors), later), (column, count), (low, high, nan_flag) = group, strip, seen
    sums = load_part(counts, column, lanes_in(2, counts), count)
    for i in range(AT_ONCE):
        x = read_doubles(X, own[i], later[i], strip, counts)
        if threshold == NO_THRESHOLD:
            low, high, sums = minimum(low, x), maximum(high, x), fma(x, factors[i], sums)
        else:
            nan_flag = fma(x, 0, nan_flag)  # which stays 0 only while x is finite
            sums = where(x > threshold, sums + factors[i], sums)
    store_part(counts, column, sums, count)
    return low, high, where(sums == sums, nan_flag, math.nan)


@implements(_add_rows, np.ndarray)
def _add_dense(
    X: Array, rows: Array, weights: Array, threshold: float, counts: Array
) -> tuple[float, float]:
    lanes = lanes_in(2, counts)
    zeros, whole = full(lanes, 0, counts), X.shape[1] - X.shape[1] % lanes
    seen = zeros, zeros, zeros
    for at in range(0, len(rows), AT_ONCE):
        group = next_rows(rows, weights, at), next_rows(rows, weights, at + rows_ahead(X))[0]
        for column in range(0, whole, lanes):
            seen = _add_strip(X, group, threshold, counts, (column, lanes), seen)
        if whole < X.shape[1]:
            seen = _add_strip(X, group, threshold, counts, (whole, X.shape[1] - whole), seen)
    low, high, nan_flag = seen
    return smallest(low) + total(nan_flag) + 0 * largest(high), largest(high)


@implements(_add_rows, Csr)
def _add_sparse(
    X: Csr, rows: Array, weights: Array, threshold: float, counts: Array
) -> tuple[float, float]:
    low = high = nan_flag = 0.0
    for at, row in enumerate(rows):
        prefetch_row(X, rows[min(at + 2, len(rows) - 1)])
        weight = weights[row]
        for position in range(np.uint64(X.indptr[row]), np.uint64(X.indptr[row + 1])):
            x = np.float64(X.data[position])
            low, high, nan_flag = min(low, x), max(high, x), nan_flag + 0 * x
            counts[X.indices[position]] += weight * (
                x if threshold == NO_THRESHOLD else x > threshold
            )
    return low + nan_flag, high


@RunKernels.of
def add_counts(
    chunk: Chunk,
    X: Matrix,
    runs: Runs,
    weights: Array,
    threshold: float,
    extremes: Array,
    counts: Array,
) -> None:
    """Add one run's values, or whether they are above `threshold`, to `counts` (runs, columns).

    Without a threshold, `extremes` (runs, 2) takes in their range. It turns NaN for any value that
    isn't finite.
    """
    run = runs.order[chunk.number]
    rows = runs.rows[runs.starts[run] : runs.stops[run]]
    low, high = _add_rows(X, rows, weights, threshold, counts[run])
    extremes[run, 0] = np.minimum(extremes[run, 0], low)
    extremes[run, 1] = max(extremes[run, 1], high)


@chunked
def mark_above(chunk: Chunk, X: Matrix, threshold: float, bits: Array) -> None:
    """Write whether each value of a chunk of the dense rows is above `threshold`."""
    rows = widened(X, chunk.start, chunk.stop, chunk.worker)
    for row in range(chunk.start, chunk.stop):
        for column in range(bits.shape[1]):
            bits[row, column] = rows[row, column] > threshold


@inline
def _smoothed_log(count: float, alpha: float, log_alpha: float) -> float:
    return math.log(count + alpha) if count else log_alpha  # most counts of words are 0


@chunked
def multinomial_log_probs(
    chunk: Chunk, first: int, counts: Array, alphas: Array, log_totals: Array, out: Array
) -> None:
    """Write log(count + alpha) - log_total to `out` (columns, classes), from column `first` on.

    `counts` is (classes, columns), `alphas` (1 or columns,) and `log_totals` (classes,).
    """
    alpha = log_alpha = math.nan
    for column in range(first + chunk.start, first + chunk.stop):
        own = alphas[min(column, len(alphas) - 1)]
        if own != alpha:
            alpha, log_alpha = own, math.log(own)
        for code in range(len(counts)):
            log_count = _smoothed_log(counts[code, column], alpha, log_alpha)
            out[column, code] = log_count - log_totals[code]


@chunked
def complement_weights(
    chunk: Chunk,
    first: int,
    counts: Array,
    alphas: Array,
    column_sums: Array,
    log_totals: Array,
    out: Array,
) -> None:
    """Write log_total - log(the other classes' count + alpha) to `out` (columns, classes).

    The arguments are those of `multinomial_log_probs`, and the sums of `counts` over the classes.
    """
    for column in range(first + chunk.start, first + chunk.stop):
        alpha, column_sum = alphas[min(column, len(alphas) - 1)], column_sums[column]
        log_sum = math.log(column_sum + alpha)
        for code in range(len(counts)):
            count = counts[code, column]
            log_count = math.log(max(column_sum - count, 0) + alpha) if count else log_sum
            out[column, code] = min(log_totals[code] - log_count, -LOG_ZERO)


@chunked
def bernoulli_log_probs(
    chunk: Chunk,
    first: int,
    counts: Array,
    alphas: Array,
    class_counts: Array,
    out: BernoulliTables,
) -> None:
    """Fill `out` from column `first` on, with p = (count + alpha) / (class count + 2 alpha).

    `counts` is (classes, columns), and `alphas` (1 or columns,).
    """
    log_probs, log_odds, sums = out.log_probs, out.log_odds, out.off_sums[chunk.number]
    off_sums, log_totals, never_on = sums[0], sums[1], sums[2]
    alpha = log_alpha = math.nan
    for column in range(first + chunk.start, first + chunk.stop):
        own = alphas[min(column, len(alphas) - 1)]
        if own != alpha:
            alpha, log_alpha = own, math.log(own)
            for code, class_count in enumerate(class_counts):
                # By halves, since twice alpha may overflow.
                log_totals[code] = math.log(max(class_count / 2 + alpha, 1e-300)) + math.log(2)
                never_on[code] = math.log(class_count + alpha)
        for code, class_count in enumerate(class_counts):
            count = counts[code, column]
            log_off = math.log(max(class_count - count, 0) + alpha) if count else never_on[code]
            log_off = max(log_off - log_totals[code], LOG_ZERO)
            log_on = _smoothed_log(count, alpha, log_alpha) - log_totals[code]
            log_probs[column, code] = log_on
            log_odds[column, code] = max(log_on, LOG_ZERO) - log_off
            off_sums[code] += log_off
