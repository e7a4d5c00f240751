"""docs/deploying.md, from its first script to its last."""

import re
import shlex
import shutil
import stat
import subprocess
import sys
import tomllib

import pytest

from fastclf._core import levels

from .test_manual import EXAMPLES, ROOT, promised_by

TRAIN, SERVE, *EXPORT = EXAMPLES["deploying.md"]
PAGE = (ROOT / "docs/deploying.md").read_text(encoding="utf-8")
INSTALL, PRECOMPILE = re.findall(r"^RUN python (.*)", PAGE, re.MULTILINE)

SERVER = """
import ctypes, os, pathlib, sys

# Root obeys the modes of files once it has given up its capabilities (ABI version 3).
assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
for folder, _, _ in os.walk(".."):
    try:
        pathlib.Path(folder, "probe").touch()
    except PermissionError:
        continue
    sys.exit(f"{folder} can be written")

import numba
from numba.core.event import install_recorder

with install_recorder("numba:compile") as compilations:
    exec(sys.argv[1])
    assert not compilations.buffer, compilations.buffer[0][1].data
    numba.njit(lambda: 0)()
    assert compilations.buffer, "a compilation would have gone unnoticed"
assert fastclf.__file__.startswith(os.environ["PYTHONPATH"])
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of the application in an image, and the variables that training left."""
    (folder := tmp_path_factory.mktemp("image") / "app").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(TRAIN, variables := {})
    return folder, variables


def allow_writing(image, is_allowed):
    for path in [image, *image.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222 | stat.S_IWUSR * is_allowed)


@pytest.mark.skipif(sys.platform != "linux", reason="an image is Linux")
def test_a_fresh_process_serves_from_a_read_only_install_and_compiles_nothing(trained):
    app, image = trained[0], trained[0].parent
    site = image / "site-packages"
    shutil.copytree(ROOT / "fastclf", site / "fastclf", ignore=shutil.ignore_patterns("kernels"))

    def python(*arguments):
        # Nothing of our own environment, so that no other cache is within reach.
        variables = {"PYTHONPATH": str(site), "HOME": str(image), "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=app, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    names = [level.name for level in levels.runnable()]
    python(*shlex.split(PRECOMPILE if "avx2" in names else PRECOMPILE.replace("avx2", names[0])))
    allow_writing(image, False)
    try:
        assert python("-c", SERVER, SERVE) == promised_by(SERVE) == ["leaves", "stays"]
    finally:
        allow_writing(image, True)


def test_a_request_with_gaps_gets_the_scores_of_its_training_row(trained, monkeypatch):
    monkeypatch.chdir(trained[0])
    exec(SERVE, server := {})
    X, model = trained[1]["X"], trained[1]["model"]
    rows = X[X["months"].isna() & X["plan"].isna()][:1]
    row = server["as_row"]({"months": None, "plan": None, "note": rows["note"].item()})
    assert server["model"].decision_function(row) == model.decision_function(rows)


def test_it_exports_and_explains(trained, capsys):
    exec(code := "\n".join(EXPORT), trained[1])
    assert capsys.readouterr().out.splitlines() == promised_by(code)


def test_the_image_installs_an_extra_that_we_have():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert re.search(r"fastclf\[(.*)\]", INSTALL)[1] in project["optional-dependencies"]
