"""The scoreboard: it measures the machine and every case, and writes them into the docs."""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from .machine import blas_kernels
from .scoreboard import chart
from .scoreboard.page import with_section
from .scoreboard.sections import SECTIONS, measure

DOCS = Path(__file__).parents[1] / "docs"


def _in_new_process(variables, function, *arguments):
    with (
        mock.patch.dict(os.environ, variables),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    names = parser.parse_args().names or [name for name, own in SECTIONS.items() if own.is_usual]
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"{sorted(unknown)} are not among {', '.join(SECTIONS)}")
    # These can pin OpenBLAS to a slow kernel, which would handicap the peers. So can a peer's own
    # copy of it, if that is older than the CPU.
    for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(variable, None)
    if len(kernels := _in_new_process({}, blas_kernels)) == 1:
        os.environ["OPENBLAS_CORETYPE"] = kernels[0]
    path, titles = DOCS / "benchmarks.md", [section.title for section in SECTIONS.values()]
    for name in names:
        lines = _in_new_process(SECTIONS[name].variables, measure, name)
        page = with_section(path.read_text(encoding="utf-8"), SECTIONS[name].title, lines, titles)
        path.write_text(page, encoding="utf-8")
        chart.draw(page, DOCS / "speed.png")
        print(f"Wrote {name} to {path}", flush=True)


if __name__ == "__main__":
    main()
