"""Newton's method for one unit from start to end, on rows that stay in the cache."""

import math
from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, inner
from ..._core.parallel import Chunk, chunked
from ..._core.rows import add_many, dot_one
from ..._core.simd import fma, full, lanes_in, load_part, store_part, total
from .line_search import LineSearch, ScoredLines, best_step
from .losses import weighted_terms
from .matrices import substitute

_LEAST_PIVOT = 1e-13  # squared, as a share of its diagonal value


class SmallProblem(NamedTuple):
    """The rows z, each unit's positive class, the L2 penalty's diagonal, and when to stop."""

    Z: Array
    labels: Array
    positive_weights: Array
    ridge: Array
    tol: float  # on half the gradient's squared norm, as a share of the objective
    max_iter: int


class Scratch(NamedTuple):
    """Each worker has its own part of each, and its own line, with a unit of its own."""

    search: LineSearch
    lines: ScoredLines
    rows: Array  # (workers, rows): a list of rows
    per_row: Array  # (workers, 3, rows): the listed rows' factors, and new and old curvatures
    matrices: Array  # (workers, 2, coefficients, coefficients): the loss's Hessian, and a factor
    vectors: Array  # (workers, 2, coefficients): the gradient, and the direction


@inner
def _write_terms(lines: ScoredLines, at: int, slopes: Array, curvatures: Array) -> float:
    """Write each row's slope and curvature, and return the loss."""
    scores, lanes = lines.scores[at], lanes_in(2, slopes)
    losses = full(lanes, 0, scores)
    for row in range(0, len(scores), lanes):
        count = len(scores) - row
        own = load_part(scores, row, lanes, count)
        value, slope, curvature = weighted_terms(lines.loss, lines.targets, at, row, count, own)
        store_part(slopes, row, slope, count)
        store_part(curvatures, row, curvature, count)
        losses = losses + value
    return total(losses)


@inner
def _list_nonzero(values: Array, rows: Array) -> int:
    """Move the nonzero `values` to the front, write to `rows` where they were, and count them."""
    count = np.uintp(0)
    for row in range(len(values)):
        value = values[row]
        rows[count], values[count] = row, value
        count += np.uintp(value != 0)
    return int(np.intp(count))


@inner
def _add_outer_products(Z: Array, rows: Array, factors: Array, matrix: Array) -> None:
    """Add Σ factor zzᵀ to the upper triangle, four of its rows at a time."""
    size, lanes = Z.shape[1], lanes_in(2, Z)
    for i0 in range(0, size, 4):
        # The last row stands in for those past the end.
        i1, i2, i3 = min(i0 + 1, size - 1), min(i0 + 2, size - 1), min(i0 + 3, size - 1)
        for j in range(i0, size, lanes):
            s0 = load_part(matrix, (i0, j), lanes, size - j)
            s1 = load_part(matrix, (i1, j), lanes, size - j)
            s2 = load_part(matrix, (i2, j), lanes, size - j)
            s3 = load_part(matrix, (i3, j), lanes, size - j)
            for k in range(len(rows)):
                z = Z[rows[k]]
                part = factors[k] * load_part(z, j, lanes, size - j)
                s0, s1 = fma(z[i0], part, s0), fma(z[i1], part, s1)
                s2, s3 = fma(z[i2], part, s2), fma(z[i3], part, s3)
            store_part(matrix, (i0, j), s0, size - j)
            store_part(matrix, (i1, j), s1, size - j)
            store_part(matrix, (i2, j), s2, size - j)
            store_part(matrix, (i3, j), s3, size - j)


@inner
def _update_hessian(Z: Array, rows: Array, per_row: Array, hessian: Array, is_first: bool) -> None:
    """Add the rows whose curvature has changed, or build the Hessian anew if that is less work."""
    changes, new, old, excess = per_row[0], per_row[1], per_row[2], 0
    for row in range(len(new)):
        excess += int(new[row] != old[row]) - int(new[row] != 0)
    if is_first or excess > 0:
        hessian[:], old[:] = 0, 0
    for row in range(len(new)):
        changes[row], old[row] = new[row] - old[row], new[row]
    _add_outer_products(Z, rows[: _list_nonzero(changes, rows)], changes, hessian)


@inner
def _factorise(hessian: Array, ridge: Array, factor: Array) -> bool:
    """Write the Cholesky factor of the two's sum. Return False if that is nearly singular."""
    size, lanes = len(ridge), lanes_in(2, factor)
    for i in range(size):
        pivot = diagonal = hessian[i, i] + ridge[i]
        for k in range(i):
            pivot -= factor[k, i] ** 2
        if not pivot > _LEAST_PIVOT * diagonal:
            return False
        for j in range(i + 1, size, lanes):
            sums = load_part(hessian, (i, j), lanes, size - j)
            for k in range(i):
                sums = fma(-factor[k, i], load_part(factor, (k, j), lanes, size - j), sums)
            store_part(factor, (i, j), sums / math.sqrt(pivot), size - j)
        factor[i, i] = math.sqrt(pivot)
    return True


@inner
def _inner_product(left: Array, weights: Array, right: Array) -> float:
    product = 0.0
    for j in range(len(left)):
        product += left[j] * weights[j] * right[j]
    return product


@inner
def _solve_unit(problem: SmallProblem, scratch: Scratch, at: int, coefs: Array) -> int:
    """Improve `coefs` on the line `at`, and return the steps that it took."""
    Z, ridge, search, lines = problem.Z, problem.ridge, scratch.search, scratch.lines
    rows, per_row, vectors = scratch.rows[at], scratch.per_row[at], scratch.vectors[at]
    hessian, factor = scratch.matrices[at, 0], scratch.matrices[at, 1]
    scores, rates, gradient, direction = lines.scores[at], lines.rates[at], vectors[0], vectors[1]
    for row in range(len(Z)):
        scores[row] = dot_one(Z, row, coefs)
    last_objective = math.inf
    for n_steps in range(problem.max_iter):
        loss = _write_terms(lines, at, per_row[0], per_row[1])
        for j in range(len(coefs)):
            gradient[j] = ridge[j] * coefs[j]
        add_many(Z, rows[: _list_nonzero(per_row[0], rows)], per_row[0], gradient)
        penalty = _inner_product(coefs, ridge, coefs) / 2
        objective, gap = penalty + loss, dot_one(vectors, 0, gradient) / 2
        # Zero coefficients may be within tol, but nobody wants them if others are better.
        if not (objective < last_objective and gap > problem.tol * objective * (penalty > 0)):
            return n_steps
        _update_hessian(Z, rows, per_row, hessian, n_steps == 0)
        if not _factorise(hessian, ridge, factor):
            return n_steps
        for j in range(len(coefs)):
            direction[j] = -gradient[j]
        substitute(factor, direction)
        for row in range(len(Z)):
            rates[row] = dot_one(Z, row, direction)
        search.first_slopes[at] = dot_one(vectors, 0, direction)
        search.penalty_slopes[at] = _inner_product(coefs, ridge, direction)
        search.penalty_curvatures[at] = _inner_product(direction, ridge, direction)
        step, last_objective = best_step(search, lines, at), objective
        if not step > 0:
            return n_steps
        for j in range(len(coefs)):
            coefs[j] += step * direction[j]
        for row in range(len(Z)):
            scores[row] += step * rates[row]
    return problem.max_iter


@chunked
def solve_units(
    chunk: Chunk, offset: int, problem: SmallProblem, scratch: Scratch, coefs: Array, n_iter: Array
) -> None:
    """Improve `coefs` (units, coefficients), from `offset` on, and write each unit's steps."""
    at, targets = chunk.worker, scratch.lines.targets
    for unit in range(offset + chunk.start, offset + chunk.stop):
        targets.labels[at] = problem.labels[unit]
        targets.positive_weights[at] = problem.positive_weights[unit]
        n_iter[unit] = _solve_unit(problem, scratch, at, coefs[unit])
