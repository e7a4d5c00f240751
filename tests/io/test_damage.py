"""A bad file is refused, or else does no harm. With bounds checks on, a wrong index would show."""

import contextlib
import io
import json
import warnings
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_equal

from fastclf import load, save

from .specimens import SPECIMENS, carry_on, fitted, results, table_for


def members_of(name, path):
    save(fitted(name), path)
    return members_in(path)


def members_in(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def write(path, header, arrays):
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


@pytest.mark.parametrize(
    ("name", "mode"), [("svc-sparse", None), ("network", None), ("mlp", None), ("knn-bytes", "r")]
)
def test_flipped_bits_and_cuts(name, mode, path):
    save(model := fitted(name), path)
    whole, random, table = path.read_bytes(), np.random.default_rng(0), table_for(name)
    for at in [0, 3, *random.integers(len(whole), size=200)]:
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="truncated"):
            load(path, mmap_mode=mode)
        path.write_bytes(
            whole[:at] + bytes([whole[at] ^ 1 << random.integers(8)]) + whole[at + 1 :]
        )
        try:
            copy = load(path, mmap_mode=mode)
        except ValueError as error:
            assert "damaged" in str(error)  # noqa: PT017
        else:  # the bit was in a date, or in another field that nothing reads
            assert_equal(results(copy, table), results(model, table))


def wrong_arrays(array):
    yield from (array[None], array.astype(bool), array[..., :0])
    for axis in range(array.ndim):
        yield from (array.repeat(2, axis), array.take(range(array.shape[axis] - 1), axis))
    if array.dtype.kind in "if":
        yield from (-1 - array, np.full_like(array, 100), 0 * array, array[::-1])


def places_in(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places_in(value)


def wrong_files(header, arrays, random):
    for name, array in arrays.items():
        yield from ((header, arrays | {name: wrong}) for wrong in wrong_arrays(array))
    for holder, key in list(places_in(header["state"])):
        right = holder[key]
        for wrong in random.choice(np.array([None, -1, 0, 2, 40, 1.5, "x", True], object), 3):
            holder[key] = wrong
            yield header, arrays
        holder[key] = right


@pytest.mark.parametrize("name", SPECIMENS)
def test_wrong_shapes_and_indices_never_reach_a_kernel(name, path):
    n_refused, table = 0, table_for(name)
    for wrong in wrong_files(*members_of(name, path), np.random.default_rng(0)):
        write(path, *wrong)
        try:
            model = load(path)
        except ValueError:
            n_refused += 1
            continue
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
            results(model, table)
            results(carry_on(model, table), table)
    assert n_refused > 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "newer format 99"),
        ({"format": "1"}, "not from fastclf.save"),
        ({"class": "os.system"}, "damaged.*os.system"),
        ({"state": {"x": {"record": ["Popen", {}]}}}, "damaged.*Popen"),
        ({"state": {"predict": 1}}, "predict.* no attributes"),
        ({"state": {"x": {"scalar": ["|O", 1]}}}, "never stored"),
        ({"state": {"x": {"objects": [[10**12], [], "O"]}}}, "damaged"),
        ({"parameters": {"C": -1}}, "'C' parameter"),
    ],
)
def test_wrong_headers(change, message, path):
    header, arrays = members_of("svc", path)
    write(path, header | change, arrays)
    with pytest.raises(ValueError, match=message):
        load(path)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("code from the file ran",)


@pytest.mark.parametrize("mode", [None, "r"])
def test_no_pickle_is_ever_read(mode, path):
    header, arrays = members_of("svc", path)
    write(path, header, arrays | {"array_0": np.array([Trap()])})
    with pytest.raises(ValueError, match="damaged"):
        load(path, mmap_mode=mode)


@pytest.mark.parametrize("name", ["header", "array_0"])
def test_an_absurd_size_is_refused_before_it_is_allocated(name, path):
    header, arrays = members_of("svc", path)
    write(path, header, {key: own for key, own in arrays.items() if key != name})
    np.lib.format.write_array_header_1_0(
        claim := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    )
    with zipfile.ZipFile(path, "w" if name == "header" else "a") as archive:
        archive.writestr(f"{name}.npy", claim.getvalue())
    with pytest.raises(ValueError, match="a size that the file doesn't hold"):
        load(path)


def test_a_compressed_file_is_refused(path):
    np.savez_compressed(path, header=np.zeros(10**7, np.uint8))
    with pytest.raises(ValueError, match="compressed"):
        load(path)
