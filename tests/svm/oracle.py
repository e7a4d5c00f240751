"""The dual problem's optimality conditions, from a model's public attributes, in float64."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclf.reference.svm import gram


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def gram_of(model, X):
    X = dense(X).astype(np.float64)
    if model.kernel == "exponential":  # from differences, since the root magnifies any rounding
        return np.exp(-model.gamma * cdist(X, X))
    gamma = 1 / (X.shape[1] * X.var()) if model.gamma == "scale" else model.gamma
    return gram(X, X, model.kernel, gamma, model.coef0, model.degree)


def pair_problems(model, y):
    """Yield each pair's rows, signs y, multipliers α and intercept."""
    sign = -1 if len(model.classes_) == 2 else 1
    coef = np.zeros((len(model.classes_) - 1, len(y)))
    coef[:, model.support_] = sign * dense(model.dual_coef_)
    for at, (first, second) in enumerate(combinations(range(len(model.classes_)), 2)):
        rows = np.flatnonzero((y == first) | (y == second))
        signs = np.where(y[rows] == first, 1, -1)
        alpha = signs * coef[np.where(signs > 0, second - 1, first), rows]
        yield rows, signs, alpha, sign * model.intercept_[at]


def objectives(model, K, y):
    """Each pair's dual objective, which the solver maximises."""
    return [
        alpha.sum() - (signs * alpha) @ K[np.ix_(rows, rows)] @ (signs * alpha) / 2
        for rows, signs, alpha, _ in pair_problems(model, y)
    ]


def assert_kkt(y, C, alpha, gradient, intercept, tol):
    """LIBSVM's conditions on α, given the gradient Qα + p of any dual problem."""
    assert ((alpha >= 0) & (alpha <= C)).all()
    multipliers = gradient + y * intercept
    assert (multipliers[alpha < C] > -tol).all()
    assert (multipliers[alpha > 0] < tol).all()


def assert_optimal(model, K, y, weights=None, slack=1e-9):
    """Feasibility, the KKT conditions to `tol`, and the reported duality gap."""
    costs = model.C * (np.ones(len(y)) if weights is None else weights)
    for (rows, signs, alpha, intercept), gap in zip(
        pair_problems(model, y), model.duality_gap_, strict=True
    ):
        C = costs[rows]
        assert ((alpha >= 0) & (alpha <= C)).all()
        assert abs(signs @ alpha) <= 1e-10 * alpha.sum()
        expansion = K[np.ix_(rows, rows)] @ (signs * alpha)
        margins = signs * (expansion + intercept)
        assert (margins[alpha < C] >= 1 - model.tol - slack).all()
        assert (margins[alpha > 0] <= 1 + model.tol + slack).all()
        neg_gradient = signs - expansion
        rising = neg_gradient[np.where(signs > 0, alpha < C, alpha > 0)]
        falling = neg_gradient[np.where(signs > 0, alpha > 0, alpha < C)]
        assert rising.max() - falling.min() < model.tol + slack
        norm = (signs * alpha) @ expansion
        primal, dual = norm / 2 + C @ np.maximum(0, 1 - margins), alpha.sum() - norm / 2
        assert abs(primal - dual - gap) <= slack * C.sum()


def assert_nu_optimal(model, K, y, weights=None, slack=1e-9):
    """Each pair is an SVC's optimum, at the cost for which the multipliers sum to ν."""
    weights = np.ones(len(y)) if weights is None else weights
    for (rows, signs, alpha, intercept), gap in zip(
        pair_problems(model, y), model.duality_gap_, strict=True
    ):
        C = weights[rows] * alpha.sum() / (model.nu * weights[rows].sum())
        alpha = np.where(np.isclose(alpha, C, 1e-9, 0), C, alpha)
        assert abs(signs @ alpha) <= 1e-9 * alpha.sum()
        gradient = signs * (K[np.ix_(rows, rows)] @ (signs * alpha)) - 1
        assert_kkt(signs, C, alpha, gradient, intercept, model.tol + slack)
        excess = gradient + signs * intercept
        assert abs(C @ np.maximum(-excess, 0) + alpha @ excess - gap) <= slack * C.sum()
