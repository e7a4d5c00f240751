"""Threads, joblib's workers, memory and Ctrl-C."""

import os
import signal
import threading
import time

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import model_selection, tree
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection

from fastclf import ExtraTreeClassifier, GridSearchCV, KNeighborsClassifier
from fastclf._base.sharing import Sharing
from fastclf.search import _running
from fastclf.search._plan import Candidate, cut_for, plan_tasks

from ..samples import clusters
from .oracle import split_scores

X, Y = clusters(90, spread=0.8, zeros=0)
KNN, K_GRID = KNeighborsClassifier(), {"n_neighbors": [1, 4, 9], "p": [1, 2]}


@pytest.fixture(autouse=True)
def _eight_cores(monkeypatch):
    monkeypatch.setattr("fastclf._base.threads.core_limit", lambda: 8)


def calling(function):
    """Return a scorer that calls `function` on the thread of each fit."""
    return make_scorer(lambda y, predicted: function() or 0)


def test_n_jobs_changes_nothing_even_under_the_global_seed():
    model = make_pipeline(GaussianRandomProjection(3), ExtraTreeClassifier())
    grid = {"extratreeclassifier__max_depth": [2, 4, None]}
    state, scores = np.random.get_state(), []
    for n_jobs in 1, 2, 5:
        np.random.set_state(state)
        scores.append(split_scores(GridSearchCV(model, grid, n_jobs=n_jobs).fit(X, Y)))
    assert_array_equal(scores[1:], [scores[0]] * 2)


@pytest.mark.parametrize("n_jobs", [4, 2])
def test_n_jobs_fits_run_at_once_in_this_process(n_jobs):
    inside, all_busy = [], threading.Event()

    def count_fits():
        inside.append(1)
        if (count := len(inside)) == n_jobs:
            all_busy.set()
        assert all_busy.wait(20)
        time.sleep(0.005)
        inside.pop()
        return count

    search = GridSearchCV(KNN, K_GRID, scoring=calling(count_fits), error_score="raise")
    assert split_scores(search.set_params(n_jobs=n_jobs).fit(X, Y)).max() == n_jobs


def test_without_memory_one_fold_runs_at_a_time_with_the_same_scores(monkeypatch):
    monkeypatch.setattr(_running, "free_memory", lambda: X.nbytes)
    scoring = {"right": "accuracy", "thread": calling(threading.get_ident)}
    results = (
        GridSearchCV(KNN, K_GRID, scoring=scoring, refit=False, n_jobs=4).fit(X, Y).cv_results_
    )
    plain = model_selection.GridSearchCV(KNN, K_GRID).fit(X, Y).cv_results_
    assert_array_equal(results["mean_test_right"], plain["mean_test_score"])
    assert set(results["mean_test_thread"]) == {threading.get_ident()}


def test_a_user_s_scorer_is_called_by_one_thread_at_a_time():
    inside = []

    def count_callers(model, X, y):
        inside.append(1)
        time.sleep(0.002)
        return len(inside) * inside.pop()

    search = GridSearchCV(KNN, K_GRID, scoring=count_callers, n_jobs=4).fit(X, Y)
    assert set(split_scores(search).ravel()) == {1}


def test_other_libraries_models_go_to_joblib():
    model, grid = tree.DecisionTreeClassifier(random_state=0), {"max_depth": [1, 2, 3]}
    scoring = {"right": "accuracy", "process": calling(os.getpid)}
    with joblib.parallel_config(backend="loky", idle_worker_timeout=1):
        search = GridSearchCV(model, grid, scoring=scoring, refit=False, n_jobs=2).fit(X, Y)
    plain = model_selection.GridSearchCV(model, grid).fit(X, Y).cv_results_
    assert_array_equal(search.cv_results_["mean_test_right"], plain["mean_test_score"])
    assert os.getpid() not in search.cv_results_["split0_test_process"]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ctrl_c_ends_the_running_fits_and_keeps_the_earlier_results(n_jobs):
    search = GridSearchCV(KNN, K_GRID, n_jobs=n_jobs).fit(X, Y)
    earlier, begun, ended = search.cv_results_, [], []
    all_busy = threading.Barrier(n_jobs, lambda: signal.raise_signal(signal.SIGINT))

    def work_for_long():
        begun.append(1)
        all_busy.wait(20)
        for _ in range(2000):
            time.sleep(0.01)
        ended.append(1)

    with pytest.raises(KeyboardInterrupt):
        search.set_params(scoring=calling(work_for_long)).fit(X, Y)
    assert (len(begun), ended) == (n_jobs, [])
    assert search.cv_results_ is earlier
    again = search.set_params(scoring=None).fit(X, Y).cv_results_
    assert_array_equal(again["mean_test_score"], earlier["mean_test_score"])


def test_after_an_error_no_other_fit_begins():
    calls = []

    def fail():
        calls.append(1)
        raise OSError("the cause")

    with pytest.raises(OSError, match="the cause"):
        GridSearchCV(KNN, K_GRID, scoring=calling(fail), n_jobs=2, error_score="raise").fit(X, Y)
    assert len(calls) <= 2


@pytest.mark.parametrize(("n_workers", "n_tasks"), [(1, 2), (2, 6), (100, 15)])
def test_a_group_is_cut_by_its_first_parameter_and_then_by_fold(monkeypatch, n_workers, n_tasks):
    sharing = Sharing(("p", "n_neighbors"), "all", fit_fold=None, fit_folds=list)
    monkeypatch.setattr(KNeighborsClassifier, "_sharing", lambda _: sharing)
    settings = model_selection.ParameterGrid({"p": [1, 2, 3], "n_neighbors": [1, 2]})
    candidates = [Candidate.of(*own, KNN) for own in enumerate(settings)]
    tasks = cut_for(n_workers, plan_tasks(candidates, 5, spans_folds=True, routes_metadata=False))
    fits = [(own.number, at) for task in tasks for own in task.candidates for at in task.splits]
    assert sorted(fits) == list(np.ndindex(6, 5))
    assert len(tasks) == n_tasks
    assert all({own.last.n_neighbors for own in task.candidates} == {1, 2} for task in tasks)
