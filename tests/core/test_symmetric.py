import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastclf._base import normal, slicing, symmetric
from fastclf._base.inputs import as_rows
from fastclf._base.threads import pool_for
from fastclf._core.parallel import SERIAL
from fastclf._core.scatter import PANEL, Centring

SIZES = [1, 5, PANEL - 1, PANEL, PANEL + 1, 3 * PANEL + 7, 256, 257, 530]
each_precision = pytest.mark.parametrize(
    ("dtype", "tol"), [(np.float32, 1e-4), (np.float64, 1e-12)]
)


def centred_and_matrix(n_rows, n_columns, container=np.asarray):
    random = np.random.default_rng(n_columns)
    X = random.normal(size=(n_rows, n_columns)) * (random.random((n_rows, n_columns)) < 0.5)
    centre = random.normal(size=n_columns)
    return (as_rows(container(X)), Centring(centre, 3.0)), np.column_stack(
        [X - centre, [3] * n_rows]
    )


@each_precision
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", SIZES)
def test_scatter_is_the_weighted_product_on_any_pool(n_columns, container, dtype, tol):
    centred, Z = centred_and_matrix(2500, n_columns, container)
    rows, results = np.arange(2500)[::-1].copy(), []
    scales = np.linspace(-1, 2, 2500)
    for n_threads in 1, 2:
        pool = pool_for(n_threads)
        out, scatter = (
            np.zeros((n_columns + 1,) * 2),
            symmetric.OuterProductSum(pool, Z.shape[1], dtype),
        )
        scatter.add(out, *centred, rows, scales)
        scatter.add(out, *centred, rows[:70], scales[:70], -1.0)
        results.append(symmetric.mirror(SERIAL, out))
    kept = Z[rows[70:]] * scales[70:, None]
    assert_allclose(results[0], kept.T @ kept, atol=tol * 2500)
    assert_array_equal(*results)


@each_precision
@pytest.mark.parametrize("size", SIZES)
def test_the_factor_is_lapacks_whatever_lies_below_the_diagonal(size, dtype, tol):
    Z = centred_and_matrix(3 * size, size)[1][:, :-1]
    whole = Z.T @ Z / size + np.eye(size)
    matrix = np.where(np.tri(size, k=-1), np.nan, whole).astype(dtype)
    pool = pool_for(2)
    assert symmetric.factorise(pool, matrix)
    assert_allclose(np.triu(matrix), np.linalg.cholesky(whole).T, atol=10 * tol)
    for rhs in Z[0], Z[:3], Z[:11], Z[: 2 * PANEL + 3]:
        solution = symmetric.solve(matrix, rhs, pool_for(8))
        assert_allclose(solution @ whole, rhs, atol=100 * tol)
        assert_array_equal(solution, symmetric.solve(matrix, rhs))


@each_precision
@pytest.mark.parametrize("size", SIZES)
def test_a_stack_is_scaled_factorised_and_inverted_on_any_pool(size, dtype, tol):
    Z = centred_and_matrix(3 * size, size)[1][:, :-1]
    matrices = np.array([Z.T @ Z / size, Z[::2].T @ Z[::2] / size, np.eye(size)])
    scales = np.linspace(0.5, 1, 3 * size).reshape(3, size)
    diagonals, results = matrices.diagonal(axis1=1, axis2=2) + np.c_[[1, 2, -9]], []
    for pool in SERIAL, pool_for(2), pool_for(8):
        factors = np.full(matrices.shape, np.nan, dtype)
        symmetric.scale(pool, matrices, scales, diagonals, factors)
        assert symmetric.factorise_each(pool, factors).tolist() == [True, True, False]
        results.append((symmetric.invert_factors(pool, factors, scales)[:2], factors[:2]))
    for at, (squares, inverse) in enumerate(zip(*results[0], strict=True)):
        whole = matrices[at] * np.outer(scales[at], scales[at])
        np.fill_diagonal(whole, diagonals[at])
        assert_allclose(inverse, np.linalg.inv(np.linalg.cholesky(whole)) * scales[at], atol=tol)
        assert_allclose(squares, np.linalg.inv(whole).diagonal(), atol=tol)
    np.testing.assert_equal(results[1:], [results[0]] * 2)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(140_000, 5), (3000, 70), (1500, 330)])
def test_rows_are_centred_on_their_classes_on_many_threads(n_rows, n_columns):
    random = np.random.default_rng(0)
    X, centres = random.normal(size=(n_rows, n_columns)), random.normal(size=(3, n_columns))
    rows, codes, results = np.arange(n_rows), random.integers(3, size=n_rows), []
    for pool in SERIAL, pool_for(8):
        results.append(np.zeros((n_columns, n_columns)))
        symmetric.OuterProductSum(pool, n_columns + 1, np.float64).add(
            results[-1], as_rows(X), Centring(centres, 0.0), rows, np.ones(n_rows), codes=codes
        )
    Z = X - centres[codes]
    assert_allclose(np.triu(results[0]), np.triu(Z.T @ Z), atol=1e-12 * n_rows)
    assert_array_equal(*results)


@pytest.mark.parametrize("at", [0, 100, 299])
def test_an_indefinite_matrix_has_no_factor(at):
    matrix = np.eye(300)
    matrix[at, at] = -1
    assert not symmetric.factorise(SERIAL, matrix)


def test_a_singular_system_is_solved_all_the_same():
    Z = centred_and_matrix(10, 40)[1]
    matrix, factor = Z.T @ Z, np.empty((41, 41))
    symmetric.factorise_with_jitter(SERIAL, matrix, factor)
    assert_allclose(matrix @ symmetric.solve(factor, Z[0]), Z[0], atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [1, 7, 33, 100])
def test_conjugate_gradients_solve_the_normal_equations(n_columns, container):
    centred, Z = centred_and_matrix(3000, n_columns, container)
    weights = np.arange(3000.0) % 3
    solution, residual = normal.conjugate_gradients(
        lambda vector: normal.normal_product(SERIAL, *centred, weights, vector),
        Z[0],
        lambda residual: residual / (Z.std(0) + 1),
        1e-12,
        999,
    )
    assert residual < 1e-12
    assert_allclose((Z.T * weights) @ Z @ solution, Z[0], atol=1e-9)


def test_large_matrices_are_factorised_solved_and_inverted_in_slices(monkeypatch):
    Z = centred_and_matrix(900, 300)[1]
    factors = np.array([Z.T @ Z])
    monkeypatch.setattr(slicing, "_WORK_BETWEEN_INTERRUPTS", 1)
    monkeypatch.setattr(symmetric, "_LARGE", 300)
    assert symmetric.factorise_each(SERIAL, factors).all()
    assert_allclose(symmetric.solve(factors[0], Z) @ Z.T @ Z, Z, atol=1e-9)
    symmetric.invert_factors(SERIAL, factors, np.ones((1, 301)))
    assert_allclose(factors[0] @ Z.T @ Z @ factors[0].T, np.eye(301), atol=1e-9)
