"""Many labels are looked up and not sorted. The result is that of sorting them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf._base import labels
from fastclf._base.encoding import MANY_LABELS, factorise
from fastclf._base.label_checks import check_labels
from fastclf._base.weights import MANY_WEIGHTS, check_weights, weight_sums

N = 3 * MANY_LABELS + 5


def text(codes):
    return np.char.add("class ", codes.astype(str))


def shared(codes):
    return text(np.arange(codes.max() + 1)).astype(object)[codes]


HOLDERS = {
    "int64": lambda codes: 7 * codes - 20,
    "int16": lambda codes: codes.astype("i2"),
    "bool": lambda codes: codes > 2,
    "big-endian and strided": lambda codes: codes.astype(">i4").repeat(2)[::2],
    "signed zeros": lambda codes: np.where(codes == 1, -0.0, codes).astype("f4"),
    "dates": lambda codes: codes.astype("M8[D]"),
    "text": text,
    "bytes": lambda codes: text(codes).astype("S11"),
    "shared objects": shared,
    "separate objects": lambda codes: text(codes).astype(object),
    "list of text": lambda codes: text(codes).tolist(),
    "list of small numbers": lambda codes: codes.tolist(),
    "list with one float": lambda codes: [*(codes[:-1] + 1000).tolist(), 1000.0],
    "huge numbers": lambda codes: [2**70 + code for code in codes.tolist()],
    "pandas text": lambda codes: pd.Series(text(codes), np.arange(N)[::-1], "string"),
    "pandas Int64": lambda codes: pd.Series(codes, dtype="Int64"),
    "pandas categories": lambda codes: pd.Series(
        pd.Categorical.from_codes(codes, text(np.arange(N, -1, -1)))
    ),
    "Polars text": lambda codes: pl.Series(text(codes)),
    "Polars categories": lambda codes: pl.Series(text(codes), dtype=pl.Categorical),
}
if hasattr(np.dtypes, "StringDType"):
    HOLDERS["StringDType"] = lambda codes: text(codes + 10**15).astype("T")
each_holder = pytest.mark.parametrize("holder", HOLDERS.values(), ids=list(HOLDERS))


def drawn(n_classes, seed=0):
    """The last class has one row, which no sample finds."""
    codes = np.random.default_rng(seed).integers(n_classes - 1, size=N)
    codes[1] = n_classes - 1
    return codes


@each_holder
@pytest.mark.parametrize("n_classes", [5, 3000])
def test_classes_and_codes_are_those_of_sorting(holder, n_classes, eager_threads):
    y = holder(drawn(n_classes))
    expected_classes, expected_codes = np.unique(check_labels(y, N), return_inverse=True)
    classes, codes = factorise(y, N, 4)
    assert (classes.dtype, codes.dtype) == (expected_classes.dtype, np.intp)
    assert classes.tolist() == expected_classes.tolist()
    assert_array_equal(codes, expected_codes)


@each_holder
def test_good_labels_are_never_all_checked(holder, monkeypatch):
    def check_few(y, n_rows):
        assert n_rows < N
        return check_labels(y, n_rows)

    monkeypatch.setattr("fastclf._base.encoding.check_labels", check_few)
    assert len(factorise(holder(drawn(5)), N)[1]) == N


@each_holder
@pytest.mark.parametrize("n_predicted", [5, 3])
def test_codes_match_where_their_labels_do(holder, n_predicted):
    y, predictions = holder(drawn(5)), check_labels(holder(drawn(n_predicted, seed=1)), N)
    is_right = labels.match_codes(y, *np.unique(predictions, return_inverse=True), 2)
    assert_array_equal(is_right, check_labels(y, N) == predictions)


def test_classes_that_a_user_has_merged_match_their_label():
    codes, classes = drawn(3), np.array(["b", "a", "b"])
    assert labels.match_codes(classes[codes], classes, 2 - codes, 2).all()


def test_parts_of_a_pandas_column_keep_their_labels_apart(eager_threads, monkeypatch):
    monkeypatch.setattr("fastclf._base.encoding._PART_ROWS", 1000)
    y = pd.Series(text(np.arange(N) // 1500), dtype="string")  # each part numbers its own from 0
    assert_array_equal(factorise(y, N, 4)[1], np.arange(N) // 1500)
    y[N - 7] = None
    with pytest.raises(ValueError, match=f"at row {N - 7}"):
        factorise(y, N, 4)


@pytest.mark.parametrize(
    "holder",
    [
        list,
        pd.Series,
        pd.Categorical,
        pl.Series,
        lambda items: np.array(items, object),
        lambda items: pl.Series(items, dtype=pl.Categorical),
    ],
)
def test_the_first_missing_label_is_named_by_its_own_row(holder):
    items = shared(drawn(5)).tolist()
    items[5001] = items[9001] = None
    with pytest.raises(ValueError, match="at row 5001"):
        factorise(holder(items), N)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        factorise(holder(items[:5000]), N)


def test_one_fraction_among_many_labels_is_refused():
    with pytest.raises(ValueError, match="continuous"):
        factorise(np.where(np.arange(N) == 5001, 0.5, drawn(5)), N)


def test_many_weights_are_summed_alike_on_any_threads():
    n_rows, random = MANY_WEIGHTS + 3, np.random.default_rng(0)
    codes, weights = random.integers(6, size=n_rows), random.random(n_rows)
    one, many = (weight_sums(codes, weights, 7, n_jobs) for n_jobs in (1, 8))
    assert_array_equal(one, many)
    assert_allclose(one, np.bincount(codes, weights, 7), rtol=1e-12)
    assert_array_equal(check_weights(None, n_rows, 8), np.ones(n_rows))
