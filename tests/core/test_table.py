"""Reading tables of any types and layout, against NumPy's own conversion."""

import pickle
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf._base import byte_products
from fastclf._base.classwise import ClassMoments
from fastclf._base.inputs import require_finite
from fastclf._base.source import Block
from fastclf._base.symmetric import OuterProductSum
from fastclf._base.table import Table
from fastclf._base.threads import pool_for
from fastclf._core.converting import TYPES
from fastclf._core.scatter import Centring

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: np.ascontiguousarray(X[::-1])[::-1],
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
}


def extremes(dtype, shape):
    """Return values from the type's whole range."""
    random = np.random.default_rng(0)
    X = np.frombuffer(random.bytes(np.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    return np.where(X == X, X, 0).astype(dtype)


def assert_reads_as(table, expected):
    rows = np.random.default_rng(1).integers(len(expected), size=len(expected) // 2)
    assert np.asarray(table).dtype == expected.dtype
    assert_array_equal(table, expected)
    assert_array_equal(table[rows], expected[rows])
    assert_array_equal(table[np.array([4, 4, 6])], expected[[4, 4, 6]])
    assert_array_equal(table[3:-7][5:, 1:][:, 1:-1], expected[8:-7, 2:-1])


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_type_and_layout(dtype, layout):
    for shape in (600, 37), (300, 16), (40, 5):
        with np.errstate(invalid="ignore"):
            X = LAYOUTS[layout](extremes(dtype, shape))
        assert_reads_as(Table(X), X.astype(np.result_type(dtype, np.float32)))
        assert_array_equal(np.asarray(Table(X), float), X.astype(float))


def test_every_float16():
    X = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 32)
    for layout in X, np.asfortranarray(X):
        assert_array_equal(Table(layout), X.astype(np.float32))
        assert_array_equal(np.signbit(Table(layout)), np.signbit(X))


def mixed_columns():
    random = np.random.default_rng(0)
    types = "float32", "uint8", "int16", "bool", "int8"
    return {f"c{at}": random.integers(9, size=700).astype(types[at % 5]) for at in range(21)}


def in_uneven_chunks(columns):
    cuts = [0, 0, 1, 255, 256, 600]
    return pa.table(
        {
            name: pa.chunked_array(np.split(values, cuts[at % 6 :]))
            for at, (name, values) in enumerate(columns.items())
        }
    )


FRAMES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(
        {name: pd.array(own) for name, own in columns.items()}
    ),
    "pandas on arrow": lambda columns: in_uneven_chunks(columns).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "polars": lambda columns: pl.from_arrow(in_uneven_chunks(columns), rechunk=False),
    "arrow": in_uneven_chunks,
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind):
    columns = mixed_columns()
    table = Table.of(FRAMES[kind](columns), 1)
    assert_reads_as(table, np.column_stack(list(columns.values())).astype(table.dtype))
    assert table.dtype == np.float32


@pytest.mark.parametrize("kind", [*sorted(set(FRAMES) - {"nullable"}), "one block", "masked"])
def test_a_frame_is_not_copied(kind):
    X = np.zeros((3, 700), np.float32)
    columns = dict(zip("abc", X, strict=True))
    make = FRAMES | {
        "pandas": lambda columns: pd.DataFrame(columns, copy=False),
        "one block": lambda _: pd.DataFrame(X.T, copy=False),
        "masked": lambda columns: pd.DataFrame(
            {name: pd.arrays.FloatingArray(own, own > 0) for name, own in columns.items()},
            copy=False,
        ),
    }
    table = Table.of(make[kind](columns), 1)
    X += 5
    assert_array_equal(table, X.T)


@pytest.mark.parametrize("values", [[1, None, 3], [True, None, False], [0.5, None, 2.0]])
def test_a_missing_value_is_nan(values):
    table = pa.table({"a": [7, 8, 9], "b": values})
    by_arrow = table.to_pandas(types_mapper=pd.ArrowDtype)
    for frame in (
        table,
        pl.from_arrow(table),
        by_arrow,
        pd.DataFrame({"a": [7, 8, 9], "b": pd.array(values)}),
    ):
        assert_array_equal(Table.of(frame, 1), np.array([[7, 8, 9], values], float).T)
        with pytest.raises(ValueError, match="NaN, first at row 1, column 1"):
            require_finite(Table.of(frame, 1), 1)


def test_only_numbers_make_a_table():
    table = pa.table({"a": [1, 2], "b": ["x", "y"]})
    others = (
        np.ones((2, 2), complex),
        np.ma.masked_equal(np.eye(2), 0),
        pd.DataFrame([[1]], dtype="category"),
    )
    for X in table, pl.from_arrow(table), table.to_pandas(), *others:
        assert Table.of(X, 1) is None


def test_rows_outside_are_refused_and_a_pickle_holds_the_values():
    table = Table(np.eye(20, dtype=np.int8))[2:9]
    for row in -1, 7, True:
        with pytest.raises(IndexError):
            table[np.array([row])]
    assert_array_equal(pickle.loads(pickle.dumps(table)), np.eye(20)[2:9])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_classes", [1, 7, 300])
def test_class_moments(order, n_classes):
    random = np.random.default_rng(0)
    X = np.asarray(random.integers(-99, 99, (9000, 40), np.int16), order=order)
    codes, weights = random.integers(n_classes, size=9000), random.integers(3, size=9000) / 2
    moments = ClassMoments.of(Block(Table(X), codes, weights, n_classes, 2))
    for code in range(n_classes):
        mean = np.average(X[codes == code], axis=0, weights=weights[codes == code])
        assert_allclose(moments.means[code], mean, atol=1e-11)
        squares = weights[codes == code] @ (X[codes == code] - mean) ** 2
        assert_allclose(moments.squares[code], squares, rtol=1e-11)


@pytest.mark.parametrize("n_columns", [32, 63, 64, 100, 400])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_outer_products_of_bytes(n_columns, is_weighted, monkeypatch):
    random, exact = np.random.default_rng(0), Mock(wraps=byte_products.add_byte_products)
    monkeypatch.setattr(byte_products, "add_byte_products", exact)
    X = random.integers(256, size=(5003, n_columns), dtype=np.uint8)
    X[:, 0], X[:, 1], X[:, 2] = 255, 0, 255 - (np.arange(len(X)) == 9)
    codes, rows = (np.arange(len(X)) > 2000).astype(np.intp), np.arange(2, len(X))
    centres = np.array([X[codes == code].mean(axis=0) for code in range(2)])
    scales = 0.5 + is_weighted * random.random(len(rows))
    Z = np.column_stack([X - centres[codes], np.full(len(X), 3.0)])[rows] * scales[:, None]
    out = np.zeros((n_columns + 1, n_columns + 1))
    summer = OuterProductSum(pool_for(2), len(out), np.float64)
    summer.add(out, Table(X), Centring(centres, 3.0), rows, scales, -1.0, codes)
    sizes = np.linalg.norm(Z, axis=0)
    assert (abs(np.triu(out + Z.T @ Z)) <= 1e-12 * np.outer(sizes, sizes)).all()
    assert exact.called != is_weighted
