"""The scoreboard: it measures the machine and every case, and writes them into the docs."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from .machine import blas_kernels
from .scoreboard import chart, search, summary
from .scoreboard.page import rows_with, with_section
from .scoreboard.sections import SCOREBOARD, SECTIONS, measure
from .searches import SEARCHES, USUAL_SEARCHES

DOCS = Path(__file__).parents[1] / "docs"
PAGE, STUDIES_PAGE = DOCS / "benchmarks.md", DOCS / "studies.md"


def _in_new_process(variables, function, *arguments):
    with (
        mock.patch.dict(os.environ, variables),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(function, *arguments).result()


def _write(name, lines):
    path = PAGE if name in SCOREBOARD else STUDIES_PAGE
    titles = [summary.TITLE, *(section.title for section in SECTIONS.values())]
    page = with_section(path.read_text(encoding="utf-8"), SECTIONS[name].title, lines, titles)
    if name in SCOREBOARD:
        page = with_section(page, summary.TITLE, summary.lines(page), titles)
        chart.draw(page, DOCS / "speed.png")
    path.write_text(page, encoding="utf-8")


def _write_searches(cases):
    """Each takes minutes, so store it at once."""
    section = SECTIONS["search"]
    for case in cases:
        print(line := _in_new_process({}, search.row_of, SEARCHES[case]), flush=True)
        rows = rows_with(STUDIES_PAGE.read_text(encoding="utf-8"), section.title, line, SEARCHES)
        _write("search", [*section.lines(), *rows])


def _run(name, searches):
    if name == "search":
        _write_searches(searches)
        return
    lines = _in_new_process(SECTIONS[name].variables, measure, name)
    if name != "quick":  # whose table pytest has printed
        _write(name, lines)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"any of {', '.join(SECTIONS)}. quick only prints."
    )
    parser.add_argument(
        "--searches",
        nargs="+",
        choices=SEARCHES,
        metavar="CASE",
        help=f"only these rows of the section search: any of {', '.join(SEARCHES)}",
    )
    arguments = parser.parse_args()
    names = arguments.names
    if arguments.searches and "search" not in names:
        names.append("search")
    names = names or list(SCOREBOARD)
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"{sorted(unknown)} are not among {', '.join(SECTIONS)}")
    # These can pin OpenBLAS to a slow kernel, which would handicap the peers. So can a peer's own
    # copy of it, if that is older than the CPU.
    for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(variable, None)
    if len(kernels := _in_new_process({}, blas_kernels)) == 1:
        os.environ["OPENBLAS_CORETYPE"] = kernels[0]
    failed, first = [], time.monotonic()
    for name in names:
        start = time.monotonic()
        try:
            _run(name, arguments.searches or USUAL_SEARCHES)
        except SystemExit as reason:
            print(reason, flush=True)
            failed.append(name)
        print(f"The section {name} took {time.monotonic() - start:.0f} s.", flush=True)
    print(f"That took {(time.monotonic() - first) / 60:.1f} minutes in all.")
    if failed:
        raise SystemExit(f"These sections failed, and stay as they were: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
