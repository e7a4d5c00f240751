"""The ways to turn the patch on, and the processes that it reaches."""

import os
import subprocess
import sys
import textwrap

import pytest

from ..conftest import ROOT

FIT = """
def fit(*_):
    from sklearn.naive_bayes import GaussianNB
    return int(GaussianNB().fit([[0.0], [1], [5], [6]], [0, 0, 1, 1]).predict([[4.0]])[0])
"""
REPORT = "fastclf.accel: GaussianNB.fit in fastclf"
SURROUNDINGS = """
import pickle, sys
class Local: pass
print(sys.argv, __name__, __file__, __package__, sys.path, "numpy" in sys.modules)
print(type(pickle.loads(pickle.dumps(Local()))) is Local, __spec__ and __spec__.name)
"""


@pytest.fixture
def python(tmp_path):
    """Write a program to `tool/main.py`, and run Python with some arguments."""

    def run(program, *arguments):
        (tmp_path / "tool").mkdir(exist_ok=True)
        (tmp_path / "tool/main.py").write_text(program)
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            timeout=600,
        )

    return run


@pytest.mark.parametrize("target", [["tool/main.py"], ["-m", "tool.main"]], ids=" ".join)
@pytest.mark.parametrize(("ending", "code"), [("", 0), ("sys.exit(3)", 3), ("1 / 0", 1)])
def test_a_program_starts_and_ends_as_under_python(target, ending, code, python):
    arguments = *target, "-v", "--", "-m", "--help", "a b"
    plain = python(SURROUNDINGS + ending, *arguments)
    patched = python(SURROUNDINGS + ending, "-m", "fastclf.accel", *arguments)
    assert (patched.stdout, patched.returncode, plain.returncode) == (plain.stdout, code, code)
    assert patched.stderr.splitlines()[-1:] == plain.stderr.splitlines()[-1:]


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "name a script"), (["none.py"], "no file 'none.py'")]
)
def test_a_missing_program_is_named(arguments, message, python):
    result = python("", "-m", "fastclf.accel", *arguments)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_workers_are_patched_exactly_while_their_parent_is(python):
    program = FIT + textwrap.dedent("""
        import multiprocessing, sys
        import joblib
        import fastclf

        def on_joblib():
            return joblib.Parallel(2)([joblib.delayed(fit)()])

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print("spawn", pool.map(fit, [0]), file=sys.stderr)
            print("joblib", on_joblib(), file=sys.stderr)
            fastclf.unpatch_sklearn()
            print("unpatched", on_joblib(), file=sys.stderr)
            fastclf.patch_sklearn(verbose=True)
            print("patched", on_joblib(), file=sys.stderr)
    """)
    result = python(program, "-m", "fastclf.accel", "--verbose", "tool/main.py")
    expected = [REPORT, "spawn [1]", REPORT, "joblib [1]", "unpatched [1]", REPORT, "patched [1]"]
    assert result.stderr.splitlines() == expected


def test_importing_changes_nothing_and_ipython_loads_and_unloads_it(python):
    program = FIT + textwrap.dedent("""
        from IPython.core.interactiveshell import InteractiveShell
        from sklearn.naive_bayes import GaussianNB

        original = GaussianNB.fit
        import fastclf.accel

        shell = InteractiveShell(ipython_dir=".", user_ns={"fit": fit})
        for cell in "pass", "%load_ext fastclf.accel", "%unload_ext fastclf.accel":
            shell.run_cell(cell + "\\nassert fit() == 1").raise_error()
            print(GaussianNB.fit is original)
    """)
    result = python(program, "tool/main.py")
    assert result.stdout.split() == ["True", "False", "True"], result.stderr
