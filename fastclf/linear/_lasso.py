"""Newton's direction under the L1 penalty: the way to the minimum of a quadratic plus ‖v‖₁.

Coordinate descent finds which coefficients are zero. It stalls on columns that are nearly
parallel, as all are that lie far from the origin. So with the Hessian at hand it takes turns with
exact steps among the other coefficients (Lee, Battle, Raina and Ng, "Efficient sparse coding
algorithms", 2006).
"""

import numpy as np
from scipy import sparse

from .._base import symmetric
from .._base.inputs import as_rows
from .._base.normal import dot
from .._base.slicing import slices
from .._core.jit import Array, read_only
from .._core.parallel import ThreadPool
from .._core.rows import Csr
from .._core.scatter import Centring
from ._costs import WIDEST
from ._kernels.lasso import Iterate, QuadraticModel, lasso_passes, write_diagonal
from ._problem import require_no_overflow

_TOL = 0.03  # the share of the violation that may remain
_DATA_PASSES, _LEAST_WORK = 30, 1e7
_FOCUS_EVERY, _LEAST_ROUND_WORK, _FOCUS_PASSES = 4, 1e6, 300
_LEAST_CHOSEN, _GROWTH = 128, 1.5  # coefficients; times the nonzero ones
_PRODUCTS_PER_VALUE = 1000  # in a Hessian, which take as long as `_DATA_PASSES`
_MOST_ROUNDS, _ROUND_PASSES = 10, 30
_JITTER = 1e-10  # of the diagonal. With less, rounding drifts where the minimum isn't unique.
_EXACT_WORK = 2e7  # in a round, as the cubes of the systems' sizes
_USUAL_STEPS = 7  # of Newton's method
_TRIALS = 6  # lengths of an exact step


def direction_by_columns(
    model: QuadraticModel, n_values: int, share: float = _TOL
) -> tuple[Array, bool]:
    """Descend for up to `_DATA_PASSES` passes over the data's `n_values`. Say if that sufficed."""
    iterate, tol = _start(model, share)
    work = _pass_work(model, iterate)
    for part in _parts(iterate, work):
        write_diagonal(model, part)
    require_no_overflow(iterate.diagonal[iterate.working_set])
    n_passes = int(1 + max(_DATA_PASSES * n_values, _LEAST_WORK) / work)
    for span in slices(n_passes, most=max(_FOCUS_EVERY, _LEAST_ROUND_WORK / work)):
        before = iterate.solution.copy()
        if _descend(model, iterate, span, tol):
            return iterate.solution - model.coefs, True
        _descend_on_movers(model, iterate, before)
    return iterate.solution - model.coefs, False


def direction_by_few_columns(
    pool: ThreadPool, model: QuadraticModel, n_values: int, n_steps: int
) -> Array | None:
    """Use the Hessian of the nonzero coefficients and of those that most need to move.

    Return None if that would cost more than `direction_by_columns`.
    """
    coefs, gradient, rows = model.coefs, model.gradient, np.flatnonzero(model.weights)
    needs = np.where(coefs, np.inf, np.abs(gradient) - 1)
    size = int(max(_LEAST_CHOSEN, _GROWTH * np.count_nonzero(coefs)))
    size = min(size, int(np.count_nonzero(needs > 0)))
    if not 0 < size <= WIDEST or size**2 * (len(rows) + size) > _PRODUCTS_PER_VALUE * n_values:
        return None
    chosen, direction = np.sort(np.argsort(needs, kind="stable")[-size:]), np.zeros_like(coefs)
    hessian = _hessian_of(pool, model, chosen, rows)
    direction[chosen] = _descend_and_step(pool, hessian, coefs[chosen], gradient[chosen], n_steps)
    return direction


def direction_by_hessian(
    pool: ThreadPool, hessian: Array, coefs: Array, gradient: Array, n_steps: int
) -> Array:
    """Take Newton's step `n_steps`, by the part of `hessian`'s upper triangle that it needs."""
    direction = np.zeros_like(coefs)
    if len(free := _working_set(coefs, gradient)):
        part = symmetric.mirror(pool, hessian[free].take(free, axis=1))
        direction[free] = _descend_and_step(pool, part, coefs[free], gradient[free], n_steps)
    return direction


def absorb(pool: ThreadPool, hessian: Array, absorbed: Array) -> None:
    """Take UUᵀ from the upper triangle of `hessian`."""
    size, rank = absorbed.shape
    terms = (
        as_rows(absorbed.T.copy()),
        Centring(np.zeros(size), 0.0),
        np.arange(rank),
        np.ones(rank),
    )
    symmetric.OuterProductSum(pool, size + 1, np.float64).add(hessian, *terms, -1.0)


def _descend_and_step(
    pool: ThreadPool, hessian: Array, coefs: Array, gradient: Array, n_steps: int
) -> Array:
    """Return the direction that descent and exact steps find. `hessian` has both triangles."""
    # Updates may have left rounding, of either sign, where a column has no curvature.
    diagonal = hessian.diagonal()
    ridge = _JITTER * np.where(diagonal > 0, diagonal, diagonal.max() + 1) - diagonal.clip(max=0)
    ones, none = np.ones(len(coefs)), np.empty((len(coefs), 0))
    model = QuadraticModel(coefs, gradient, read_only(hessian), ones, ridge, none, True)
    iterate, tol = _start(model)
    iterate.diagonal[:] = diagonal + ridge
    for _ in range(_MOST_ROUNDS):
        is_last = _descend(model, iterate, slice(0, _ROUND_PASSES), tol)
        # Even a small violation may be far from the minimum, which shows in Newton's steps.
        if is_last and n_steps <= _USUAL_STEPS:
            break
        for _ in range(1 + int(_EXACT_WORK / (np.count_nonzero(iterate.solution) + 100) ** 3)):
            if not _step_exactly(pool, model, iterate):
                break
        if is_last:
            break
    return iterate.solution - coefs


def _hessian_of(pool: ThreadPool, model: QuadraticModel, chosen: Array, rows: Array) -> Array:
    """Return the Hessian of the `chosen` coefficients. Only those `rows` have curvature."""
    columns, hessian = model.columns, np.diag(model.ridge[chosen])
    if isinstance(columns, Csr):
        X = sparse.csr_array(columns[:3], columns.shape)[chosen].T.tocsr()
    else:
        X = np.ascontiguousarray(columns[chosen].T)
    products = symmetric.OuterProductSum(pool, len(chosen) + 1, np.float64)
    centring = Centring(np.zeros(len(chosen)), 0.0)
    for sign in 1.0, -1.0:
        own = rows[sign * model.weights[rows] > 0]
        products.add(hessian, as_rows(X), centring, own, np.sqrt(sign * model.weights[own]), sign)
    absorb(pool, hessian, model.absorbed[chosen])
    require_no_overflow(hessian.diagonal())
    return symmetric.mirror(pool, hessian)


def _working_set(coefs: Array, gradient: Array) -> Array:
    """Return the coefficients that may move: all but the zeros that are optimal."""
    return np.flatnonzero((coefs != 0) | (np.abs(gradient) > 1))


def _start(model: QuadraticModel, share: float = _TOL) -> tuple[Iterate, float]:
    """Return the first iterate, and the violation at which to stop."""
    coefs, gradient, columns = model[:3]
    working_set = _working_set(coefs, gradient)
    violations = np.where(coefs, np.abs(gradient + np.sign(coefs)), np.abs(gradient) - 1)
    changes = np.zeros(columns.shape[1]), np.zeros(model.absorbed.shape[1])
    iterate = Iterate(working_set, np.empty_like(coefs), coefs.copy(), *changes)
    return iterate, float(share * violations[working_set].sum())


def _works(model: QuadraticModel, coordinates: Array) -> Array:
    """Return the work of a step in each of those."""
    if isinstance(model.columns, Csr):
        return 10.0 + np.diff(model.columns.indptr)[coordinates]
    return np.full(len(coordinates), 10.0 + model.columns.shape[1])


def _pass_work(model: QuadraticModel, iterate: Iterate) -> float:
    return float(10 + _works(model, iterate.working_set).sum())


def _parts(iterate: Iterate, work: float) -> list[Iterate]:
    """Cut the working set for Ctrl-C."""
    size = len(iterate.working_set)
    spans = slices(size, 10 * work / max(1, size))
    return [iterate._replace(working_set=iterate.working_set[span]) for span in spans]


def _descend(model: QuadraticModel, iterate: Iterate, passes: slice, tol: float) -> bool:
    """Make those `passes` of coordinate descent, or fewer. Return whether they reached `tol`."""
    work, first = _pass_work(model, iterate), passes.start
    parts, spans = _parts(iterate, work), slices(passes.stop - first, 10 * work)
    return any(
        sum(lasso_passes(model, part, numbers, tol) for part in parts) <= tol
        for numbers in ((first + span.start, first + span.stop) for span in spans)
    )


def _descend_on_movers(model: QuadraticModel, iterate: Iterate, before: Array) -> None:
    """Spend the work of one pass on many over the few coefficients that have moved most.

    Two rare columns that share their rows drift apart at a constant speed, until one reaches 0.
    """
    moves = np.abs(iterate.solution - before)[iterate.working_set]
    order = iterate.working_set[np.argsort(-moves, kind="stable")]
    works = _works(model, order).cumsum()
    if len(movers := order[_FOCUS_PASSES * works <= works[-1]]):
        _descend(model, iterate._replace(working_set=movers), slice(0, _FOCUS_PASSES), 0.0)


def _step_exactly(pool: ThreadPool, model: QuadraticModel, iterate: Iterate) -> bool:
    """Go towards the minimum for the current signs. Return whether any reached 0 on the way."""
    if not len(support := np.flatnonzero(iterate.solution)):
        return False
    values, rows = iterate.solution[support], model.columns[support]
    slopes = (
        model.gradient + iterate.weighted_scores + model.ridge * (iterate.solution - model.coefs)
    )
    slopes, matrix = slopes[support] + np.sign(values), rows.take(support, axis=1)
    np.fill_diagonal(matrix, iterate.diagonal[support])
    if not symmetric.factorise(pool, factor := matrix.copy()):
        return False
    direction = -symmetric.solve(factor, slopes)
    with np.errstate(divide="ignore"):
        limits = np.where(values * direction < 0, -values / direction, np.inf)
    # The first of these lengths is sure to gain, and the others may drop many coefficients at once.
    lengths = (np.clip(limits.min(), 1e-300, 1) ** np.linspace(1, 0, _TRIALS))[:, None]
    changes = np.where(lengths < limits, lengths * direction, -values)
    best = changes[dot(changes, slopes + dot(changes[:, None], matrix) / 2).argmin()]
    iterate.solution[support] += best
    iterate.weighted_scores[:] += dot(rows.T, best)
    return bool(limits.min() < 1)
