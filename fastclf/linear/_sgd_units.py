"""The units' weights while they train: their layout over threads and shards, and one epoch."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np

from .._base.memory import require_memory
from .._base.mixing import mix_in_place, shard_ranges
from .._base.normal import dot
from .._base.precision import float32_error
from .._base.slicing import slices
from .._base.source import LocalSource
from .._base.threads import concurrent_threads, run_tasks
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.rows import oriented
from .._core.simd import aligned_zeros
from .._core.tile import round_up
from ._kernels.perceptron import MOST_QUEUED_UNITS, MOST_UNITS, Turn, hinge_steps, perceptron_steps
from ._kernels.sgd import (
    GRADIENT,
    UNIT,
    Dataset,
    SGDState,
    StepParams,
    apply_lazy_updates,
    sgd_steps,
)
from ._kernels.step_rules import HINGE, PERCEPTRON

# Fewer weights than this in a thread's group don't pay for its own pass over the rows.
_LEAST_GROUP_WORK = 64
_WORTH_DRAFTS = 2048  # weights
_FEW_ROUNDS = 2  # of tasks on all threads, after which the rest cost little
_JOINED_COLUMNS = 2**13  # at once, by one thread
_COLUMNS_PER_LANE, _MOST_LANE_COLUMNS = 32, 96


class Weights(NamedTuple):
    """One hyperplane for each unit."""

    coef: Array  # (units, columns)
    intercept: Array


class OneVsRest(NamedTuple):
    """The rows, and the binary problem that each unit solves on them."""

    source: LocalSource
    positive_classes: Array  # (units,)
    class_weights: Array  # (units,): the factor on the rows of that class, within that unit


def _suits_lanes(source: LocalSource, params: StepParams, n_units: int) -> bool:
    """Tell whether a kernel in lanes takes the problem, and is the faster one for it."""
    is_plain = params.rule == PERCEPTRON and not (params.l2 or params.power)
    is_hinge = params.rule == HINGE and params.method == GRADIENT
    if params.l1 or params.average or not (is_plain or is_hinge):
        return False
    return source.is_sparse or source.shape[1] <= min(
        _COLUMNS_PER_LANE * n_units, _MOST_LANE_COLUMNS
    )


class Units:
    """The units in training. A task, for one thread, is one group of units on one shard."""

    def __init__(
        self,
        pool: ThreadPool,
        problem: OneVsRest,
        params: StepParams,
        start: Weights,
        n_shards: int,
    ) -> None:
        self._pool, self._params, self._n_shards = pool, params, n_shards
        self._source = source = problem.source
        # For its type and width only: a map's rows are gathered as they are needed.
        self._matrix = source.gather(np.empty(0, np.intp))[0]
        self._n_units = n_units = len(problem.positive_classes)
        values_per_row = source.size / source.shape[0]
        self._is_in_lanes = _suits_lanes(source, params, n_units)
        self._is_by_column = self._is_in_lanes or source.is_sparse  # how the weights lie
        self._n_threads = n_threads = concurrent_threads(pool.size)  # each group reads all rows
        if self._is_in_lanes:
            is_queued = n_units > MOST_UNITS * n_threads
            most_units = MOST_QUEUED_UNITS if is_queued else MOST_UNITS
            self._group_size = min(1 << (n_units - 1).bit_length(), most_units)
        else:
            worthwhile = n_units * values_per_row // _LEAST_GROUP_WORK
            most_groups = int(max(1, min(-(-n_threads // n_shards), n_units, worthwhile)))
            self._group_size = -(-n_units // most_groups)
        self._n_groups = -(-n_units // self._group_size)
        self._work_per_row = self._group_size * (values_per_row * (30 if params.l1 else 1) + 50)

        self._state = self._allocate()
        # As (shards, units), without those that only fill the last group.
        self._units = units = self._state.units.reshape(n_shards, -1)[:, :n_units]
        units["label"], units["class_weight"] = problem.positive_classes, problem.class_weights
        units["bias"] = start.intercept
        if start.coef.any():
            for group, first in enumerate(range(0, n_units, self._group_size)):
                coef = start.coef[first : first + self._group_size]
                self._by_shard(self._state.vectors)[:, group, : len(coef)] = coef
            self._redraft()

    def run_epoch(self, order: Array, rates: Array, *, is_read: bool) -> tuple[Array, Array]:
        """Take a step for each row in `order`. Return each unit's summed loss and its mistakes.

        The weights may be asked for only after an epoch that `is_read`.
        """
        pool, params, state, units = self._pool, self._params, self._state, self._units
        units["rate"], units["loss"], units["mistakes"] = rates, 0, 0
        n_tasks, shards = len(state.units), shard_ranges(len(order), self._n_shards)
        # Each time that the L2 penalty has shrunk the scale too far, a step visits every weight.
        rate = float(rates.max()) * params.time ** -max(params.power, 0)
        rescalings = min(1.0, params.l2 * rate) if params.l2 else 0.0
        work = self._work_per_row + rescalings * 30 * self._group_size * self._source.shape[1]
        work *= -(-n_tasks // pool.size)
        longest = -(-len(order) // self._n_shards)
        # Under a falling rate the scale soon all but stops shrinking, so it can wait.
        can_wait = params.power > 0 and not (is_read or params.l1 or self._n_shards > 1)
        for steps in slices(longest, work, most=self._source.gather_rows / self._n_shards):
            ranges = np.minimum(shards[:, :1] + (steps.start, steps.stop), shards[:, 1:])
            shared = params.after(steps.start), self._gather(order, ranges)
            if self._is_in_lanes:
                self._step_in_lanes(*shared, bool(steps.stop >= longest and not can_wait))
            else:
                sgd_steps(pool, n_tasks, 1, *shared, state)
        self._params = params.after(longest)
        if (params.l1 or params.l2 or params.average) and not (can_wait or self._is_in_lanes):
            apply_lazy_updates(pool, n_tasks, 1, self._matrix, state)
        if self._n_shards > 1:
            mix_in_place(self._by_shard(state.vectors))
            mix_in_place(units["bias"])
            self._redraft()
        return units["loss"].sum(axis=0), units["mistakes"].sum(axis=0)

    def weights(self) -> Weights:
        """Return the current weights, which the next epoch may overwrite."""
        coef = self._join_groups(self._by_shard(self._state.vectors)[0])
        return Weights(coef, self._units["bias"][0].copy())

    def sums(self) -> Weights:
        """Return the weights, summed over every step that each unit has taken."""
        coef = self._join_groups(self._by_shard(self._state.sums).sum(axis=0))
        return Weights(coef, self._units["bias_sum"].sum(axis=0))

    def _step_in_lanes(self, params: StepParams, dataset: Dataset, settles: bool) -> None:
        """Where the last tasks would leave threads idle, all go in parts (McNaughton, 1959)."""
        pool, state, n_tasks = self._pool, self._state, len(self._state.units)
        n_rounds, n_last = divmod(n_tasks, self._n_threads)
        is_uneven = n_last and 0 < n_rounds <= _FEW_ROUNDS
        n_parts, at_once = (self._n_threads, self._n_threads) if is_uneven else (1, n_tasks)
        for first in range(0, n_parts * n_tasks, at_once):
            own = (
                pool,
                at_once,
                1,
                Turn(first, n_parts),
                params,
                dataset,
                state.units,
                state.vectors,
            )
            if params.rule == PERCEPTRON:
                perceptron_steps(*own)
            else:
                hinge_steps(*own, settles)

    def _redraft(self) -> None:
        """Bring any drafts up to date with weights that were set from outside the kernel."""
        if (state := self._state).drafts.size:
            vectors = oriented(self._matrix, state.vectors)
            with np.errstate(over="ignore"):
                state.drafts[:], state.units["square_norm"] = state.vectors, dot(vectors, vectors)

    def _allocate(self) -> SGDState:
        """Make every task's state, with weights of zero."""
        params, source, size = self._params, self._source, self._group_size
        n_tasks, n_columns = self._n_shards * self._n_groups, source.shape[1]
        shape = (n_tasks, n_columns, size) if self._is_by_column else (n_tasks, size, n_columns)
        has_drafts = (
            source.dtype == np.float32
            and not self._is_in_lanes
            and params.rule in (PERCEPTRON, HINGE)
            and (params.method, params.l1) == (GRADIENT, 0)
            and not (params.l2 and source.is_sparse)  # where each epoch would redo all the drafts
            and self._n_units * n_columns >= _WORTH_DRAFTS
        )
        require_memory(
            math.prod(shape) * 8 * (1 + params.average + bool(params.l1) + has_drafts / 2),
            f"The weights of {self._n_units:,} units on {self._n_shards:,} shards",
            "Use fewer shards, classes or columns.",
        )
        units = aligned_zeros((n_tasks, size), UNIT)
        units["scale"] = 1
        return SGDState(
            units=units,
            vectors=aligned_zeros(shape, np.float64),
            sums=aligned_zeros(shape if params.average else (n_tasks, 0, 0), np.float64),
            applied_l1=np.zeros(shape if params.l1 else (n_tasks, 0, 0)),
            drafts=aligned_zeros(shape if has_drafts else (n_tasks, 0, 0), source.dtype),
            draft_error=float32_error(1.0),
            scratch=aligned_zeros((n_tasks, 4, round_up(size, 16)), np.float64),
        )

    def _gather(self, order: Array, ranges: Array) -> Dataset:
        """Put each shard's range of `order` where the kernel can read it."""
        source = self._source
        for start, stop in ranges.tolist():
            source.prefetch(order, slice(start, stop))
        if source.gather_rows < math.inf:  # the rows will be copied, so take no others
            order = np.concatenate([order[start:stop] for start, stop in ranges])
            ranges = ranges - ranges[:, 1:] + np.diff(ranges).cumsum(axis=0)
        X, order, codes, weights = source.gather(order, source.codes, source.weights)
        return Dataset(X, codes, weights, order, ranges.repeat(self._n_groups, axis=0))

    def _by_shard(self, matrices: Array) -> Array:
        """View as (shards, groups, units of a group, columns)."""
        matrices = matrices.reshape(self._n_shards, -1, *matrices.shape[1:])
        return matrices.swapaxes(2, 3) if self._is_by_column else matrices

    def _join_groups(self, groups: Array) -> Array:
        """Return (units, columns), laid out so that predicting such rows needs no other copy."""
        order: Any = "F" if self._source.is_sparse else "C"
        if self._n_groups == self._n_shards == 1:
            return np.asarray(groups[0, : self._n_units], order=order)
        coef = np.empty((self._n_units, groups.shape[2]), groups.dtype, order)
        size, spans = self._group_size, list(slices(coef.shape[1], most=_JOINED_COLUMNS))

        def join(columns: slice) -> None:
            for group, first in zip(groups, range(0, self._n_units, size), strict=True):
                coef[first : first + size, columns] = group[: self._n_units - first, columns]

        run_tasks(join, spans, min(self._pool.size, len(spans)), threading.Event())
        return coef
