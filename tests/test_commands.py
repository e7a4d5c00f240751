"""The demo of `python -m fastclf`, and an install that has no cache."""

import re
import shutil
from pathlib import Path

import fastclf
from fastclf.io._layouts import LAYOUTS


def command(*flags):
    return f"""
        import runpy, sys
        sys.argv[1:] = {list(flags)}
        runpy.run_module("fastclf", run_name="__main__", alter_sys=True)
    """


def accuracies(table):
    return [float(figure) for figure in re.findall(r"([\d.]+)%", table)]


def test_the_demo_says_when_it_compiles_and_gets_the_digits_right(run_python, tmp_path):
    cold, warm = (run_python(command(), NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert "compiling SVC" in cold
    assert "compiling" not in warm
    assert len(accuracies(warm)) == 6
    assert min(accuracies(warm)) > 90


def test_all_runs_every_model(run_python):
    rows = [line for line in run_python(command("--all")).splitlines() if "%" in line]
    assert {line.split()[0] for line in rows} == {cls.__name__ for cls in LAYOUTS} - {
        "StepTransformer"
    }
    assert min(accuracies("".join(rows))) > 80


def test_an_install_where_no_cache_can_be_written(run_python, tmp_path):
    package = shutil.copytree(
        Path(fastclf.__file__).parent,
        tmp_path / "fastclf",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # Files in place of the folders stop even a user whom permissions don't.
    for folder in package / "__pycache__", tmp_path / "home":
        folder.touch()
    code = """
        import fastclf
        print(fastclf.__file__, fastclf.GaussianNB().fit([[0], [1]], [3, 7]).predict([[1]]))
    """
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    assert run_python(code, NUMBA_CACHE_DIR="", **homes) == f"{package / '__init__.py'} [7]"
