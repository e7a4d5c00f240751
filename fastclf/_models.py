"""The table of models. It imports nothing of the library's, so that `import fastclf` stays free.

A row here exports a model, and enters it in the demo, `--precompile`, the contract suite, the
stored specimens and the manual's index.
"""

import importlib
from typing import Any, Literal, NamedTuple

Parameters = dict[str, Any]


class Model(NamedTuple):
    """One public estimator."""

    name: str
    family: str  # its package
    page: str  # of the manual
    sklearn_module: str | None = None  # which has a class of this name, that ours mirrors
    example: Parameters = {}  # for a good fit to the digits, in a moment
    takes: Literal["rows", "codes", "sequences", "bits"] = "rows"
    keeps_bytes: bool = False  # whether uint8 rows have kernels of their own

    @property
    def cls(self) -> Any:
        """Our class."""
        return getattr(importlib.import_module(f"fastclf.{self.family}"), self.name)

    @property
    def sklearn_cls(self) -> Any:
        """scikit-learn's class, or None."""
        module = self.sklearn_module and importlib.import_module(f"sklearn.{self.sklearn_module}")
        return module and getattr(module, self.name)


_QUICK: Parameters = {"tol": 0.01, "random_state": 0}

MODELS = (
    Model("LogisticRegression", "linear", "logistic", "linear_model"),
    Model("LogisticRegressionCV", "linear", "logistic", "linear_model", example={"Cs": 3, "cv": 3}),
    Model(
        "Perceptron", "linear", "perceptron", "linear_model", example={"max_iter": 20, "tol": None}
    ),
    Model(
        "SGDClassifier",
        "linear",
        "sgd",
        "linear_model",
        example={"max_iter": 20, "tol": None, "random_state": 0},
    ),
    Model("LinearSVC", "linear", "linear_svc", "svm"),
    Model("SVC", "svm", "svc", "svm", example={"C": 10}, keeps_bytes=True),
    Model("NuSVC", "svm", "nu", "svm", example={"nu": 0.1}, keeps_bytes=True),
    Model("OneClassSVM", "svm", "nu", "svm", example={"nu": 0.1}, keeps_bytes=True),
    Model("LSSVC", "svm", "lssvc", example={"C": 10}),
    Model("RidgeClassifier", "svm", "ridge", "linear_model"),
    Model("RidgeClassifierCV", "svm", "ridge", "linear_model"),
    Model("RBFFeatures", "svm", "features", example={"n_centers": 300, "random_state": 0}),
    Model("QuadraticFeatures", "svm", "features", example={"compact": True}),
    Model("MLPClassifier", "neural", "networks", "neural_network", example=_QUICK),
    Model("Autoencoder", "neural", "networks", example={"hidden_layer_sizes": 16, **_QUICK}),
    Model("RecurrentClassifier", "neural", "networks", example=_QUICK, takes="sequences"),
    Model(
        "EvolvedMLPClassifier",
        "neural",
        "evolution",
        example={"max_iter": 200, "tol": None, "random_state": 0},
    ),
    Model("HopfieldNetwork", "hopfield", "hopfield", example={"rule": "dense"}, takes="bits"),
    Model("HopfieldClassifier", "hopfield", "hopfield"),
    Model("KNeighborsClassifier", "neighbors", "neighbors", "neighbors", keeps_bytes=True),
    Model("NearestNeighbors", "neighbors", "neighbors", "neighbors", example={"n_neighbors": 1}),
    Model("NearestCentroid", "neighbors", "neighbors", "neighbors"),
    Model("GaussianNB", "bayes", "bayes", "naive_bayes", example={"var_smoothing": 0.01}),
    Model("MultinomialNB", "bayes", "bayes", "naive_bayes"),
    Model("BernoulliNB", "bayes", "bayes", "naive_bayes", example={"binarize": 0.5}),
    Model("ComplementNB", "bayes", "bayes", "naive_bayes"),
    Model(
        "CategoricalNB",
        "bayes",
        "bayes",
        "naive_bayes",
        example={"min_categories": 5},
        takes="codes",
    ),
    Model("LinearDiscriminantAnalysis", "bayes", "bayes", "discriminant_analysis"),
    Model(
        "QuadraticDiscriminantAnalysis",
        "bayes",
        "bayes",
        "discriminant_analysis",
        example={"solver": "eigen", "shrinkage": 0.2},
    ),
    Model("BayesNetClassifier", "bayes", "bayes_net", example={"structure": "tree", "n_bins": 3}),
    Model("DecisionTreeClassifier", "tree", "tree", "tree", example={"random_state": 0}),
    Model(
        "ExtraTreeClassifier",
        "tree",
        "tree",
        "tree",
        example={"random_state": 0, "max_features": None},
    ),
    *(
        Model(name, "tree", "forest", "ensemble", example={"n_estimators": 20, "random_state": 0})
        for name in ("RandomForestClassifier", "ExtraTreesClassifier")
    ),
)
