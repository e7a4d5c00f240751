import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn import linear_model

from fastclf import LinearSVC, LogisticRegression
from fastclf.reference import logistic
from fastclf.reference.linear_svm import objectives

from ..cases import BY_NAME
from ..measures import best_times, header, peak_megabytes, row, seconds


def linear_svc_stream():
    yield header("Data", "`loss`", "`fit`", "Stream", "Its objective")
    both = "squared_hinge", "hinge"
    for name, losses in {"covtype": both, "fashion": both[:1], "news20": both}.items():
        case = BY_NAME[f"linear-svc-{name}"]
        X, y, *test = case.data.load()
        for loss in losses:
            whole, stream = (LinearSVC(loss=loss, random_state=0, **case.parameters) for _ in "ab")
            for rows in np.array_split(np.random.default_rng(0).permutation(len(y)), 10):
                stream.partial_fit(X[rows], y[rows], classes=np.unique(y))
            reached = objectives(X, y, stream.coef_, stream.intercept_, stream.C, loss).sum()
            excess = reached / whole.fit(X, y).objective_.sum() - 1
            scores = (f"{model.score(*test):.2%}" for model in (whole, stream))
            yield row(name, f'`"{loss}"`', *scores, f"{excess:+.2%}")


def linear_svc_scaling():
    yield header("Rows", "Classes", "Input", "Time", "Peak of `fit`")
    random = np.random.default_rng(0)
    X = random.standard_normal((10**7, 50), np.float32)
    for n_classes in 2, 5:
        planes = random.standard_normal((50, n_classes), np.float32) / 3
        y = (X @ planes + random.standard_normal((len(X), n_classes), np.float32)).argmax(axis=1)
        model = LinearSVC().fit(X[:9000], y[:9000])
        for n_rows in 10**6, 10**7:
            data = X[:n_rows], y[:n_rows]
            time = min(seconds(model.fit, *data) for _ in range(3))
            sizes = (
                f"{n:,.0f} MB" for n in (data[0].nbytes / 2**20, peak_megabytes(model.fit, *data))
            )
            yield row(f"{n_rows:,}", n_classes, next(sizes), f"{time:.2f} s", next(sizes))


def logistic_unscaled():
    """Fits of raw float32 columns. The minimum is scikit-learn's, on centred float64 ones."""
    yield header("Data", "Solver", "Above the minimum", "Time, over ours on standardised columns")
    for name in "adult", "covtype":
        data = BY_NAME[f"logistic-{name}"].data
        (X, y, *_), scaled = replace(data, is_raw=True).load(), data.load()[:2]
        exact = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
        exact.fit(centred := X - X.mean(axis=0, dtype=float), y)
        least = logistic.objective(centred, y, exact.coef_, exact.intercept_, 1)
        solvers = "lbfgs", "newton-cholesky"
        models = {f'`"{own}"`': linear_model.LogisticRegression(solver=own) for own in solvers}
        models["fastclf"] = LogisticRegression().fit(X, y)
        with warnings.catch_warnings(action="ignore"):
            jobs = (partial(model.fit, X, y) for model in models.values())
            *times, usual = best_times(*jobs, partial(LogisticRegression().fit, *scaled))
        for (solver, model), time in zip(models.items(), times, strict=True):
            excess = logistic.objective(X, y, model.coef_, model.intercept_, 1) / least - 1
            yield row(name, solver, f"{excess:.0e}", f"{time / usual:.2f}×")


FIGURES = logistic_unscaled, linear_svc_stream, linear_svc_scaling
