"""A search's `fit`: from its arguments to tasks, and from their scores to the results."""

import copy
import time
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from .._base.sharing import Split
from .._core.jit import Array
from ._folds import Data, count_rows
from ._plan import Candidate, plan_tasks, seed_unseeded
from ._progress import recording
from ._running import run
from ._scoring import Outcome, Scoring, is_scikit_learns, is_several, named_scorers, score_named

# The attributes that not every fit sets.
_OPTIONAL = {
    "best_estimator_",
    "best_index_",
    "best_params_",
    "best_score_",
    "refit_time_",
    "feature_names_in_",
}


class SharedSearch(BaseEstimator):
    """Takes over the fits of one of scikit-learn's searches, which keeps all else."""

    def _settings(self) -> Iterable[dict[str, Any]]:
        """Return each candidate's parameters."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, and fit the best to all rows.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The rows, in any form that the estimator takes.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Each row's target.
        **params : dict
            Arguments for the estimator's `fit`, the scorer and the splitter, such as
            `sample_weight` and `groups`. Those with a value for each row are split with the rows.

        Returns
        -------
        self
            The fitted search.
        """
        if self._has_other_loop():
            return super().fit(X, y, **params)
        self._validate_params()
        # A failure leaves the earlier results as they were, and a success none of them.
        aside = copy.copy(self)
        aside.__dict__ = {name: own for name, own in vars(self).items() if name not in _OPTIONAL}
        X, y = indexable(X, y)
        aside._search(X, y, params)
        self.__dict__ = aside.__dict__
        return self

    def _has_other_loop(self) -> bool:
        """Tell whether callbacks, or a subclass's `_run_search`, need scikit-learn's own loop."""
        is_overridden = not self._run_search.__module__.startswith("sklearn.")
        return is_overridden or bool(getattr(self, "_skl_callbacks", None))

    def _search(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        scorer, metric = self._get_scorers()
        routed = self._get_routed_params_for_fit(params)
        splits = self._splits(X, y, routed.splitter.split)
        data = Data(X, y, dict(routed.estimator.fit), dict(routed.scorer.score), splits)
        settings = list(self._settings())
        if not (settings and splits):
            raise ValueError("No fits were performed: cv gave no splits, or there is no candidate.")
        scoring = self._scoring(scorer, data)
        outcomes = self._cross_validate(settings, data, scoring)
        scoring.report_failed_fits(outcomes)

        table = [own._asdict() for own in scoring.with_error_scores(outcomes)]
        self.n_splits_, self.multimetric_ = len(splits), isinstance(table[0]["test_scores"], dict)
        self.scorer_ = named_scorers(scorer) if is_several(scorer) else scorer
        self.cv_results_ = self._format_results(settings, len(splits), table)
        for name in table[0]["test_scores"] if self.multimetric_ else ["score"]:
            failed = [
                own.candidate for own in outcomes if score_named(own.test_scores, name) is None
            ]
            _rank_last(self.cv_results_[f"rank_test_{name}"], failed)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(table[0]["test_scores"])
            metric = self.refit
        self._keep_best(metric, data)

    def _splits(self, X: Any, y: Any, params: dict[str, Any]) -> list[Split]:
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        numbers, n_splits = np.arange(count_rows(X) or 0), cv.get_n_splits(X, y, **params)
        splits = [Split(numbers[train], numbers[test]) for train, test in cv.split(X, y, **params)]
        if len(splits) != n_splits:
            raise ValueError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {n_splits} splits, got {len(splits)}."
            )
        return splits

    def _scoring(self, scorer: Any, data: Data) -> Scoring:
        # A pipeline's own `score` may route metadata to any of its steps.
        calls_pipeline = self.scoring is None and isinstance(self.estimator, Pipeline)
        is_direct = is_scikit_learns(scorer) and not (calls_pipeline and _routes(data.score_params))
        return Scoring(scorer, self.error_score, self.return_train_score, is_direct)

    def _cross_validate(
        self, settings: list[dict[str, Any]], data: Data, scoring: Scoring
    ) -> list[Outcome]:
        """Return each candidate's outcome on each split."""
        candidates = [Candidate.of(*own, self.estimator) for own in enumerate(settings)]
        seed_unseeded(candidates)
        tasks = plan_tasks(
            candidates,
            len(data.splits),
            spans_folds=data.suits_groups,
            routes_metadata=_routes(data.fit_params),
        )
        outcomes: list[Outcome] = []
        with recording(self, tasks, outcomes) as record:
            run(self, tasks, data, scoring, record)
        return sorted(outcomes, key=lambda own: (own.candidate, own.split))

    def _keep_best(self, metric: str, data: Data) -> None:
        results = self.cv_results_
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        if self.refit:
            best = Candidate.of(self.best_index_, self.best_params_, self.estimator).estimator
            began = time.perf_counter()
            best.fit(data.X, *([] if data.y is None else [data.y]), **data.fit_params)
            self.best_estimator_, self.refit_time_ = best, time.perf_counter() - began
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_


def _routes(params: dict[str, Any]) -> bool:
    return bool(params) and get_config()["enable_metadata_routing"]


def _rank_last(ranks: Array, failed: list[int]) -> None:
    """Put the candidates that failed on any fold behind all others, whatever `error_score` is."""
    others = np.sort(np.delete(ranks, failed))
    if len(others):
        ranks[:] = others.searchsorted(ranks) + 1
        ranks[failed] = len(others) + 1
