"""One task: fitting its groups, together or else one by one, and scoring each model."""

import contextlib
import copy
import functools
import traceback
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, NamedTuple

from sklearn.base import clone

from .._base.sharing import Fitted, Fold, Folds, Known
from .._base.state import is_ours
from ._folds import Data, FoldRows, Part, takes_only_weights
from ._plan import Candidate, Group, Task
from ._scoring import Outcome, Scores, Scoring
from ._threads import Threads

Record = Callable[[Outcome], None]


class Trials(NamedTuple):
    """What all tasks have in common. `record` hears each outcome, on any of the `threads`."""

    data: Data
    scoring: Scoring
    record: Record
    threads: Threads

    def fit_across_folds(self, task: Task, spare_bytes: float) -> list[Task]:
        """Let one group fit all its splits. Return a task for each that it hasn't finished."""
        (group,), data = task.groups, self.data
        splits = [data.splits[number] for number in task.splits]
        weights = data.fit_params.get("sample_weight")
        folds = Folds(data.X, data.y, weights, splits, self.scoring.needs_models, spare_bytes)
        left = {number: dict(enumerate(group.candidates)) for number in task.splits}
        rows_of = functools.lru_cache(1)(functools.partial(FoldRows, data, group.candidates[0]))
        for fitted, seconds in _until_error(group, folds):
            number = task.splits[fitted.split]
            candidate = left[number].pop(fitted.candidate)
            self.score(candidate, rows_of(number), fitted.model, seconds, fitted.known)
        return [
            Task([group._replace(candidates=list(own.values()))], [number])
            for number, own in left.items()
            if own
        ]

    def score(
        self,
        candidate: Candidate,
        rows: FoldRows,
        model: Any,
        fit_time: float,
        known: Known | None = None,
    ) -> None:
        """Record the scores of a candidate's fitted last step."""
        began = perf_counter()
        test = self._score_on(rows, "test", model, known)
        score_time = perf_counter() - began
        train = self._score_on(rows, "train", model) if self.scoring.scores_training else None
        self.record(Outcome(candidate.number, rows.number, fit_time, score_time, test, train))
        self.threads.check()

    def _score_on(
        self, rows: FoldRows, part: Part, model: Any, known: Known | None = None
    ) -> Scores:
        y, params = rows.targets(part)
        if self.scoring.is_direct and (X := known or rows.queries(part)) is not None:
            return self.scoring.score(model, _copy_for(model, X), y, params)
        with self.threads.foreign_code:
            return self.scoring.score(rows.whole(model), rows.raw(part), y, params)


class FoldTrial:
    """A task on one split. It fits the earlier steps at once, and the last ones in `run`."""

    def __init__(self, trials: Trials, task: Task, spare_bytes: float) -> None:
        self._trials, self._groups, self._spare_bytes = trials, task.groups, spare_bytes
        self._rows = FoldRows(trials.data, task.candidates[0], task.splits[0])
        began = perf_counter()
        self._error = self._error_of(self._rows.prepare_training)
        self._time_of_steps = (perf_counter() - began) / len(task.candidates)
        self._X_test = None
        if trials.scoring.is_direct and not self._error:
            self._X_test = self._rows.queries("test")
            if trials.scoring.scores_training:
                self._rows.queries("train")  # now, while no other thread runs an earlier step

    def run(self) -> None:
        self._trials.threads.each(self._fit_group, self._groups)

    def _fit_group(self, group: Group) -> None:
        left = dict(enumerate(group.candidates))
        if group.sharing and len(left) > 1 and (fold := self._fold()):
            with self._trials.threads.fitting():
                for fitted, seconds in _until_error(group, fold):
                    candidate, seconds = left.pop(fitted.candidate), self._time_of_steps + seconds
                    self._trials.score(candidate, self._rows, fitted.model, seconds, fitted.known)
        self._trials.threads.each(self._fit_alone, list(left.values()))

    def _fold(self) -> Fold | None:
        """Return the rows as a group takes them, or None if it can't."""
        if self._error or not takes_only_weights(self._rows.training.params):
            return None
        X, y, params = self._rows.training
        needs_models = self._trials.scoring.needs_models or self._X_test is None
        weights = params.get("sample_weight")
        return Fold(X, y, weights, self._X_test, needs_models, self._spare_bytes)

    def _fit_alone(self, candidate: Candidate) -> None:
        with self._trials.threads.fitting():
            model, began = clone(candidate.last), perf_counter()
            error = self._error or self._error_of(lambda: self._fit(model, candidate.is_pipeline))
            seconds = self._time_of_steps + perf_counter() - began
            if error:
                failure = Outcome(candidate.number, self._rows.number, seconds, fit_error=error)
                self._trials.record(failure)
            else:
                self._trials.score(candidate, self._rows, model, seconds)

    def _fit(self, model: Any, is_step: bool) -> None:
        X, y, params = self._rows.training
        arguments = [X] if y is None and not is_step else [X, y]
        params = {name: _copy_for(model, value) for name, value in params.items()}
        model.fit(*(_copy_for(model, own) for own in arguments), **params)

    def _error_of(self, fit: Callable[[], None]) -> str | None:
        """Fit, and return the traceback of a failure that the search is to survive."""
        try:
            fit()
        except Exception:
            if self._trials.scoring.error_score == "raise":
                raise
            return traceback.format_exc()
        return None


def _until_error(group: Group, rows: Fold | Folds) -> Iterator[tuple[Fitted, float]]:
    """Yield a group's models, each with its time. Separate fits will tell whose an error was."""
    sharing: Any = group.sharing
    fit = sharing.fit_folds if isinstance(rows, Folds) else sharing.fit_fold
    with contextlib.suppress(Exception):
        began = perf_counter()
        for fitted in fit([own.last for own in group.candidates], rows):
            yield fitted, perf_counter() - began
            began = perf_counter()


def _copy_for(model: Any, values: Any) -> Any:
    """Copy values that other candidates need too, unless `model` is sure to leave them alone."""
    if is_ours(model):
        return values
    if hasattr(values, "shape"):
        return copy.deepcopy(values)
    return values.copy() if isinstance(values, list) else values
