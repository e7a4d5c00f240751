"""The least-squares machine under a kernel, f(x) = Σ coef_j K(x, x_j) + b over some rows x_j.

The exact fit takes all rows as its support. Nyström's method takes a few, the centres, and is
ridge regression on all rows' Gram values with those, under the penalty coefᵀ K coef / C. See
Williams and Seeger, "Using the Nyström method to speed up kernel machines" (2001).

Both draft in float32 if the rows are. A draft whose scores may be off by `SCORE_TOLERANCE` is
refined, or made again, in float64.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..._base import symmetric
from ..._base.memory import require_memory
from ..._base.normal import dot
from ..._base.precision import SCORE_TOLERANCE
from ..._base.progress import Advance
from ..._base.scores import linear_scores
from ..._base.slicing import slices
from ..._base.source import Block, LocalSource, RowSource, sample_positions
from ..._base.threads import pool_for
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .._gram._kernels.blocks import KernelParams
from .._gram.centres import Centres
from .._gram.params import kernel_params_on
from .._gram.reuse import reuse
from .._gram.user_kernels import call_kernel, count_samples, is_built_in, pick_samples
from .deflation import Deflation, plan_deflation
from .products import copy_rows
from .rounding import GramRounding, are_apart
from .systems import DualSystem, NormalEquations, signs_of

_BATCH_VALUES, _LEAST_BATCH, _MOST_BATCH = 2**23, 1536, 2**14
_WORTH_DEFLATING = 1000  # centres
_MOST_REFINEMENTS = 3

GramWithSupport = Callable[[Any], Array]  # from some samples to their Gram matrix with the support
Solve = Callable[[Array], tuple[Array, Array]]  # from targets to coefficients and intercepts


class KernelFunction(NamedTuple):
    """A fitted model's kernel, and the precision of its values if it is built in."""

    kernel: Any  # `KernelParams`, a callable, or "precomputed"
    dtype: str = "float64"

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.kernel, KernelParams)

    def bind(
        self, pool: ThreadPool, support: Array, vectors: Any, make_centres: Any = Centres
    ) -> GramWithSupport:
        """Fix the second argument of the kernel: the rows `support`, whose values are `vectors`."""
        if self.is_built_in:
            centres = make_centres(pool, vectors, self.kernel, self.dtype)
            return functools.partial(centres.gram_with, pool)
        if callable(self.kernel):
            return lambda samples: call_kernel(self.kernel, samples, vectors, pool.size)
        return lambda matrix: matrix.take(support, axis=1)


class Expansion(NamedTuple):
    """The result of a fit: the terms of f."""

    function: KernelFunction
    support: Array
    vectors: Any
    coef: Array  # (units, support)
    intercept: Array


def fit_expansion(model: Any, source: RowSource, advance: Advance) -> Expansion:
    """Fit by the route that the parameters of the `LSSVC` choose."""
    fit, centres, numbers = KernelFit.of(model, source, advance)
    expansion = fit.exact(centres) if model.n_centers is None else fit.nystroem(centres)
    if model.max_support is not None and model.max_support < len(centres):
        expansion = fit.pruned(expansion, int(model.max_support))
    return expansion._replace(support=numbers[np.searchsorted(centres, expansion.support)])


def expansion_scores(model: Any, function: KernelFunction, X: Any) -> Array:
    """Return f(x) as (rows, units), from the fitted attributes of the `LSSVC`."""
    support, coef = model.support_, model.dual_coef_
    scores = np.empty((count_samples(X), len(coef)))
    pool = pool_for(model.n_jobs, 8 * len(scores) * len(support))
    kept_centres = functools.partial(reuse, model, Centres)
    gram_of = function.bind(pool, support, model.support_vectors_, kept_centres)
    for batch in slices(len(scores), most=_batch_rows(len(support))):
        gram = gram_of(pick_samples(X, batch))
        scores[batch] = linear_scores(gram, coef, model.intercept_, pool)
    return scores


def _draw_centres(model: Any, source: RowSource) -> tuple[Block, Array, Array]:
    """Draw the rows to expand on, and return them as `RowSource.sample` does."""
    if model.kernel != "precomputed" or not isinstance(source, LocalSource):
        return source.sample(model.n_centers, model.random_state)
    # These rows' numbers are also their columns, and a mapped matrix must stay on its disk.
    positions = sample_positions(source.n_weighted, model.n_centers, model.random_state)
    rows = np.flatnonzero(source.weights)[positions]
    return Block(source, source.codes, source.weights, source.n_classes), rows, rows


@dataclass(frozen=True)
class KernelFit:
    """A fit to all of `source`, on a support that is some rows of `sample`."""

    pool: ThreadPool
    kernel: Any  # as in `KernelFunction`
    source: RowSource
    sample: Block
    C: float
    advance: Advance

    @classmethod
    def of(cls, model: Any, source: RowSource, advance: Advance) -> tuple[Self, Array, Array]:
        """Return the fit of an `LSSVC`, and its centres' places in `sample` and in `source`."""
        sample, centres, numbers = _draw_centres(model, source)
        kernel = kernel_params_on(model, source) if is_built_in(model.kernel) else model.kernel
        pool = pool_for(model.n_jobs, 8 * source.n_weighted * len(centres))
        return cls(pool, kernel, source, sample, float(model.C), advance), centres, numbers

    def exact(self, rows: Array) -> Expansion:
        """Solve the dual system of `rows`, which must be all that have weight."""
        vectors = self._vectors(rows)
        rounding = self._rounding(vectors)
        if rounding and (draft := self._exact_draft(rows, vectors, rounding)):
            return draft
        function = KernelFunction(self.kernel)
        if (system := self._dual_system(function, rows, vectors)) is None:
            raise ValueError(symmetric.INDEFINITE)
        return Expansion(function, rows, vectors, *system.solve(self.pool, system.signs))

    def nystroem(self, centres: Array) -> Expansion:
        """Regress all rows on their Gram values with `centres`."""
        size = len(centres)
        need = 24 * size * (size + self.source.n_classes)
        require_memory(need, f"The equations of {size:,} centres", "Lower n_centers.")
        vectors = self._vectors(centres)
        rounding = self._rounding(vectors)
        if rounding and (draft := self._nystroem_draft(centres, vectors, rounding)):
            return draft
        function, penalty = KernelFunction(self.kernel), self._penalty(centres, vectors)
        equations = self._equations(function, centres, vectors, None)
        coef, intercept = equations.solve(self.pool, 1 / self.C, penalty)
        return Expansion(function, centres, vectors, coef, intercept)

    def pruned(self, fitted: Expansion, most: int) -> Expansion:
        """Fit again, with the `most` rows of largest |α|, their weighted error, as centres."""
        rows, sample = fitted.support, self.sample
        errors = signs_of(sample.codes[rows], sample.n_classes).T - self._support_scores(fitted)
        ranking = np.argsort(-dot(errors, errors) * sample.weights[rows] ** 2, kind="stable")
        return self.nystroem(np.sort(rows[ranking[:most]]))

    def _vectors(self, rows: Array) -> Any:
        """Return the support's values."""
        if KernelFunction(self.kernel).is_built_in:
            return copy_rows(self.pool, self.sample.X, rows)
        return pick_samples(self.sample.X, rows) if callable(self.kernel) else np.empty((0, 0))

    def _rounding(self, vectors: Any) -> GramRounding | None:
        """Return the rounding of Gram values with those, if a float32 draft is worth trying."""
        if not KernelFunction(self.kernel).is_built_in:
            return None
        return GramRounding.of(self.pool, vectors, self.kernel, self.C * self.source.max_weight)

    def _exact_draft(self, rows: Array, vectors: Any, rounding: GramRounding) -> Expansion | None:
        """Solve by a float32 factor, refined on float64 residuals. None if that fails."""
        function = KernelFunction(self.kernel, "float32")
        if (system := self._dual_system(function, rows, vectors)) is None:
            return None
        solve = functools.partial(system.solve, self.pool)
        draft = Expansion(function, rows, vectors, *solve(system.signs))
        return self._refined(draft, rounding, system.ridge, solve)

    def _refined(
        self,
        fitted: Expansion,
        rounding: GramRounding,
        ridge: Array,
        solve: Solve,
        noise: float = 0,
    ) -> Expansion | None:
        """Refine a draft, whose solver left at least that `noise` in the targets."""
        step, in_float64 = fitted.coef, KernelFunction(self.kernel)
        signs = signs_of(self.sample.codes[fitted.support], self.sample.n_classes)
        if not (error := rounding.in_scores(step)) < SCORE_TOLERANCE / 2:
            fitted = fitted._replace(function=in_float64)
        error = rounding.in_dual(max(error, noise))
        for _ in range(_MOST_REFINEMENTS):
            if error < SCORE_TOLERANCE:
                break
            scores = self._support_scores(fitted._replace(function=in_float64))
            previous = np.linalg.norm(step)
            step, shift = solve(signs - ridge * fitted.coef - scores.T)
            fitted = fitted._replace(coef=fitted.coef + step, intercept=fitted.intercept + shift)
            error *= np.linalg.norm(step) / previous
        return fitted if error < SCORE_TOLERANCE else None

    def _dual_system(
        self, function: KernelFunction, rows: Array, vectors: Any
    ) -> DualSystem | None:
        """Return the factorised system of `rows`, or None if it isn't positive definite."""
        block = self._gram_block(function, rows, vectors)

        def advance(share: float) -> None:
            self.advance(share * self.source.shape[0], columns=len(rows))

        system = DualSystem(block, self.C)
        return system if system.factorise(self.pool, advance) else None

    def _gram_block(self, function: KernelFunction, rows: Array, vectors: Any) -> Block:
        """Return the Gram matrix of `rows`, with their labels, as `DualSystem` takes it."""
        require_memory(
            len(rows) ** 2 * np.dtype(function.dtype).itemsize,
            f"The exact Gram matrix of {len(rows):,} rows",
            "Pass n_centers, such as n_centers=2000, to expand the model on a sample of them.",
        )
        return _with_labels(self._support_gram(function, rows, vectors), self.sample, rows)

    def _nystroem_draft(
        self, centres: Array, vectors: Any, rounding: GramRounding
    ) -> Expansion | None:
        """Regress on float32 Gram values. None if their rounding may show in the scores."""
        pool, source, function = self.pool, self.source, KernelFunction(self.kernel, "float32")
        penalty, deflation = self._penalty(centres, vectors), None
        if _WORTH_DEFLATING <= len(centres) <= source.n_weighted / 4:
            symmetric.mirror(pool, penalty)
            deflation = plan_deflation(pool, penalty, self.C * source.weight_sums.sum())
        if not (deflation or are_apart(pool, penalty)):
            return None
        equations = self._equations(function, centres, vectors, deflation)
        if deflation:
            deflation.apply_to_penalty(pool, penalty)
        coef, intercept = equations.solve(pool, 1 / self.C, penalty)
        noise = rounding.in_equations(
            equations, coef, intercept, source.max_weight, bool(deflation)
        )
        drifts = symmetric.solve(penalty, noise, pool)  # which now holds the factor
        if deflation:
            deflation.restore(coef)
            deflation.restore(drifts)
        error = rounding.in_nystroem(coef, drifts)
        return (
            Expansion(function, centres, vectors, coef, intercept)
            if error < SCORE_TOLERANCE
            else None
        )

    def _penalty(self, centres: Array, vectors: Any) -> Array:
        """Return the centres' Gram matrix, in float64."""
        penalty = self._support_gram(KernelFunction(self.kernel), centres, vectors)
        # Without this floor, huge coefficients would fit the rounding errors of the Gram values.
        np.fill_diagonal(penalty, penalty.diagonal() * (1 + 4 * np.finfo(np.float64).eps))
        return penalty

    def _equations(
        self, function: KernelFunction, centres: Array, vectors: Any, deflation: Deflation | None
    ) -> NormalEquations:
        measure = functools.partial(_nystroem_equations, function, centres, vectors, deflation)
        return self.source.reduce(measure, n_jobs=self.pool, advance=self.advance)

    def _support_scores(self, fitted: Expansion) -> Array:
        """Return f(x) for the rows of the support, as (rows, units)."""
        rows, scores = fitted.support, np.empty(fitted.coef.shape[::-1])
        gram_of = fitted.function.bind(self.pool, rows, fitted.vectors)
        for batch, gram in _gram_batches(gram_of, self.sample.X, rows, len(rows)):
            scores[batch] = linear_scores(gram, fitted.coef, fitted.intercept, self.pool)
        return scores

    def _support_gram(self, function: KernelFunction, rows: Array, vectors: Any) -> Array:
        """Return the support's own Gram matrix, of which only the upper triangle is sure."""
        pool = self.pool
        if function.is_built_in:
            return Centres(pool, vectors, self.kernel, function.dtype).upper_triangle(pool)
        whole, gram_of = np.empty((len(rows), len(rows))), function.bind(pool, rows, vectors)
        for batch, gram in _gram_batches(gram_of, self.sample.X, rows, len(rows)):
            whole[batch] = gram
        return whole


def _nystroem_equations(
    function: KernelFunction,
    centres: Array,
    vectors: Any,
    deflation: Deflation | None,
    block: Block,
) -> NormalEquations:
    """Sum the normal equations of the block's Gram values with the centres."""
    rows, size = np.flatnonzero(block.weights), len(centres)
    equations = NormalEquations.empty(_with_labels(np.empty((0, size)), block, rows[:0]))
    pool = pool_for(block.n_jobs, 8 * len(rows) * size)
    gram_of = function.bind(pool, centres, vectors)
    deflate = deflation.bind(pool) if deflation else None
    for batch, gram in _gram_batches(gram_of, block.X, rows, size):
        if deflate:
            deflate(gram)
        features = _with_labels(gram, block, rows[batch])
        if batch.start == 0:  # only now are there values to choose a centre by
            equations = NormalEquations.empty(features)
        equations.add(pool, features, np.float32 if deflation else np.float64)
        block.advance(len(gram) / len(rows) * len(block.codes), columns=size)
    return equations


def _with_labels(gram: Array, block: Block, rows: Array) -> Block:
    """Return a block of `gram`, with the classes and weights of those `rows` of `block`."""
    return Block(gram, block.codes[rows], block.weights[rows], block.n_classes)


def _gram_batches(
    gram_of: GramWithSupport, X: Any, rows: Array, n_support: int
) -> Iterator[tuple[slice, Array]]:
    """Yield each batch of the rising `rows` of `X`, and its Gram matrix with the support."""
    for batch in slices(len(rows), most=_batch_rows(n_support)):
        own = rows[batch]
        are_neighbours = own[-1] - own[0] == len(own) - 1  # and so need no copy
        yield batch, gram_of(pick_samples(X, slice(own[0], own[-1] + 1) if are_neighbours else own))


def _batch_rows(n_support: int) -> int:
    """Return how many rows' Gram values with the support to hold at once."""
    return min(max(1, _BATCH_VALUES // n_support // _LEAST_BATCH) * _LEAST_BATCH, _MOST_BATCH)
