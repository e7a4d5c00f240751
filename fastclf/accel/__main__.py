"""Run a Python program with scikit-learn's classifiers trained by fastclf."""

import argparse
import builtins
import os
import runpy
import sys
from pathlib import Path
from types import ModuleType

from ._patch import patch_sklearn


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m fastclf.accel",
        usage="%(prog)s [-h] [-v] (script | -m module) [argument ...]",
        description=__doc__,
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="say where each fit runs")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module by name")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    options = parser.parse_args()
    if not options.command:
        parser.error("name a script, or a module after -m")
    program = options.command[0]
    if not (options.is_module or Path(program).is_file()):
        parser.error(f"there is no file {program!r}")

    patch_sklearn(verbose=options.verbose)
    sys.argv[:] = options.command
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        _run_script(Path(os.path.abspath(program)))


def _run_script(path: Path) -> None:
    """Do as `python script` does. `runpy.run_path` would make `argv[0]` equal `__file__`."""
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=str(path), __builtins__=builtins)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))


if __name__ == "__main__":
    main()
