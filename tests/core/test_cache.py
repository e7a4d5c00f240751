"""The compile cache, on a small package of kernels in a temporary folder."""

import compileall
import os
import shutil

import pytest

from fastclf._core import cache_files, sources
from fastclf._core.jit import kernel

from ..conftest import ROOT

HELPER = """
from fastclf._core.jit import inline

@inline
def factor():
    return {}
"""
KERNELS = """
from fastclf._core.parallel import chunked
from .helper import factor

@chunked
def scale(chunk, x):
    x[chunk.start] *= factor()

@chunked
def shift(chunk, x):
    x[chunk.start] += factor()
"""
USE = """
import numpy as np
from fastclf._core.parallel import SERIAL
from toy.kernels import scale, shift
x = np.ones(1, "{}")
scale(SERIAL, 1, 1, x)
shift(SERIAL, 1, 1, x)
print(int(x[0]), "cached" if scale.stats.cache_hits and shift.stats.cache_hits else "compiled")
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, source in {"__init__": "", "helper": HELPER.format(3), "kernels": KERNELS}.items():
        (tmp_path / "toy" / f"{name}.py").write_text(source)
    return tmp_path / "cache"


@pytest.fixture
def use(run_python, folder):
    def run(dtype="f8", **variables):
        defaults = {"NUMBA_CACHE_DIR": str(folder), "NUMBA_BOUNDSCHECK": "0"}
        return run_python(USE.format(dtype), **defaults | variables)

    return run


def test_a_build_is_reused_until_its_types_flags_or_helpers_change(use, tmp_path):
    assert use() == "6 compiled"
    assert use() == "6 cached"
    assert use("i8") == "6 compiled"
    assert use(NUMBA_BOUNDSCHECK="1") == "6 compiled"
    assert use() == "6 cached"
    (tmp_path / "toy" / "helper.py").write_text(HELPER.format(10))
    assert use() == "20 compiled"


def test_docstrings_comments_and_layout_are_no_part_of_the_key(use, tmp_path):
    assert use() == "6 compiled"
    reworded = HELPER.format("(\n3)  # three").replace(":\n", ':\n    """Threefold."""\n\n')
    (tmp_path / "toy" / "helper.py").write_text(f'"""A helper."""\n{reworded}')
    assert use() == "6 cached"


def test_all_else_in_a_source_is_part_of_the_key():
    bodies = ["x = 1", "x = 1.0", "x = '1'", "y = 1", "x: int", "x = 1\n  y = 1", "x = 1\ny = 1"]
    modules = [("a.py", f"def f():\n  {body}".encode()) for body in [*bodies, "(", "(("]]
    hashes = {sources.Sources("toy", (module,)).hash_syntax() for module in modules}
    assert len(hashes) == len(modules)


def test_only_the_first_process_parses_the_sources(use, run_python, folder):
    use()
    code = "from fastclf._core import sources; del sources._syntax" + USE.format("f8")
    assert run_python(code, NUMBA_CACHE_DIR=str(folder), NUMBA_BOUNDSCHECK="0") == "6 cached"


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:999] + b"?" + b[1000:]]
)
def test_a_damaged_entry_is_compiled_again(use, folder, damage):
    use()
    for entry in (folder / "fastclf").iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert use() == "6 compiled"
    assert use() == "6 cached"


def test_processes_may_compile_at_once(start_python, use, folder):
    dtypes = ["f8", "f8", "f4", "i8"]
    variables = {"NUMBA_CACHE_DIR": str(folder), "NUMBA_BOUNDSCHECK": "0"}
    for process in [start_python(USE.format(dtype), **variables) for dtype in dtypes]:
        assert process.communicate()[0].startswith("6 ")
    assert {use(dtype) for dtype in dtypes} == {"6 cached"}


def test_no_writable_folder_is_no_error(use, folder):
    folder.write_text("a file, where a folder should be")
    assert use() == use() == "6 compiled"


def test_a_read_only_install_falls_back_on_the_users_folder(monkeypatch, tmp_path):
    def double(x):
        return 2 * x

    (tmp_path / "package").write_text("not writable as a folder")
    folders = [tmp_path / "package", tmp_path / "user"]
    monkeypatch.setattr(cache_files, "own_folders", lambda: folders)
    first, second = kernel(double), kernel(double)
    assert first(2) == second(2) == 4
    assert (len(first.stats.cache_hits), len(second.stats.cache_hits)) == (0, 1)


@pytest.mark.parametrize("form", ["zip", "bytecode"])
def test_an_upgrade_is_compiled_anew_where_there_are_no_source_files(use, tmp_path, form):
    toy, site = tmp_path / "toy", tmp_path / "site"
    path = os.pathsep.join([str(ROOT), f"{site}.zip" if form == "zip" else str(site)])
    sources = toy.rename(tmp_path / "sources")

    def install():
        shutil.copytree(sources, site / "toy", dirs_exist_ok=True)
        if form == "zip":
            shutil.make_archive(site, "zip", site)
        else:
            compileall.compile_dir(site, quiet=1, legacy=True, force=True)
        for source in site.rglob("*.py"):
            source.unlink()

    install()
    assert [use(PYTHONPATH=path), use(PYTHONPATH=path)] == ["6 compiled", "6 cached"]
    (sources / "helper.py").write_text(HELPER.format(10))
    install()
    assert use(PYTHONPATH=path) == "20 compiled"


def test_kernels_compile_where_the_users_jit_is_disabled(run_python, folder):
    code = """
        import numba, fastclf
        model = fastclf.NearestCentroid().fit([[0.0], [1], [4], [5]], [0, 0, 1, 1])
        print(model.predict([[2.0], [3]]), numba.njit(lambda: 0).__class__.__name__)
    """
    variables = {"NUMBA_CACHE_DIR": str(folder), "NUMBA_DISABLE_JIT": "1"}
    assert run_python(code, **variables) == "[0 1] function"
