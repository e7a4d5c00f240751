"""The estimators that the contracts hold: every row of `fastclf._models`.

A model is held to all contracts with its row's example parameters. It needs a line here only for
other or further settings, or for an exception that the contracts allow.
"""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

import fastclf
from fastclf import (
    LSSVC,
    SVC,
    Autoencoder,
    BayesNetClassifier,
    BernoulliNB,
    DecisionTreeClassifier,
    EvolvedMLPClassifier,
    ExtraTreeClassifier,
    ExtraTreesClassifier,
    GaussianNB,
    HopfieldClassifier,
    KNeighborsClassifier,
    LinearDiscriminantAnalysis,
    LinearSVC,
    LogisticRegression,
    LogisticRegressionCV,
    MLPClassifier,
    NearestCentroid,
    NearestNeighbors,
    NuSVC,
    OneClassSVM,
    Perceptron,
    QuadraticDiscriminantAnalysis,
    QuadraticFeatures,
    RandomForestClassifier,
    RBFFeatures,
    RidgeClassifier,
    RidgeClassifierCV,
    SGDClassifier,
)
from fastclf._models import MODELS as TABLE


def _on_rows(method):
    def call(self, X, *arguments, **keywords):
        return method(self, np.stack([X, X], axis=1), *arguments, **keywords)

    return call


class RecurrentClassifier(fastclf.RecurrentClassifier):
    """Takes each row of a table as a sequence of two steps."""

    fit, partial_fit, predict, predict_proba, transform, score = (
        _on_rows(getattr(fastclf.RecurrentClassifier, name))
        for name in ("fit", "partial_fit", "predict", "predict_proba", "transform", "score")
    )


class _OnSizes:
    """Takes the size of each value, for a model that refuses negative ones."""

    def _sizes(self, X):
        return abs(X) if sparse.issparse(X) else np.abs(X)

    def _count_block(self, block):
        return super()._count_block(block._replace(X=self._sizes(block.X)))

    def _log_scores(self, X):
        return super()._log_scores(self._sizes(X))


class MultinomialNB(_OnSizes, fastclf.MultinomialNB):
    pass


class ComplementNB(_OnSizes, fastclf.ComplementNB):
    pass


class CategoricalNB(_OnSizes, fastclf.CategoricalNB):
    def _sizes(self, X):
        """Each half unit is a category, up to a last one for all that is finite."""
        X = super()._sizes(X)
        values = X.data if sparse.issparse(X) else X
        values[:] = np.where(np.isfinite(values), 2 * np.minimum(values, 9), values)
        return X


def examples_beyond(models):
    """An example of each class in the table that takes rows, and that none of `models` has."""
    names = {type(model).__name__ for model in models}
    entries = (entry for entry in TABLE if entry.takes == "rows" and entry.name not in names)
    return {entry.name: entry.cls(**entry.example) for entry in entries}


NETWORK = {"max_iter": 20, "tol": None, "learning_rate_init": 0.01, "random_state": 0}
CONVERGED = {"tol": 1e-11, "max_iter": 10**5, "random_state": 0}

# Their statistics add up over batches.
SUMMED = {
    "centroid": NearestCentroid(shrink_threshold=0.1),
    "gaussian": GaussianNB(),
    "multinomial": MultinomialNB(),
    "bernoulli": BernoulliNB(),
    "complement": ComplementNB(),
    "categorical": CategoricalNB(),
    "lda": LinearDiscriminantAnalysis(),
    "lda-shrunk": LinearDiscriminantAnalysis("lsqr", 0.1),
    "qda": QuadraticDiscriminantAnalysis(reg_param=0.01),
}
# Each has no randomness that a row of no weight would change, and is solved tightly.
TABLE_CLASSIFIERS = {
    "perceptron": Perceptron(max_iter=20, tol=None, shuffle=False, average=True),
    "perceptron-sigmoid": Perceptron(rule="sigmoid", max_iter=50, tol=None, shuffle=False),
    "sgd": SGDClassifier(alpha=0.01, max_iter=20, tol=None, shuffle=False, average=99),
    "sgd-log": SGDClassifier("log_loss", alpha=0.01, max_iter=50, tol=None, shuffle=False),
    "logistic": LogisticRegression(tol=1e-13),
    "logistic-elastic": LogisticRegression(C=0.3, l1_ratio=0.8, tol=1e-13),
    "logistic-liblinear": LogisticRegression(solver="liblinear", tol=1e-13),
    "logistic-cv": LogisticRegressionCV(Cs=[1], l1_ratios=[0], cv=2, tol=1e-13),
    "svc": SVC(tol=1e-9),
    "svc-linear": SVC(kernel="linear", tol=1e-9),
    "svc-probability": SVC(tol=1e-9, probability=True, random_state=0),
    "nu-svc": NuSVC(nu=0.15, tol=1e-9),
    "linear-svc": LinearSVC(tol=1e-14),
    "linear-svc-free": LinearSVC(tol=1e-14, penalize_intercept=False),
    "linear-svc-l1": LinearSVC("l1", C=0.1, **CONVERGED),
    "linear-svc-hinge": LinearSVC(loss="hinge", C=0.01, **CONVERGED),
    "linear-svc-joint": LinearSVC(multi_class="crammer_singer", C=0.01, **CONVERGED),
    "lssvc": LSSVC(),
    "lssvc-linear": LSSVC(kernel="linear"),
    "lssvc-nystroem": LSSVC(n_centers=40, max_support=25, random_state=0),
    "ridge": RidgeClassifier(tol=1e-9),
    "ridge-origin": RidgeClassifier(tol=1e-9, fit_intercept=False),
    "ridge-cv": RidgeClassifierCV(),
    "mlp": MLPClassifier((60, 5), "tanh", batch_size=32, **NETWORK),
    "mlp-online": MLPClassifier(8, "logistic", batch_size=1, loss="squared_error", **NETWORK),
    "mlp-lbfgs": MLPClassifier((), solver="lbfgs", alpha=9, max_iter=5, tol=None, random_state=0),
    "evolved": EvolvedMLPClassifier(
        5, population_size=60, max_iter=40, sample_size=75, tol=None, random_state=0
    ),
    "hopfield": HopfieldClassifier(),
    **SUMMED,
    "centroid-median": NearestCentroid("manhattan"),
    "network": BayesNetClassifier("tree", n_bins=3),
    "knn": KNeighborsClassifier(),
    "knn-manhattan": KNeighborsClassifier(weights="distance", p=1),
    "tree": DecisionTreeClassifier(max_leaf_nodes=12, random_state=0),
    "tree-random": DecisionTreeClassifier(splitter="random", max_depth=5, random_state=0),
    "forest": RandomForestClassifier(7, max_depth=6, random_state=0),
    "tree-extra": ExtraTreeClassifier(max_features=0.6, max_depth=6, random_state=0),
    "trees-extra": ExtraTreesClassifier(7, max_depth=6, random_state=0),
}
TRANSFORMERS = {"autoencoder": Autoencoder((9, 3), activation="tanh", noise=0.1, **NETWORK)}
# These learn nothing, so they have no progress to show, and their work is in `transform`.
MAPS = {"quadratic": QuadraticFeatures(compact=True), "rbf": RBFFeatures(20, random_state=0)}
SEARCHES = {"knn-search": NearestNeighbors(n_neighbors=3)}
DETECTORS = {"one-class": OneClassSVM(nu=0.2, tol=1e-9)}
_LISTED = TABLE_CLASSIFIERS | TRANSFORMERS | MAPS | SEARCHES | DETECTORS
for name, model in examples_beyond(_LISTED.values()).items():
    (TABLE_CLASSIFIERS if is_classifier(model) else TRANSFORMERS)[name] = model
CLASSIFIERS = TABLE_CLASSIFIERS | {"recurrent": RecurrentClassifier(9, **NETWORK)}
MODELS = CLASSIFIERS | TRANSFORMERS | MAPS | SEARCHES | DETECTORS
# A weight of 2 is the row twice, except where rows are drawn or visited in turn, or vote.
INEXACT = ("perceptron", "svc-probability", "lssvc-nystroem", "mlp", "evolved", "knn", "recurrent")
INEXACT += ("sgd", "forest")
INEXACT += ("ridge-cv",)  # which leaves out a row with all of its weight
EXACT = [name for name in CLASSIFIERS if not name.startswith(INEXACT)]
# Those for which any cut of the rows gives the model of one epoch.
EXACT_STREAMS = [
    *SUMMED.values(),
    KNeighborsClassifier(),
    Perceptron(max_iter=1, tol=None, shuffle=False, average=True, penalty="l2", alpha=0.01),
    Perceptron(max_iter=1, tol=None, shuffle=False, rule="delta", eta0=0.01),
    SGDClassifier(max_iter=1, tol=None, shuffle=False, average=25),
    LSSVC(kernel="linear"),
    MLPClassifier(9, batch_size=1, max_iter=1, tol=None, shuffle=False, random_state=0),
    RecurrentClassifier(
        9, batch_size=1, max_iter=1, tol=None, shuffle=False, standardize=False, random_state=0
    ),
]
# For each class, parameters that keep it busy for many seconds on a large table of noise.
ENDLESS = {
    "Perceptron": {"max_iter": 10**9, "tol": None},
    "SGDClassifier": {"max_iter": 10**9, "tol": None},
    "SVC": {"C": 1e6, "tol": 1e-12, "gamma": 0.01},
    "NuSVC": {"nu": 0.1, "tol": 1e-12, "gamma": 0.01},
    "OneClassSVM": {"nu": 0.1, "tol": 1e-12, "gamma": 3},
    "LinearSVC": {"loss": "hinge", "C": 1e6, "max_iter": 10**9},
    "RandomForestClassifier": {"n_estimators": 10**4},
    "LSSVC": {"n_centers": 9000},
    "MLPClassifier": {"max_iter": 10**9, "tol": None},
    "EvolvedMLPClassifier": {"max_iter": 10**9, "tol": None},
    "Autoencoder": {"max_iter": 10**9, "tol": None},
    "RecurrentClassifier": {"max_iter": 10**9, "tol": None},
}
MIRRORED = {entry.cls: entry.sklearn_cls for entry in TABLE if entry.sklearn_module}


def each(names):
    return pytest.mark.parametrize("model", list(names), indirect=True)


each_model, each_classifier = each(MODELS), each(CLASSIFIERS)
each_table_model = each(TABLE_CLASSIFIERS | TRANSFORMERS | MAPS | SEARCHES | DETECTORS)


def make(name):
    return clone(MODELS[name])


def having(attribute):
    return [name for name, model in MODELS.items() if hasattr(model, attribute)]


def with_class_weight(model, class_weight, n_classes=3):
    """A model that has priors instead gets those."""
    if hasattr(model, "class_weight"):
        return model.set_params(class_weight=class_weight)
    if class_weight is None:
        return model
    factors = {} if class_weight == "balanced" else class_weight
    priors = np.array([factors.get(label, 1) for label in range(n_classes)])
    name = "priors" if hasattr(model, "priors") else "class_prior"
    return model.set_params(**{name: priors / priors.sum()})


def scores(model, X):
    """All that a model says about `X`, as one matrix of numbers."""
    methods = "decision_function", "predict_proba", "transform"
    results = [getattr(model, name)(X) for name in methods if hasattr(model, name)]
    results = results or ([model.predict(X)] if is_classifier(model) else model.kneighbors(X))
    return np.column_stack([part.toarray() if sparse.issparse(part) else part for part in results])
