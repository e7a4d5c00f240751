"""The routes to a fitted model's decisions, Σ coef K(support vector, x) + intercept.

Each yields an array (pairs, rows) for one batch of the queries after another.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..._base.inputs import as_dense, as_floats, check_table
from ..._base.normal import dot
from ..._base.scores import linear_scores, require_weights_for
from ..._base.slicing import even_chunk_size, slices
from ..._base.sums import add_up, shared_zeros
from ..._base.threads import NJobs, pool_for
from ..._core.jit import Array, read_only
from ..._core.parallel import ThreadPool
from ..._core.rows import Matrix
from ..._core.simd import aligned_zeros
from ..._core.tile import TILE_ROWS, register_width, round_up, tile_width
from .._gram._kernels.bands import ALIGNMENT, GramBand, fill_band
from .._gram._kernels.blocks import LINEAR, BytePanels, KernelParams, LeftRows, Points
from .._gram._kernels.matrix import BlockScratch
from .._gram.centres import UNCENTRED_PRODUCT
from .._gram.kernel_matrix import KernelMatrix
from .._gram.layout import SPARE_BYTES, GramLayout
from .._gram.reuse import reuse
from .._gram.user_kernels import call_kernel, count_samples
from ._kernels.decision import (
    CLASSES_AT_ONCE,
    NARROW_REGISTERS,
    PairTerms,
    SupportVectors,
    add_decisions,
    count_votes,
    decide_few,
    largest_squares,
    sum_pairs,
)
from .rounding import cleared_rows, squared_terms

_FEW_ROWS = 4  # up to so many, packing the vectors for the tile costs more than it saves
_TILE_SETUP, _PAIR_WORK = 2.5e5, 30  # beside that work, in products; of a pair or a Gram value
_TERM_COST = 2  # of a coefficient, in products with `coef_`
_GATHER_COST = 10  # of the weight that a sparse query's value meets, likewise
_CHECKING_COST = 4  # of `_agree`, in queries that meet `coef_`
_AGREEMENT = 1e-9  # of two routes to a decision, whose margin is 1
_BATCH_VALUES, _BATCH_WORK = 2**21, 4e9
# A batch should fill some tiles, unless its rows are so long that memory matters more.
_FULL_BATCH, _WHOLE_TILE, _LEAST_BATCH = 256, 64, 16
_MANY_CLASSES = 48  # from which a batch has too few rows to share between threads
_VOTING_CLASSES = 32  # in a chunk, which has sums of its own
_NARROW = NARROW_REGISTERS * register_width(np.float64)


def decisions_of(model: Any, X: Any) -> tuple[Any, Iterator[Array]]:
    """Return the checked queries, or a callable's Gram matrix of them, and their decisions."""
    if (params := model._kernel_params) is not None:
        X = check_table(model, X, reset=False, keeps_bytes=params.kind != LINEAR)
        return X, _built_in_decisions(model, params, model._dtype, X)
    if not hasattr(model, "_support_samples"):
        X = check_table(model, X, reset=False)
        return X, _precomputed_decisions(model, X, model.support_)
    if not len(model.support_):
        return X, iter([_intercepts_alone(model, count_samples(X))])
    X = call_kernel(model.kernel, X, model._support_samples, model.n_jobs)
    return X, _precomputed_decisions(model, X, slice(None))


def _precomputed_decisions(model: Any, gram: Array, columns: Array | slice) -> Iterator[Array]:
    """Yield the decisions of `model`, given a Gram matrix whose `columns` are its support."""
    terms = _terms_of(model)
    most = _BATCH_VALUES / (len(terms.intercepts) + gram.shape[1])
    for batch in slices(gram.shape[0], most=most, multiple=_LEAST_BATCH):
        own = as_dense(gram[batch][:, columns]).T
        padded = aligned_zeros((len(own), round_up(own.shape[1], _NARROW)), own.dtype)
        padded[:, : own.shape[1]] = own
        pool = pool_for(model.n_jobs, padded.size * len(terms.dual_coef))
        yield _summed_by_pair(pool, padded, terms, own.shape[1])


def _built_in_decisions(model: Any, params: KernelParams, dtype: str, X: Matrix) -> Iterator[Array]:
    """Yield the decisions of `model` under a built-in kernel, by the fastest route for `X`."""
    if not len(model.support_):
        yield _intercepts_alone(model, X.shape[0])
    elif params.kind == LINEAR and not (_are_vectors_cheaper(model, X) and _agree(model, X)):
        for batch in slices(
            X.shape[0], most=_BATCH_VALUES / len(model.intercept_), least=_LEAST_BATCH
        ):
            yield linear_scores(X[batch], model.coef_, model.intercept_, model.n_jobs).T
    elif params.kind == LINEAR:
        yield from _expanded_decisions(model, UNCENTRED_PRODUCT, "float64", X)
    else:
        yield from _expanded_decisions(model, params, dtype, X)


def _are_vectors_cheaper(model: Any, X: Matrix) -> bool:
    """Tell whether a linear model's vectors are far fewer than its pairs, and repay a check."""
    by_vectors = model.support_vectors_.size + _TERM_COST * math.prod(model.dual_coef_.shape)
    by_weights = (X.shape[0] - _CHECKING_COST) * model.coef_.size
    if sparse.issparse(X) and sparse.issparse(model.coef_):  # which each batch lays out afresh
        n_pairs = len(model.intercept_)
        n_batches = math.ceil(X.shape[0] * n_pairs / _BATCH_VALUES)
        n_gathered = X.size * n_pairs + n_batches * model.coef_.size
        by_weights = min(by_weights, _GATHER_COST * n_gathered)
    return bool(X.shape[0] * by_vectors < by_weights)


def _agree(model: Any, X: Matrix) -> bool:
    """Tell whether the vectors decide as `coef_` does, on a random mixture of the queries.

    They don't if either has been edited, or where the vectors' terms cancel: far from the origin,
    or in an ill-conditioned pair. This is Freivalds's check of a matrix product.
    """
    require_weights_for(X, model.coef_, model.intercept_)
    factors = np.random.default_rng(0).normal(size=X.shape[0]) / X.shape[0] ** 0.5
    with np.errstate(all="ignore"):
        query = _times(X.T, factors)
        gram = _times(model.support_vectors_, query)[None]
        gaps = next(_precomputed_decisions(model, gram, slice(None)))[:, 0] - model.intercept_
        return bool(np.abs(gaps - _times(model.coef_, query)).max() < _AGREEMENT)


def _times(matrix: Any, vector: Array) -> Array:
    return dot(matrix, vector) if isinstance(matrix, np.ndarray) else matrix @ vector


def _expanded_decisions(model: Any, params: KernelParams, dtype: str, X: Matrix) -> Iterator[Array]:
    """Yield the decisions from the Gram values with the support vectors."""
    vectors = model.support_vectors_
    is_dense = isinstance(X, np.ndarray) and isinstance(vectors, np.ndarray)
    if is_dense and X.shape[0] <= _most_few_rows(model):
        yield _few_decisions(model, params, X)
    else:
        work = X.shape[0] * (vectors.size / 8 + (3 + len(model._class_sizes)) * len(model.support_))
        pool = pool_for(model.n_jobs, work)
        layout, points = reuse(model, _lay_out, pool, vectors, params.kind, X.dtype == "u1")
        dtype = "float64" if layout.form is BytePanels else dtype
        yield from _tiled_decisions(pool, model, params, layout, points, dtype, X)


def _most_few_rows(model: Any) -> float:
    """Return the most queries that are faster without the tile, whose pairs cost thrice as much."""
    pairs = _PAIR_WORK * len(model.intercept_)
    query = pairs + _PAIR_WORK * len(model.support_) + model.support_vectors_.size
    return float(_FEW_ROWS * (1 + (2 * pairs + _TILE_SETUP) / query))


def _intercepts_alone(model: Any, n_rows: int) -> Array:
    """Return the decisions without any support vector."""
    return np.repeat(np.asarray(model.intercept_, np.float64)[:, None], n_rows, axis=1)


def votes_and_scores(decisions: Array, n_classes: int, n_jobs: NJobs) -> tuple[Array, Array]:
    """Return each class's votes, and its votes plus a tie-breaker within ±1/3: (rows, classes)."""
    pool, n_rows = pool_for(n_jobs, 10 * decisions.size), decisions.shape[1]
    sums = shared_zeros(pool, (-(-(n_classes - 1) // _VOTING_CLASSES), 2, n_classes * n_rows))
    count_votes(pool, n_classes - 1, _VOTING_CLASSES, decisions.ravel(), n_rows, sums)
    votes, margins = add_up(pool, sums).reshape(2, n_classes, n_rows)
    return votes.T, (votes + margins / (3 * (np.abs(margins) + 1))).T


def _terms_of(model: Any) -> PairTerms:
    starts = np.zeros(len(model._class_sizes) + 1, np.int64)
    np.add.accumulate(model._class_sizes, out=starts[1:])
    return PairTerms(
        starts,
        read_only(np.ascontiguousarray(as_dense(model.dual_coef_), np.float64)),
        read_only(np.ascontiguousarray(model.intercept_, np.float64)),
    )


def _few_decisions(model: Any, params: KernelParams, X: Array) -> Array:
    """Return the decisions on a few dense rows, each of which meets the vectors as they lie."""
    decisions, terms = np.empty((len(model.intercept_), len(X))), _terms_of(model)
    vectors = read_only(np.ascontiguousarray(model.support_vectors_))
    X, gram = read_only(as_floats(X)), np.empty((len(X), len(vectors)))
    decide_few(params, vectors, terms, X, gram, decisions)
    return decisions


def _lay_out(
    pool: ThreadPool, vectors: Matrix, kind: int, for_bytes: bool
) -> tuple[GramLayout, Points]:
    """Prepare the support vectors for the tile: as bytes, if both they and the queries are such."""
    narrowed = _as_bytes(vectors) if for_bytes else None
    vectors = as_floats(vectors) if narrowed is None else narrowed
    layout = GramLayout(pool, vectors, np.ones(vectors.shape[0]), kind, SPARE_BYTES)
    return layout, layout.points(pool, vectors)


def _as_bytes(vectors: Matrix) -> Array | None:
    """Return the support vectors as uint8, if that holds them exactly."""
    if not isinstance(vectors, np.ndarray):
        return None
    with np.errstate(invalid="ignore"):
        narrowed = vectors.astype(np.uint8)
    return narrowed if np.array_equal(narrowed, vectors) else None


def _tiled_decisions(
    pool: ThreadPool,
    model: Any,
    params: KernelParams,
    layout: GramLayout,
    vectors: Points,
    dtype: str,
    X: Matrix,
) -> Iterator[Array]:
    """Yield the decisions from Gram values in `dtype`, or in float64 for rows that need it."""
    n_pairs, squares = len(model.intercept_), np.inf
    terms, has_many = _terms_of(model), len(model._class_sizes) >= _MANY_CLASSES
    if dtype == "float32":
        sizes = squared_terms(params, np.ones(len(vectors.norms)), vectors.norms)
        largest = np.zeros((pool.size, len(model._class_sizes)))
        largest_squares(pool, len(terms.dual_coef), CLASSES_AT_ONCE, terms, sizes, largest)
        squares = np.sort(largest.max(axis=0))[-2:].sum()  # no pair has more

    def decide(points: Points, rows: Array, dtype: str) -> Array:
        left, right = (KernelMatrix.of(params, layout, own, dtype) for own in (vectors, points))
        support = SupportVectors(left.points, np.arange(left.n_rows), terms)
        route = _decisions_by_class if has_many else _decisions_of_rows
        return route(pool, support, right, rows, n_pairs)

    matrix = KernelMatrix.of(params, layout, vectors, dtype)
    row_work = matrix.n_rows * (matrix.work_per_value + len(terms.dual_coef) / 2)
    if has_many:
        affordable = 4 * _BATCH_VALUES / (n_pairs + matrix.packed_columns + matrix.n_rows)
        least = _WHOLE_TILE if affordable > _WHOLE_TILE / 2 else _LEAST_BATCH
    else:
        affordable = _BATCH_VALUES / (n_pairs + matrix.packed_columns)
        least = _FULL_BATCH if affordable > _LEAST_BATCH else _LEAST_BATCH
    most = int(min(affordable, _BATCH_WORK / row_work))
    for batch in slices(X.shape[0], most=round_up(most, least), least=least):
        points = layout.points(pool, X[batch] if layout.form is BytePanels else as_floats(X[batch]))
        is_cleared = cleared_rows(params, squares, points.norms, model._score_tolerance)
        cleared, others = np.flatnonzero(is_cleared), np.flatnonzero(~is_cleared)
        if not len(others):
            yield decide(points, cleared, "float32")
        elif not len(cleared):
            yield decide(points, others, "float64")
        else:
            decisions = np.empty((n_pairs, len(is_cleared)))
            decisions[:, cleared] = decide(points, cleared, "float32")
            decisions[:, others] = decide(points, others, "float64")
            yield decisions


def _decisions_of_rows(
    pool: ThreadPool, support: SupportVectors, queries: KernelMatrix, rows: Array, n_pairs: int
) -> Array:
    """Return the decisions on some `rows` of the queries. Each thread takes some of those."""
    right, n_rows = queries.pack_right(pool, rows), len(rows)
    decisions = aligned_zeros((n_pairs, len(right.norms)), np.float64)
    decisions[:] = support.terms.intercepts[:, None]
    at_once = min(queries.left_rows_at_once, len(support.rows))
    size = even_chunk_size(pool, n_rows, queries.queries_at_once, queries.chunk_size)
    # The padding spreads the rows over the sets of the CPU's cache.
    gram = aligned_zeros((pool.size, at_once, size + tile_width(queries.dtype)), queries.dtype)
    scratch = BlockScratch(queries.allocate_left(pool.size, at_once), gram)
    nonzeros = aligned_zeros((pool.size, round_up(at_once, 16)), np.uint32)
    add_decisions(pool, n_rows, size, queries.params, support, right, scratch, nonzeros, decisions)
    return decisions[:, :n_rows]


def _decisions_by_class(
    pool: ThreadPool, support: SupportVectors, queries: KernelMatrix, rows: Array, n_pairs: int
) -> Array:
    """Do the same for many classes, whose batches are short: each thread takes some classes."""
    right, count = queries.pack_right(pool, rows), len(support.rows)
    size = even_chunk_size(pool, count, queries.left_rows_at_once, TILE_ROWS)
    left = LeftRows(support.points, support.rows, queries.allocate_left(pool.size, size))
    # An odd number of panels spreads the rows over the sets of the CPU's cache.
    gram = aligned_zeros((count, (-(-len(rows) // ALIGNMENT) | 1) * ALIGNMENT), queries.dtype)
    spans = np.zeros(count, np.int64), np.full(count, len(rows))
    band = GramBand(0, np.empty(count, np.int64), gram)
    fill_band(pool, count, size, queries.params, left, right, spans, band)
    return _summed_by_pair(pool, gram, support.terms, len(rows))


def _summed_by_pair(pool: ThreadPool, gram: Array, terms: PairTerms, n_rows: int) -> Array:
    """Return the decisions, given the Gram values (vectors, padded rows)."""
    decisions, n_firsts = np.empty((len(terms.intercepts), n_rows)), len(terms.dual_coef)
    longest = round_up(np.diff(terms.class_starts).max() + 1, 16)
    scratch = (
        aligned_zeros((pool.size, longest), np.uint32),
        aligned_zeros((pool.size, round_up(n_rows, _NARROW)), np.float64),
    )
    size = min(CLASSES_AT_ONCE, 1 + n_firsts // (4 * pool.size))
    sum_pairs(pool, n_firsts, size, gram, terms, scratch, decisions)
    return decisions
