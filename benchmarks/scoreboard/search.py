"""Our grid search against scikit-learn's, which fits each candidate to each fold by itself."""

import time

import joblib
import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, StratifiedKFold

from ..machine import description
from ..measures import SETTLING_SECONDS, header, marked, peak_megabytes, row, seconds
from ..searches import MARGIN, N_FOLDS

_MOST_ROUNDS, _ENOUGH_SECONDS = 3, 30
_PEER_WARM_UP_ROWS = 600  # since it compiles nothing


def opening():
    yield (
        "Our `GridSearchCV` on five stratified folds, against scikit-learn's over our own model\n"
        '("plain"), whose faster `n_jobs` counts. In `svc-fashion-sklearn` that has\n'
        "scikit-learn's `SVC` instead. All refit the best candidate. The gap is the largest\n"
        f"between a candidate's two mean scores ({MARGIN} at most). Times are the best of up to\n"
        f"{_MOST_ROUNDS} rounds. None begins after {_ENOUGH_SECONDS} s, so **long cases run once**."
        "\nEach row is a run of its own, and names its machine.\n"
    )
    plain = "Plain, `n_jobs=1`", "Plain, all cores"
    yield header("Case", "Fits", "Ours", *plain, "Ratio", "Gap", "Peak", "Rounds", "Machine")


def _warm_up(search, X, y):
    """Let each worker load the kernels of the first, middle and last candidate, at full size."""
    settings = ParameterGrid(search.param_grid)
    some = (settings[at] for at in (0, len(settings) // 2, len(settings) - 1))
    grids = [{name: [value] for name, value in own.items()} for own in some]
    splits = [next(StratifiedKFold(N_FOLDS).split(X, y))] * joblib.effective_n_jobs(search.n_jobs)
    clone(search).set_params(param_grid=grids, cv=splits, refit=False).fit(X, y)


def _timed(search, X, y):
    time.sleep(SETTLING_SECONDS)
    return seconds(search.fit, X, y)


def _rounds(case, ours, plains, X, y):
    """Each round's times, with ours first."""
    rounds, warm_up_rows = [], slice(_PEER_WARM_UP_ROWS if case.peer else None)
    while len(rounds) < _MOST_ROUNDS and np.sum(rounds) < _ENOUGH_SECONDS:
        times = [_timed(ours, X, y)]
        for plain in plains:
            if not rounds:  # and no sooner, since joblib's workers end when they are idle
                _warm_up(plain, X[warm_up_rows], y[warm_up_rows])
            times.append(_timed(plain, X, y))
        rounds.append(times)
    return rounds


def checked_gap(name, ours, plain):
    """The largest difference of the mean scores. A faster wrong answer is no result."""
    gaps = np.abs(ours["mean_test_score"] - plain["mean_test_score"])
    if not gaps.max() <= MARGIN:
        raise SystemExit(
            f"In {name}, the mean scores of {ours['params'][gaps.argmax()]} differ by "
            f"{gaps.max():.4f}. Its row is unchanged."
        )
    return gaps.max()


def row_of(case):
    X, y, _, _ = case.data.load()
    ours = case.ours(X)
    plains = {n_jobs: case.plain(X, n_jobs) for n_jobs in ([-1] if case.peer else [1, -1])}
    megabytes = peak_megabytes(ours.fit, X, y)  # which also loads its kernels
    try:
        rounds = _rounds(case, ours, plains.values(), X, y)
    finally:
        get_reusable_executor(reuse=True).shutdown()  # or this process would wait for its workers
    gap = max(checked_gap(case.name, ours.cv_results_, own.cv_results_) for own in plains.values())
    best, *others = np.min(rounds, axis=0)
    times, ratio = dict(zip(plains, others, strict=True)), min(others) / best
    text = f"{ratio:.{2 if ratio < 3 else 1}f}×" + (f" ({case.target:g}×)" if case.target else "")
    return row(
        case.name,
        N_FOLDS * len(ours.cv_results_["params"]),
        *(
            f"{own:.{3 if own < 999 else 5}g} s" if own else "-"
            for own in (best, times.get(1), times[-1])
        ),
        marked(text, is_loss=ratio < 1, is_miss=ratio < (case.target or 0)),
        f"{gap:.4f}",
        f"{megabytes:,.0f} MB",
        len(rounds),
        description(),
    )
