"""One task: fitting its groups, together or else one by one, and scoring each model."""

import contextlib
import copy
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from sklearn.base import clone

from .._base.sharing import Fitted, Fold, Folds, Known, Split
from .._base.state import is_ours
from .._core.jit import Array
from ._folds import Data, FoldRows
from ._plan import Candidate, Group, Task
from ._scoring import Outcome, Scores, Scoring

Record = Callable[[int, int, Outcome], None]  # hears a candidate's number, and a split's
Each = Callable[[Callable[[Any], None], list[Any]], None]  # calls a function on each item


def in_turn(function: Callable[[Any], None], items: list[Any]) -> None:
    """Be the `Each` of one thread."""
    for item in items:
        function(item)


class _Queries(NamedTuple):
    """A fold's rows as the last step predicts them, or None where only the whole can."""

    test: Any
    train: Any


class Trials(NamedTuple):
    """Runs tasks, and tells `record` each outcome."""

    data: Data
    scoring: Scoring
    record: Record
    spare_bytes: float
    each: Each = in_turn
    # Held around earlier steps and users' scorers, which may not be safe on several threads.
    foreign_code: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()

    def run(self, task: Task) -> None:
        done = self._fit_across_folds(task.groups[0], task.splits) if len(task.splits) > 1 else ()
        for number in task.splits:
            groups = [
                Group(left, sharing)
                for candidates, sharing in task.groups
                if (left := [own for own in candidates if (own.number, number) not in done])
            ]
            if groups:
                self._fit_fold(groups, number)

    def _fit_across_folds(self, group: Group, numbers: list[int]) -> set[tuple[int, int]]:
        """Return the candidates and splits that the group has seen to."""
        (candidates, sharing), data, done = group, self.data, set()
        assert sharing is not None
        assert sharing.fit_folds is not None
        splits, weights = (
            [data.splits[own] for own in numbers],
            data.fit_params.get("sample_weight"),
        )
        folds = Folds(data.X, data.y, weights, splits, self.scoring.needs_models, self.spare_bytes)
        held: tuple[int, Any] = -1, None  # the last split's test rows
        for (at, model, known, place), seconds in _until_error(sharing.fit_folds, group, folds):
            split = splits[place]
            if self.scoring.is_direct and known is None and held[0] != place:
                held = place, data.rows(split.test)
            queries = _Queries(known or held[1], None)
            outcome = self._score(model, split, queries, seconds, lambda last: last, data.rows)
            self.record(candidates[at].number, numbers[place], outcome)
            done.add((candidates[at].number, numbers[place]))
        return done

    def _fit_fold(self, groups: list[Group], number: int) -> None:
        candidates = [own for group in groups for own in group.candidates]
        split, queries = self.data.splits[number], _Queries(None, None)
        rows = FoldRows(self.data, split, candidates[0])
        with self.foreign_code if candidates[0].is_pipeline else contextlib.nullcontext():
            began = time.perf_counter()
            error = self._error_of(rows.fit_earlier_steps)
            own_share = (time.perf_counter() - began) / len(candidates)
            if self.scoring.is_direct and not error:
                train = rows.transformed(split.train) if self.scoring.scores_training else None
                queries = _Queries(rows.transformed(split.test), train)

        def finish(candidate: Candidate, model: Any, known: Known | None, seconds: float) -> None:
            own = _Queries(known or queries.test, queries.train)
            outcome = self._score(model, split, own, own_share + seconds, rows.whole, rows.raw)
            self.record(candidate.number, number, outcome)

        def fit_alone(candidate: Candidate) -> None:
            model, began = clone(candidate.last), time.perf_counter()
            arguments = [_for(model, own) for own in (rows.X, rows.y)[: 1 + (rows.y is not None)]]
            if failure := error or self._error_of(lambda: model.fit(*arguments, **rows.fit_params)):
                outcome = Outcome(own_share + time.perf_counter() - began, fit_error=failure)
                self.record(candidate.number, number, outcome)
            else:
                finish(candidate, model, None, time.perf_counter() - began)

        def fit_group(group: Group) -> None:
            left = dict(enumerate(group.candidates))
            if (
                group.sharing
                and len(left) > 1
                and not error
                and takes_only_weights(rows.fit_params)
            ):
                weights = rows.fit_params.get("sample_weight")
                needs_models = self.scoring.needs_models or queries.test is None
                fold = Fold(rows.X, rows.y, weights, queries.test, needs_models, self.spare_bytes)
                for own, seconds in _until_error(group.sharing.fit_fold, group, fold):
                    finish(left.pop(own.candidate), own.model, own.known, seconds)
            self.each(fit_alone, list(left.values()))

        self.each(fit_group, groups)

    def _error_of(self, fit: Callable[[], Any]) -> str | None:
        """Fit, and return the traceback of a failure that the search is to survive."""
        try:
            fit()
        except Exception:
            if self.scoring.error_score == "raise":
                raise
            return traceback.format_exc()
        return None

    def _score(
        self,
        model: Any,
        split: Split,
        queries: _Queries,
        fit_time: float,
        whole: Callable[[Any], Any],
        raw: Callable[[Array], Any],
    ) -> Outcome:
        """Score `model` on the `queries`, or else the `whole` estimator on `raw` rows."""

        def score(X: Any, numbers: Array) -> Scores:
            y, params = self.data.labels(numbers), self.data.score_params
            params = self.data.metadata(params, numbers)
            if self.scoring.is_direct and X is not None:
                return self.scoring.score(model, _for(model, X), y, params)
            with self.foreign_code:
                return self.scoring.score(whole(model), raw(numbers), y, params)

        began = time.perf_counter()
        test = score(queries.test, split.test)
        score_time = time.perf_counter() - began
        train = score(queries.train, split.train) if self.scoring.scores_training else None
        return Outcome(fit_time, score_time, test, train)


def takes_only_weights(fit_params: dict[str, Any]) -> bool:
    """Tell whether a group could be given all the arguments of `fit`."""
    return fit_params.keys() <= {"sample_weight"}


def _until_error(
    fit: Callable[[list[Any], Any], Iterable[Fitted]], group: Group, rows: Fold | Folds
) -> Iterator[tuple[Fitted, float]]:
    """Yield a group's models, each with its time. Separate fits will tell whose an error was."""
    with contextlib.suppress(Exception):
        began = time.perf_counter()
        for fitted in fit([own.last for own in group.candidates], rows):
            yield fitted, time.perf_counter() - began
            began = time.perf_counter()


def _for(model: Any, rows: Any) -> Any:
    """Copy rows that other candidates need too, unless `model` is sure to leave them alone."""
    if is_ours(model):
        return rows
    return copy.deepcopy(rows) if hasattr(rows, "shape") else copy.copy(rows)
