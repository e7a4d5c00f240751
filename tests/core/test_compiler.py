"""What our compiler writes itself means what it does in Python."""

import gc
import itertools
from typing import NamedTuple

import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_array_equal

from fastclf._core.compiler.callees import Callee
from fastclf._core.jit import inline, inner, kernel
from fastclf._core.parallel import SERIAL, chunked

BOUNDS = range(-7, 8)


@inline
def middle(table, start, stop):
    return table[start:stop, 1:]


@kernel
def read_and_mark(table, start, stop, at, out):
    view, row = middle(table, start, stop), table[at]
    out[0], out[1], out[2], out[3] = len(view), view.shape[1], view.size, row[at] + table[at, -1]
    out[4], out[5] = len(table[:stop]), len(row[start:])
    for value in table[start:stop, at]:
        out[6] = 2 * out[6] + value
    for i in range(len(view)):
        view[i, -1 - i % 2] = -i


@pytest.mark.parametrize("layout", [np.copy, np.asfortranarray, lambda own: own.copy()[::-1, ::2]])
def test_indices_and_slices_are_numpys(layout):
    for start, stop, at in itertools.product(BOUNDS, BOUNDS, (-3, -1, 0, 2)):
        ours, numpys = (layout(np.arange(30).reshape(5, 6)) for _ in range(2))
        result, expected = np.zeros((2, 7), np.int64)
        read_and_mark(ours, start, stop, at, result)
        read_and_mark.py_func(numpys, start, stop, at, expected)
        assert_array_equal(result, expected)
        assert_array_equal(ours, numpys)


@kernel
def list_range(start, stop, step, out):
    count = 0
    for value in range(start, stop, step):
        out[count], count = value, count + 1
    return count


def test_ranges_are_pythons():
    out = np.zeros(len(BOUNDS), np.int64)
    for bounds in itertools.product(BOUNDS, BOUNDS, (-3, -1, 1, 2, 20)):
        assert list(out[: list_range(*bounds, out)]) == list(range(*bounds))
    with pytest.raises(ValueError, match="step"):
        list_range(0, 1, 0, out)


@kernel
def builtins_of(x, y, n, out):
    out[0], out[1], out[2], out[3] = min(x, y), max(x, y), min(n, x, y), max(y, n, 2)
    out[4], out[5], out[6], out[7] = int(n / 2), x**2, n**2, x**3


def test_builtins_are_pythons_even_for_nan():
    values = -1.5, 0.25, 4.0, np.inf, np.nan
    for arguments in itertools.product(values, values, (-3, 0, 5)):
        result, expected = np.zeros((2, 8))
        builtins_of(*arguments, result)
        builtins_of.py_func(*arguments, expected)
        assert_array_equal(result, expected)


class Settings(NamedTuple):
    is_on: bool
    small: np.uint8
    pair: tuple
    nothing: None
    record: np.void


@inner
def weigh(settings, i):
    return settings.pair[0][i] * settings.pair[1] + settings.small + settings.record.size


@chunked
def weigh_all(chunk, settings, out):
    for i in range(chunk.start, chunk.stop):
        out[i] += weigh(settings, i) if settings.is_on else -1


@kernel
def weigh_twice(pool, both, out):
    weigh_all(pool, len(out), 2, both[0], out)
    weigh_all(pool, len(out), 3, both[1], out)


def test_nested_arguments_arrive_whole():
    record, out = np.array([(1000,)], [("size", np.int32)])[0], np.zeros(5)
    settings = Settings(True, np.uint8(200), (np.arange(5.0), np.float32(0.5)), None, record)
    weigh_twice(SERIAL, (settings, settings._replace(is_on=False)), out)
    assert_array_equal(out, np.arange(5) / 2 + 1199)


def test_a_callee_is_compiled_once_and_not_inlined_because_its_caller_is(monkeypatch):
    builds, build = set(), Callee.build

    def recorded(self, *kinds):
        builds.add((result := build(self, *kinds)).fndesc)
        return result

    @inner
    def shared(x):
        return x + 1

    @inline
    def merged(x):
        return shared(x)

    monkeypatch.setattr(Callee, "build", recorded)
    both = kernel(lambda x: merged(x) * shared(x))
    monkeypatch.setattr(both._cache, "load_overload", lambda *_: None)
    assert both(2) == 9
    names = sorted((own.qualname.rpartition(".")[2], own.inline) for own in builds)
    assert names == [("merged", True), ("shared", False)]


@pytest.mark.parametrize("is_enabled", [True, False])
def test_even_a_failed_compilation_leaves_the_collector_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        with pytest.raises(TypingError):
            kernel(lambda x: x.no_such_field)(1)
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
