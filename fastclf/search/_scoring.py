"""Calling the scorer, and what a failure scores."""

import traceback
import warnings
from collections import Counter
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import FitFailedWarning

Scores = Any  # a number, or a dict of several. None stands for one that failed.


class Outcome(NamedTuple):
    """One candidate on one split. The names are those that scikit-learn makes its table from."""

    candidate: int
    split: int
    fit_time: float
    score_time: float = 0.0
    test_scores: Scores = None
    train_scores: Scores = None
    fit_error: str | None = None


class Scoring(NamedTuple):
    """The scorer, and how it may be called."""

    scorer: Any
    error_score: Any
    scores_training: bool
    # Whether it only hands the rows on to a prediction, so that a last step can take the place of
    # its pipeline, and something `Known` that of the rows.
    is_direct: bool

    @property
    def needs_models(self) -> bool:
        return self.scores_training or not self.is_direct

    def score(self, model: Any, X: Any, y: Any, params: dict[str, Any]) -> Scores:
        """Return the scores, and warn of any that failed."""
        try:
            scores = self.scorer(model, X, *([] if y is None else [y]), **params)
        except Exception:
            if self.error_score == "raise":
                raise
            self._warn(traceback.format_exc())
            return None
        if not isinstance(scores, dict):
            return _as_number(scores, self.scorer)
        return {name: self._one_of_several(name, score) for name, score in scores.items()}

    def _one_of_several(self, name: str, score: Any) -> Any:
        if isinstance(score, str) and is_several(self.scorer):  # which is its traceback
            self._warn(score)
            return None
        return _as_number(score, name)

    def with_error_scores(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Put `error_score` for the scores that are missing, in the shape of the others."""
        usual = next((own.test_scores for own in outcomes if own.test_scores is not None), None)
        usual = named_scorers(self.scorer) if is_several(self.scorer) else usual

        def filled(scores: Scores, name: str) -> Any:
            return self.error_score if (score := score_named(scores, name)) is None else score

        def all_filled(scores: Scores) -> Scores:
            if isinstance(usual, dict):
                return {name: filled(scores, name) for name in usual}
            return filled(scores, "score")

        return [
            own._replace(
                test_scores=all_filled(own.test_scores), train_scores=all_filled(own.train_scores)
            )
            for own in outcomes
        ]

    def report_failed_fits(self, outcomes: list[Outcome]) -> None:
        """Warn of the fits that failed, or raise if all did."""
        errors = Counter(own.fit_error for own in outcomes if own.fit_error)
        details = "".join(
            f"\n{count} fits failed with the following error:\n{error}"
            for error, count in errors.items()
        )
        cure = "Pass error_score='raise' to stop at the first."
        if errors.total() == len(outcomes):
            raise ValueError(f"All the {len(outcomes)} fits failed. {cure}\n{details}")
        if errors:
            warnings.warn(
                f"{errors.total()} fits failed out of a total of {len(outcomes)}. They score "
                f"{self.error_score}, and their candidates rank last. {cure}\n{details}",
                FitFailedWarning,
                stacklevel=4,
            )

    def _warn(self, error: str) -> None:
        message = f"Scoring failed, so this fold's score is {self.error_score}.\n{error}"
        warnings.warn(message, UserWarning, stacklevel=2)


def score_named(scores: Scores, name: str) -> Any:
    """Return that one of several scores, or the only one."""
    return scores[name] if isinstance(scores, dict) else scores


def is_several(scorer: Any) -> bool:
    """Tell whether it is scikit-learn's bundle of named scorers."""
    return hasattr(scorer, "_scorers")


def named_scorers(scorer: Any) -> dict[str, Any]:
    return scorer._scorers if is_several(scorer) else {"score": scorer}


def is_scikit_learns(scorer: Any) -> bool:
    """Tell whether every scorer is a named one, `make_scorer`'s, or the estimator's `score`."""
    homes = (type(own).__module__ for own in named_scorers(scorer).values())
    return all(home.startswith("sklearn.metrics.") for home in homes)


def _as_number(score: Any, scorer: Any) -> Any:
    if hasattr(score, "item") and np.size(score) == 1:
        score = score.item()
    if not isinstance(score, Number):
        raise ValueError(
            f"scoring must return a number, got {score} ({type(score)}) instead. (scorer={scorer})"
        )
    return score
