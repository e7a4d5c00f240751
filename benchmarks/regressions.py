"""Compare two commits on every case, and fail if the second is slower.

Each commit runs in a process of its own, and the two take turns, so that a noisy machine slows both
alike. A case that seems slower is measured again, and counts only if it stays so.
"""

import argparse
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from .case import OURS
from .cases import BY_NAME
from .measures import header, row, seconds

MOST_ROWS = 8000
_PHASES = "fit", "use"
_ROUNDS, _ATTEMPTS, _TURN_SECONDS = 3, 4, 0.03
_LEAST_SECONDS = 5e-5  # of a difference, below which the clock and the caches decide


def _use_library_in(folder):
    sys.path.insert(0, str(folder))
    warnings.simplefilter("ignore")


@lru_cache(maxsize=1)
def _jobs(name):
    """A case's two phases, each of which has run once."""
    case = BY_NAME[name]
    model, (X, y, X_test, _) = case.make(OURS), case.data.stand_in(MOST_ROWS).load()
    case.use(model.fit(X, y), X_test)
    return partial(model.fit, X, y), partial(case.use, model, X_test)


def _turn(name, is_old):
    """The best time of each phase, or None if the old commit lacks the model."""
    try:
        jobs = _jobs(name)
    except (AttributeError, ImportError):
        if is_old:
            return None
        raise
    bests = []
    for job in jobs:
        end, best = time.perf_counter() + _TURN_SECONDS, seconds(job)
        while time.perf_counter() < end:
            best = min(best, seconds(job))
        bests.append(best)
    return bests


def _turn_in(process, *arguments):
    return process.submit(_turn, *arguments).result()


def compare(turns, factor):
    """Return the best times (commits, phases) and which phases are slower, or None for no model."""
    bests = np.inf
    for _ in range(_ATTEMPTS):
        for _ in range(_ROUNDS):
            if None in (times := [turn() for turn in turns]):
                return None
            bests = np.minimum(bests, times)
        is_slower = bests[1] > factor * bests[0] + _LEAST_SECONDS
        if not is_slower.any():
            break
    return bests, is_slower


def _process_of(commit, stack):
    folder, root = stack.enter_context(tempfile.TemporaryDirectory()), Path(__file__).parents[1]
    archive = subprocess.check_output(["git", "archive", commit, "fastclf"], cwd=root)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    context = multiprocessing.get_context("spawn")
    return stack.enter_context(ProcessPoolExecutor(1, context, _use_library_in, (folder,)))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regressions", description=__doc__)
    parser.add_argument("old", help="a commit, such as main")
    parser.add_argument("new", help="another, such as HEAD")
    parser.add_argument("--cases", default="", help="only those that match this regular expression")
    parser.add_argument("--factor", type=float, default=1.2, help="the slowdown that counts")
    options, slower = parser.parse_args(), []
    if not (names := [name for name in BY_NAME if re.search(options.cases, name)]):
        parser.error(f"no case matches {options.cases!r}")
    print(header("Case", *(f"{own}: old, new, ratio" for own in _PHASES)))
    with ExitStack() as stack:
        processes = [_process_of(commit, stack) for commit in (options.old, options.new)]
        for name in names:
            turns = [partial(_turn_in, own, name, own is processes[0]) for own in processes]
            if (found := compare(turns, options.factor)) is None:
                print(row(name, "not in the old commit", ""), flush=True)
                continue
            cells = (f"{old:.3g} s, {new:.3g} s, {new / old:.2f}" for old, new in found[0].T)
            print(row(name, *cells), flush=True)
            slower += [f"{name} {_PHASES[phase]}" for phase in np.flatnonzero(found[1])]
    if slower:
        raise SystemExit(f"Slower by over {options.factor}×: {', '.join(slower)}")
    print("No regression.")


if __name__ == "__main__":
    main()
