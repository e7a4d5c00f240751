"""Nothing that is sent, pickled or stored depends on the CPU's vector width."""

import io
import pickle

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastclf
from fastclf import LSSVC, LinearSVC, MLPClassifier, Perceptron, distributed
from fastclf._core.cpu import REGISTER_BYTES
from fastclf.hopfield._matrix import PADDING
from fastclf.linear._data_term import TABULATED_STEPS

from ..contracts.models import scores
from ..io import specimens
from ..samples import clusters
from .chunks import EXACT

NETWORK = {"max_iter": 2, "tol": None, "random_state": 0}
FITS = EXACT | {
    "lssvc-nystroem": LSSVC(n_centers=41, max_support=25, random_state=0),
    "nystroem-deflated": LSSVC(n_centers=1001, random_state=0),
    "perceptron": Perceptron(rule="sigmoid", average=True, **NETWORK),
    "mlp": MLPClassifier(11, "tanh", **NETWORK),
}
DTYPES = np.float32, np.float64
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
}
GENERIC = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}


def rows(dtype):
    X, y = clusters(6003, 13, spread=0.8)
    return X.astype(dtype), np.array(["a", "b", "c"])[y]


def fit_with_dask(name, dtype):
    X, y = rows(dtype)
    return distributed.fit(clone(FITS[name]), da.from_array(X, (2001, -1)), y)


def padded_shapes(value, fixed_widths=()):
    """The shapes, in a pickle of `value`, of tables that have a whole number of registers a row.

    The data and the models here have no such sizes of their own, but for the `fixed_widths`.
    """
    shapes = set()

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part):
            if isinstance(part, np.ndarray) and part.ndim > 1 and part.size:
                shapes.add(part.shape)

    Pickler(io.BytesIO()).dump(value)
    return {shape for shape in shapes if shape[-1] % 8 == 0 and shape[-1] not in fixed_widths}


@pytest.mark.parametrize("name", FITS)
def test_no_task_or_result_holds_padded_arrays(name):
    found = set()
    fixed_widths = [len(TABULATED_STEPS)] if isinstance(FITS[name], LinearSVC) else []

    def get(graph, keys, **options):
        graph = graph if isinstance(graph, dict) else graph.__dask_graph__()
        results = dask.get(graph, keys, **options)
        found.update(padded_shapes((dict(graph), results), fixed_widths))
        return results

    with dask.config.set(scheduler=get):
        fit_with_dask(name, np.float32)
    assert found == set()


@pytest.mark.parametrize("name", specimens.SPECIMENS)
def test_no_pickled_model_holds_padded_arrays(name):
    model = specimens.fitted(name)
    specimens.results(model, specimens.table_for(name))  # which may pack the weights
    own_width = PADDING if "hopfield" in name else len(getattr(model, "support_", ()))
    assert padded_shapes(model, [own_width]) == set()


def store_specimens(folder):
    folder.mkdir()
    for name in specimens.SPECIMENS:
        model = specimens.fitted(name)
        before = specimens.results(model, table := specimens.table_for(name))
        fastclf.save(model, folder / f"{name}.npz")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        after = specimens.results(specimens.carry_on(model, table), table)
        (folder / f"{name}.results").write_bytes(pickle.dumps((before, after)))


def check_specimens(folder):
    """Each must predict, and go on training, as it did where it was stored."""
    for name in specimens.SPECIMENS:
        table, path = specimens.table_for(name), folder / name
        before, after = pickle.loads(path.with_suffix(".results").read_bytes())
        pickled = pickle.loads(path.with_suffix(".pickle").read_bytes())
        for model in fastclf.load(path.with_suffix(".npz")), pickled:
            assert_same(specimens.results(model, table), before, name)
            assert_same(specimens.results(specimens.carry_on(model, table), table), after, name)


def assert_same(results, expected, name):
    for method, result in results.items():
        if result.dtype.kind == "f":
            assert_allclose(result, expected[method], atol=5e-3, err_msg=f"{name}.{method}")
        else:
            assert_array_equal(result, expected[method], f"{name}.{method}")


@pytest.mark.slow
@pytest.mark.skipif(REGISTER_BYTES == 16, reason="this CPU has no narrower target")
def test_across_two_targets(client, start_python, tmp_path):
    store_specimens(tmp_path / "wide")
    code = f"""
        import pickle
        from pathlib import Path
        from distributed import Client
        from tests.large.test_vector_width import *

        assert REGISTER_BYTES < {REGISTER_BYTES}
        with Client({client.scheduler.address!r}):
            models = {{(name, own): fit_with_dask(name, own) for name in FITS for own in DTYPES}}
        Path("fits").write_bytes(pickle.dumps(models))
        store_specimens(Path("narrow"))
        check_specimens(Path("wide"))
    """
    with start_python(code, **(AVX2 if REGISTER_BYTES == 64 else GENERIC)) as process:
        errors = process.communicate()[1]
    assert process.returncode == 0, errors
    check_specimens(tmp_path / "narrow")
    for (name, dtype), model in pickle.loads((tmp_path / "fits").read_bytes()).items():
        X, expected = rows(dtype)[0], fit_with_dask(name, dtype)
        assert_allclose(scores(model, X), scores(expected, X), rtol=5e-3, atol=5e-3, err_msg=name)
