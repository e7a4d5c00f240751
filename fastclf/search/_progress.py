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
from ._scoring import Outcome
from ._trials import Record


@contextlib.contextmanager
def recording(
    search: Any, tasks: list[Task], outcomes: dict[tuple[int, int], Outcome], n_splits: int
) -> Iterator[Record]:
    """Yield what puts an outcome among the others, and shows the best mean score so far."""
    n_fits = sum(len(task.splits) * len(own.candidates) for task in tasks for own in task.groups)
    if search.verbose:
        print(*_shared_work(tasks), sep="\n", file=sys.stderr)
    scores, best, lock = defaultdict[int, list[float]](list), dict[str, float](), threading.Lock()
    with progress(search.verbose, type(search).__name__, n_fits, "fits") as advance:

        def record(candidate: int, split: int, outcome: Outcome) -> None:
            with lock:
                outcomes[candidate, split] = outcome
                scores[candidate].append(_shown_score(outcome.test_scores, search.refit))
                mean = sum(scores[candidate]) / n_splits
                if len(scores[candidate]) == n_splits and mean > best.get("best", -math.inf):
                    best["best"] = mean
                advance(1, **best)

        yield record


def _shared_work(tasks: list[Task]) -> list[str]:
    """Return a line for each kind of work that is done once for several fits."""
    lines = []
    for groups, splits in tasks:
        if groups[0].candidates[0].is_pipeline and (groups[1:] or groups[0].candidates[1:]):
            lines.append("Sharing the pipeline's earlier steps on each fold.")
        lines += [
            f"Sharing {sharing.summary} ({type(candidates[0].last).__name__})."
            for candidates, sharing in groups
            if sharing and len(candidates) * len(splits) > 1
        ]
    return list(dict.fromkeys(lines)) or ["Sharing nothing: each candidate is fitted by itself."]


def _shown_score(scores: Any, refit: Any) -> float:
    """Of several scores, return the one that picks the model, or else the first."""
    if isinstance(scores, dict):
        scores = scores.get(refit if isinstance(refit, str) else next(iter(scores), None))
    return math.nan if scores is None else float(scores)
