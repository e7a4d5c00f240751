"""A small fitted model of each class and layout.

`python -m tests.io.specimens` stores the new ones, and those that it is given the names of.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import fastclf as f
from fastclf.io._migrations import FORMAT

from ..contracts.models import examples_beyond
from ..samples import clusters

STORED = Path(__file__).parent / "stored"
X, Y = clusters(30, 3)
X, Y = np.abs(X), np.array(["a", "b", "€"])[Y]
TAGS = (X > 1).astype(int)
NETWORK = {"max_iter": 3, "tol": None, "random_state": 0}
SPECIMENS = {
    "perceptron": f.Perceptron(average=True, **NETWORK),
    "sgd": f.SGDClassifier("log_loss", average=9, **NETWORK),
    "logistic": f.LogisticRegression(l1_ratio=0.5),
    "logistic-cv": f.LogisticRegressionCV(Cs=2, cv=2),
    "linear-svc": f.LinearSVC(warm_start=True),
    "linear-svc-stream": f.LinearSVC(),
    "linear-svc-sorted": f.LinearSVC(),
    "svc": f.SVC(probability=True, random_state=0),
    "svc-stream": f.SVC(),
    "svc-sparse": f.SVC(kernel="linear"),
    "svc-precomputed": f.SVC(kernel="precomputed"),
    "nu-svc": f.NuSVC(probability=True, random_state=0),
    "one-class": f.OneClassSVM(nu=0.2),
    "one-class-linear": f.OneClassSVM(kernel="linear"),
    "lssvc": f.LSSVC(n_centers=5, random_state=0),
    "lssvc-linear": f.LSSVC(kernel="linear"),
    "ridge": f.RidgeClassifier(),
    "ridge-cv": f.RidgeClassifierCV(store_cv_results=True),
    "rbf-features": f.RBFFeatures(4, random_state=0),
    "quadratic-features": f.QuadraticFeatures(),
    "mlp": f.MLPClassifier((4,), warm_start=True, **NETWORK),
    "mlp-standardized": f.MLPClassifier((4,), standardize=True, **NETWORK),
    "evolved": f.EvolvedMLPClassifier(2, population_size=9, warm_start=True, **NETWORK),
    "autoencoder": f.Autoencoder((4, 2), **NETWORK),
    "autoencoder-standardized": f.Autoencoder(2, standardize=True, **NETWORK),
    "recurrent": f.RecurrentClassifier(3, feedback=True, **NETWORK),
    "recurrent-validated": f.RecurrentClassifier(3, early_stopping=True, **NETWORK),
    "steps": f.StepTransformer(f.Autoencoder(2, **NETWORK)),
    "evolved-costs": f.EvolvedMLPClassifier(2, fitness=np.tri(3), population_size=9, **NETWORK),
    "knn-tags": f.KNeighborsClassifier(3, class_weight="balanced"),
    "tree-tags": f.DecisionTreeClassifier(random_state=0),
    "forest-tags": f.RandomForestClassifier(20, max_depth=2, oob_score=True, random_state=0),
    "mlp-tags": f.MLPClassifier(2, class_weight={0: 3}, **NETWORK),
    "hopfield-network": f.HopfieldNetwork(),
    "hopfield-network-dense": f.HopfieldNetwork(rule="dense"),
    "hopfield-classifier": f.HopfieldClassifier(),
    "hopfield-classifier-hebb": f.HopfieldClassifier(rule="hebb"),
    "centroid": f.NearestCentroid(),
    "knn": f.KNeighborsClassifier(3, p=3, metric_params={"w": np.arange(3)}),
    "knn-bytes": f.KNeighborsClassifier(3),
    "knn-search": f.NearestNeighbors(n_neighbors=3, metric="cosine"),
    "gaussian": f.GaussianNB(),
    "multinomial": f.MultinomialNB(),
    "bernoulli": f.BernoulliNB(),
    "complement": f.ComplementNB(norm=True),
    "categorical": f.CategoricalNB(min_categories=[2, 9, 3]),
    "lda": f.LinearDiscriminantAnalysis(),
    "qda": f.QuadraticDiscriminantAnalysis(store_covariance=True, reg_param=0.1),
    "qda-wide": f.QuadraticDiscriminantAnalysis(reg_param=0.1),
    "network": f.BayesNetClassifier("tree", n_bins=3),
    "forest": f.RandomForestClassifier(20, min_samples_leaf=2, oob_score=True, random_state=0),
    "tree": f.DecisionTreeClassifier(random_state=0),
}
SPECIMENS |= examples_beyond(SPECIMENS.values())

# What skops would lose, or rebuild by running code: a value for each kind of stand-in.
AWKWARD = {
    "flags": {False: [1, {}], True: None, None: 2, (1, 2): 3, "1": 4, 1.5: 5},
    "counts": defaultdict(int, {1: 2}),
    "vocabulary": {"007": np.int64(1), "\ud800": 2},
    "frozen": stats.loguniform(1, b=5),
    "distribution": stats.uniform,
    "sparse": sparse.csc_matrix(np.tri(2, 3)),
    "method": str.split,
    "missing": pd.NA,
    "index": pd.Index(["a", "007"], object, name="n"),
    "frame": pd.DataFrame({"a": ["007", None], 1: [1, 2]}, index=[7, 7]).astype({1: "uint8"}),
    "series": pd.Series([1, None], pd.CategoricalIndex(["b", "a"], ["b", "a"], True), "Int8", "s"),
}
# These ask little of scikit-learn's own state, which is for one version only.
COMPOSITES = {
    "search": f.RandomizedSearchCV(
        Pipeline([("model", f.GaussianNB())]),
        [
            {
                "model__var_smoothing": stats.uniform(),
                "model": [f.GaussianNB(priors=[0.2, 0.3, 0.5])],
            }
        ],
        n_iter=2,
        cv=2,
        random_state=0,
    ),
    "splitter": f.LogisticRegressionCV(Cs=[1.0], cv=KFold(2)),
    "awkward": FunctionTransformer(kw_args=AWKWARD),
}


def table_for(name, X=X):
    if name.startswith("hopfield-network"):
        return np.tile(X[:2] > 1, 4)
    if name == "qda-wide":
        return np.tile(X, 92)
    if name == "knn-bytes":
        return np.tile(20 * X, 22).astype(np.uint8)
    if name.startswith(("recurrent", "steps")):
        return np.stack([X, X], 1)
    forms = {"svc-sparse": sparse.csr_array(X)}
    return X @ X.T if name == "svc-precomputed" else forms.get(name, X)


def fitted(name):
    model = clone(SPECIMENS[name])
    if name.endswith("sorted"):
        rows = np.argsort(Y, kind="stable")[:15]
        return model.partial_fit(X[rows], Y[rows], classes=np.unique(Y))
    if name.endswith("stream"):
        return model.partial_fit(X, Y, classes=np.unique(Y))
    return model.fit(table_for(name), TAGS if name.endswith("tags") else Y)


def results(model, table):
    methods = "predict", "decision_function", "predict_proba", "transform", "recall"
    methods = ("kneighbors",) if isinstance(model, f.NearestNeighbors) else methods
    return {method: getattr(model, method)(table) for method in methods if hasattr(model, method)}


def carry_on(model, table):
    if getattr(model, "_is_multilabel", False):
        return model.fit(table, TAGS)
    if getattr(model, "early_stopping", False):
        return model.fit(table, Y)
    return getattr(model, "partial_fit", model.fit)(table, Y)


if __name__ == "__main__":
    for name in SPECIMENS:
        if name in sys.argv or not any(STORED.glob(f"*/{name}.npz")):
            path = STORED / f"format-{FORMAT}" / f"{name}.npz"
            path.parent.mkdir(parents=True, exist_ok=True)
            f.save(model := fitted(name), path)
            np.savez_compressed(
                path.with_suffix(".expected"), X=X, **results(model, table_for(name))
            )
    for name, model in COMPOSITES.items():
        if name in sys.argv or not any(STORED.glob(f"*/composites/{name}.npz")):
            path = STORED / f"format-{FORMAT}" / "composites" / f"{name}.npz"
            path.parent.mkdir(exist_ok=True)
            f.save(model.fit(X, Y), path)
