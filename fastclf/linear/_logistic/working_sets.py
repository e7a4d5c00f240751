"""The L1 penalty on many columns: solve for the few that matter, and check the others.

The columns that are closest to leaving 0 join the nonzero ones, as in Massias, Gramfort and Salmon,
"Celer: a fast solver for the lasso with dual extrapolation" (2018). Those that the duality gap
proves to be 0 at the minimum are left out (Ndiaye, Fercoq, Gramfort and Salmon, "Gap safe screening
rules for sparsity enforcing penalties", 2017).
"""

import functools
from typing import NamedTuple

import numpy as np

from ..._base.inputs import canonical
from ..._base.memory import require_memory
from ..._base.slicing import slices
from ..._base.source import Block, LocalSource
from ..._base.table import WIDENED_VALUES, Table
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from . import proximal
from .data_term import DataTerm
from .descent import Limits, descend, is_close
from .problem import Penalty, Point, Problem

_FEW_STEPS = 2  # on a working set that lacks some columns which need to move
_LEAST_COLUMNS, _GROWTH = 512, 4  # times the nonzero ones
_INNER_SHARE = 0.1  # of the gap, that a working set may leave


def minimise(
    pool: ThreadPool, problem: Problem, data: DataTerm, penalty: Penalty, at: Point, limits: Limits
) -> tuple[Point, int]:
    """Go on from `at`. Return the last point, and the most iterations that a working set took."""
    null, n_iter = problem.null_loss, 0
    for n_sets in range(1, limits.max_iter + 1):
        if is_close(at, null, limits):
            break
        columns, is_complete = _choose_columns(problem, penalty, at)
        part, chosen = _gather(pool, problem, columns), np.append(columns, -1)
        tol = limits.tol / 2 if is_complete else _INNER_SHARE * at.gap / at.objective
        inner = limits._replace(tol=max(tol, limits.tol / 2))
        inner = inner if is_complete else inner._replace(max_iter=_FEW_STEPS)
        own = DataTerm(part, pool)
        kind = proximal.ByHessian if proximal.suits_hessian(part) else proximal.ByColumns
        evaluate = functools.partial(own.evaluate, penalty)
        first = evaluate(at.coefs.take(chosen, axis=1))
        last, count = descend(evaluate, kind(pool, part, own, penalty), first, null, inner)
        coefs, n_iter = np.zeros(problem.shape), max(n_iter, n_sets, count)
        coefs[:, chosen] = last.coefs
        at = data.evaluate(penalty, coefs)
        limits.advance(0, gap=at.gap / at.objective)
        if is_complete and not is_close(last, null, inner):
            break
    return at, n_iter


def _choose_columns(problem: Problem, penalty: Penalty, at: Point) -> tuple[Array, bool]:
    """Return the next working set, and whether it has every column that needs to move."""
    is_nonzero, slopes = at.coefs[:, :-1].any(axis=0), np.abs(at.gradient[:, :-1]).max(axis=0)
    lengths = np.sqrt(problem.class_weights.sum() * problem.mean_squares[:-1])
    # How far the rows' slopes must move before a column leaves 0. The gap bounds how far they do.
    distances = np.where(is_nonzero, -np.inf, (penalty.l1 - slopes) / lengths)
    n_unscreened = int(np.count_nonzero(distances <= np.sqrt(at.gap)))
    count = max(1, min(n_unscreened, max(_LEAST_COLUMNS, int(_GROWTH * is_nonzero.sum()))))
    columns = np.sort(np.argpartition(distances, count - 1)[:count])
    return columns, count >= int(np.count_nonzero(distances < 0))


def _gather(pool: ThreadPool, problem: Problem, columns: Array) -> Problem:
    """Read those columns of the rows that have weight into memory, and return their problem."""
    source, design, chosen = problem.source, problem.design, np.append(columns, -1)
    n_values = min(source.size, source.shape[0] * len(columns))
    require_memory(32 * n_values, "The L1 penalty's working set", "Lower C, or use l1_ratio=0.")
    blocks = source.reduce(functools.partial(_Gathered.of, columns)).blocks
    X, codes, weights, n_classes, *_ = Block.joined(blocks) if blocks[1:] else blocks[0]
    return problem._replace(
        source=LocalSource(canonical(X), pool).labelled(codes, n_classes, weights),
        design=design._replace(
            centring=design.centring._replace(centre=design.centring.centre[columns])
        ),
        class_sums=problem.class_sums.take(chosen, axis=1),
        mean_squares=problem.mean_squares[chosen],
        sizes=problem.sizes[chosen],
    )


class _Gathered(NamedTuple):
    """Some columns of each block so far."""

    blocks: list[Block]

    @classmethod
    def of(cls, columns: Array, block: Block) -> "_Gathered":
        X = block.X
        if isinstance(X, Table):
            spans = slices(len(X), most=WIDENED_VALUES / X.shape[1])
            X = np.vstack([np.asarray(X[span])[:, columns] for span in spans])
        else:
            X = X[:, columns]
        narrow = Block(X, block.codes, block.weights, block.n_classes)
        return cls([narrow if block.weights.all() else narrow.take(np.flatnonzero(block.weights))])

    def merged(self, other: "_Gathered") -> "_Gathered":
        return _Gathered(self.blocks + other.blocks)
