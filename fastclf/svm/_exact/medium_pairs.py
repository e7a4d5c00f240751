"""Many pairs that are too large for a batch, and so small that Python would take most of the time.

They go through the solver's loop and cache, without shrinking, several in one compiled call.
A pair that SMO doesn't settle soon stays open.
"""

from collections.abc import Iterator

import numpy as np

from ..._base.slicing import slices
from .._gram._kernels.blocks import LINEAR
from .._gram._kernels.inverted_index import InvertedIndex
from .._gram.kernel_matrix import KernelMatrix
from ._kernels.medium_pairs import solve_in_turn
from ._kernels.pairs import BatchOutput, Classes
from ._kernels.small_pairs import PATIENCE
from ._kernels.state import LoopSettings, Variables
from .cache import RowCache
from .dual_coef import PairSolutions
from .pair_options import OneVsOneOptions
from .rounding import unit_terms
from .schedule import Run
from .solver import Solver
from .training import RowCosts
from .workspace import new_state

_LEAST_CLASSES, _DEAREST_VALUE = 4, 20
_LEAST_ROWS, _MOST_ROWS = 257, 1999  # of a pair. All of those have working sets of one size
_USUAL_UPDATES = 4  # of each variable
_MOST_PAIRS = 16  # in a call, since Ctrl-C waits for it and all of them may be ill-conditioned


def suits_medium_pairs(matrix: KernelMatrix, options: OneVsOneOptions, n_classes: int) -> bool:
    """Tell whether this is a plain problem of many classes, whose Gram values are cheap."""
    is_plain = options.start is None and options.fold_seed is None and options.nu is None
    is_unlimited = options.settings.max_steps < 0 and options.settings.deadline == np.inf
    is_cheap = matrix.form is not InvertedIndex and matrix.work_per_value < _DEAREST_VALUE
    is_linear = matrix.params.kind == LINEAR  # whose pairs may be better solved for their weights
    return is_plain and is_unlimited and is_cheap and not is_linear and n_classes >= _LEAST_CLASSES


class MediumPairs:
    """Solves such pairs into the `solutions`, on any threads."""

    def __init__(self, matrix: KernelMatrix, data: RowCosts, solutions: PairSolutions) -> None:
        rows, self._by_class, self._solutions = solutions.rows, data.by_class, solutions
        codes, starts = np.arange(len(solutions.sizes)), np.append(solutions.starts, len(rows))
        self._classes = Classes(codes, starts, starts, data.costs[rows], unit_terms(matrix, rows))
        self._output = BatchOutput(solutions.dual_coef, solutions.pairs, solutions.is_open)

    def solve(self, solver: Solver, cache: RowCache, run: Run) -> Iterator[int]:
        """Try the medium pairs of a run, and yield how many each call has solved.

        `cache` holds the run's larger class, and has room for any of the others.
        """
        sizes, others = self._solutions.sizes, np.array(run.others)
        n_rows = sizes[run.larger] + sizes[others]
        own = others[(n_rows >= _LEAST_ROWS) & (n_rows <= _MOST_ROWS)]
        if not len(own):
            return
        cache.push(solver.pool, self._by_class[own[0]])
        n, matrix = cache.n_columns, cache.for_kernels()
        memory = new_state(cache.columns, Variables(*np.zeros((4, n)))), solver.workspace(n)
        settings = LoopSettings(solver.settings.tol, PATIENCE, 2**62)
        given = solver.pool, matrix, memory, settings, (self._classes, self._solutions.rows)
        work = _USUAL_UPDATES * n * n * solver.matrix.work_per_value
        for span in slices(len(own), work, most=_MOST_PAIRS):
            solve_in_turn(*given, (run.larger, own[span]), self._output)
            yield sum(not self._solutions.is_unsolved(run.larger, other) for other in own[span])
        cache.pop()
