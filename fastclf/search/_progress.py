"""The bar of a search."""

import contextlib
import math
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .._base.progress import progress
from ._plan import Task
from ._scoring import Outcome, Scores
from ._trials import Record


@contextlib.contextmanager
def recording(search: Any, tasks: list[Task], outcomes: list[Outcome]) -> Iterator[Record]:
    """Yield what adds an outcome to the others, and moves the bar.

    It shows the best mean score among the candidates that have come through the most folds.
    """
    if not search.verbose:
        yield outcomes.append
        return
    print(*_shared_work(tasks), sep="\n", file=sys.stderr)
    n_fits = sum(len(task.splits) * len(task.candidates) for task in tasks)
    scores, lock = defaultdict[int, list[float]](list), threading.Lock()
    best = 0, math.nan  # the folds, and their mean
    with progress(search.verbose, type(search).__name__, n_fits, "fits") as advance:

        def record(outcome: Outcome) -> None:
            nonlocal best
            with lock:
                outcomes.append(outcome)
                own = scores[outcome.candidate]
                own.append(_shown_score(outcome.test_scores, search.refit))
                if not math.isnan(mean := sum(own) / len(own)):
                    best = max(best, (len(own), mean))
                advance(1, best=best[1])

        yield record


def _shared_work(tasks: list[Task]) -> list[str]:
    """Return a line for each kind of work that is done once for several fits."""
    lines = []
    for task in tasks:
        if task.candidates[0].is_pipeline and len(task.candidates) > 1:
            lines.append("Sharing the pipeline's earlier steps on each fold.")
        lines += [
            f"Sharing {sharing.summary} ({type(candidates[0].last).__name__})."
            for candidates, sharing in task.groups
            if sharing and len(candidates) * len(task.splits) > 1
        ]
    return list(dict.fromkeys(lines)) or ["Sharing nothing: each candidate is fitted by itself."]


def _shown_score(scores: Scores, refit: Any) -> float:
    """Of several scores, return the one that picks the model, or else the first."""
    if isinstance(scores, dict):
        scores = scores.get(refit) if isinstance(refit, str) else next(iter(scores.values()), None)
    return math.nan if scores is None else float(scores)
