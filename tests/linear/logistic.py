"""An oracle of logistic regression's minimum, and the tables and routes that it is checked on."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import softmax

from fastclf.linear._logistic import costs, proximal, row_space, smooth, solver, working_sets
from fastclf.reference.logistic import all_scores, objective

from ..samples import clusters


def slopes_of(X, y, coef, intercept, weights=1):
    """Return the summed loss's gradient, by the weights and by the intercepts."""
    shares = softmax(all_scores(X @ coef.T + intercept), axis=1)
    errors = (np.transpose([weights]) * (shares - (y[:, None] == np.unique(y))))[:, -len(coef) :]
    return errors.T @ X, errors.sum(axis=0)


def least_objective(X, y, C, l1_ratio=0, fit_intercept=True):
    """Minimise on whitened columns, or for the L1 norm over the weights' two signs."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
    X = X - fit_intercept * X.mean(axis=0)
    n_units, n_columns = y.max() + 1 if y.max() > 1 else 1, X.shape[1]
    if l1_ratio:
        scales = np.diag(1 / np.sqrt(np.square(X).sum(axis=0) + 1 / C))
        basis = np.hstack([scales, -scales])
    else:
        triangle = np.linalg.qr(np.vstack([X, np.eye(n_columns) / C**0.5]), "r")
        basis = np.linalg.inv(triangle)
    norm = l1_ratio / C * np.abs(basis).sum(axis=0)

    def value_and_gradient(vector):
        own = vector.reshape(n_units, -1)
        coef, intercept = own[:, :-1] @ basis.T, fit_intercept * own[:, -1] / len(y) ** 0.5
        value = objective(X, y, coef, intercept, 1) - np.square(coef).sum() / 2
        value += (1 - l1_ratio) / C * np.square(coef).sum() / 2 + (own[:, :-1] @ norm).sum()
        by_weights, by_intercepts = slopes_of(X, y, coef, intercept)
        by_weights = (by_weights + (1 - l1_ratio) / C * coef) @ basis + norm
        by_intercepts = fit_intercept * by_intercepts / len(y) ** 0.5
        return value, np.column_stack([by_weights, by_intercepts]).ravel()

    bounds = n_units * ([(0 if l1_ratio else None, None)] * basis.shape[1] + [(None, None)])
    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 3000}
    start = np.zeros(len(bounds))
    return C * minimize(value_and_gradient, start, jac=True, bounds=bounds, options=options).fun


def table(name, n_classes):
    X, y = clusters(300, 8, n_classes, spread=0.6)
    random = np.random.default_rng(1)
    if name == "units":
        X = X * np.logspace(-3, 9, 8)
    elif name == "far":
        X = X + np.logspace(0, 7, 8)
    elif name == "collinear":
        X = np.column_stack(
            [X, X[:, :2], np.eye(4)[random.integers(4, size=300)], 0 * y, 0 * y + 3]
        )
    elif name == "rare":
        X = np.column_stack([X, 50 * np.eye(300, 6)])
        X[10, 0] = 1e4
    elif name == "uneven":
        y = np.where(np.arange(300) < 4 * n_classes, y, 0)
    elif name == "wide":
        X, y = clusters(30, 100, n_classes, zeros=0.8)
    return X, y


TABLES = "plain", "units", "far", "collinear", "rare", "uneven", "wide"


def take_route(monkeypatch, route):
    """Make a small table take a route that sizes would choose, at the `tol` that is asked for."""
    estimate = costs.estimate

    def without(*kinds):
        def plan(problem, is_whole, *others):
            own = estimate(problem, is_whole, *others)
            return own._replace(passes=np.inf) if is_whole in kinds else own

        monkeypatch.setattr(costs, "estimate", plan)

    monkeypatch.setattr(solver, "_SMALL_TIME", 0)
    if route in ("blocks", "diagonal"):
        without(True, route == "blocks")
    elif route == "sampled":
        monkeypatch.setattr(costs, "_FREE_TIME", 0)
        monkeypatch.setattr(costs, "_PASS_SHARE", 0)
        monkeypatch.setattr(proximal, "_FIRST_GROWTH", 1)
    elif route == "from-sample":
        monkeypatch.setattr(solver, "_LEAST_SAMPLE", 30)
        monkeypatch.setattr(solver, "_SAMPLE_BY_COEF", 0)
    elif route == "row-space":
        monkeypatch.setattr(row_space, "_LEAST_COLUMNS", 0)
        monkeypatch.setattr(row_space, "_WIDE", 0)
    elif route == "columns":
        monkeypatch.setattr(proximal, "suits_hessian", lambda problem: False)
        monkeypatch.setattr(working_sets, "_LEAST_COLUMNS", 2)
    elif route == "hessian":
        monkeypatch.setattr(proximal, "suits_hessian", lambda problem: True)
    else:
        assert route == "whole"
        monkeypatch.setattr(smooth, "_FREE_PASSES", 1e9)
