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
    routes: tuple[Parameters, ...] = ({},)  # which between them reach all of its kernels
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
_TWO_ITER: Parameters = {"max_iter": 2}
_HOPFIELD_RULES = {"rule": "dense"}, {"rule": "hebb"}, {"rule": "storkey"}

MODELS = (
    Model(
        "LogisticRegression",
        "linear",
        "logistic",
        "linear_model",
        routes=({}, {"l1_ratio": 1, **_TWO_ITER}, {"C": float("inf"), **_TWO_ITER}),
    ),
    Model(
        "LogisticRegressionCV",
        "linear",
        "logistic",
        "linear_model",
        example={"Cs": 3, "cv": 3},
        routes=({"Cs": 1, "cv": 2},),
    ),
    Model(
        "Perceptron",
        "linear",
        "perceptron",
        "linear_model",
        example={"max_iter": 20, "tol": None},
        routes=({"rule": "delta", "average": True, **_TWO_ITER},),
    ),
    Model(
        "SGDClassifier",
        "linear",
        "sgd",
        "linear_model",
        example={"max_iter": 20, "tol": None, "random_state": 0},
        routes=(_TWO_ITER, {"average": True, **_TWO_ITER}),
    ),
    Model(
        "LinearSVC",
        "linear",
        "linear_svc",
        "svm",
        routes=(
            _TWO_ITER,
            {"penalize_intercept": False, **_TWO_ITER},
            {"penalty": "l1", **_TWO_ITER},
            {"loss": "hinge", **_TWO_ITER},
            {"multi_class": "crammer_singer", **_TWO_ITER},
        ),
    ),
    Model(
        "SVC",
        "svm",
        "svc",
        "svm",
        example={"C": 10},
        routes=(
            {"probability": True, "C": 0.01},
            {"tol": 1e-9},  # which raises float32 to float64
            {"kernel": "linear", "C": 1e3, "max_iter": 99},
        ),
        keeps_bytes=True,
    ),
    Model(
        "NuSVC",
        "svm",
        "nu",
        "svm",
        example={"nu": 0.1},
        routes=({"probability": True, "class_weight": "balanced"},),
        keeps_bytes=True,
    ),
    Model(
        "OneClassSVM",
        "svm",
        "nu",
        "svm",
        example={"nu": 0.1},
        routes=({}, {"tol": 1e-7}),
        keeps_bytes=True,
    ),
    Model(
        "LSSVC",
        "svm",
        "lssvc",
        example={"C": 10},
        routes=({}, {"n_centers": 20, "max_support": 9}, {"kernel": "linear"}),
    ),
    Model("RidgeClassifier", "svm", "ridge", "linear_model", routes=({}, {"positive": True})),
    Model("RidgeClassifierCV", "svm", "ridge", "linear_model"),
    Model(
        "RBFFeatures",
        "svm",
        "features",
        example={"n_centers": 300, "random_state": 0},
        routes=({"n_centers": 9},),
    ),
    Model("QuadraticFeatures", "svm", "features", example={"compact": True}),
    Model(
        "MLPClassifier",
        "neural",
        "networks",
        "neural_network",
        example=_QUICK,
        routes=tuple(
            {"hidden_layer_sizes": 4, **_TWO_ITER, **route}
            for route in (Parameters(), {"batch_size": 1}, {"solver": "lbfgs"})
        ),
    ),
    Model(
        "Autoencoder",
        "neural",
        "networks",
        example={"hidden_layer_sizes": 16, **_QUICK},
        routes=({"hidden_layer_sizes": 2, "pretrain_iter": 1, **_TWO_ITER},),
    ),
    Model(
        "RecurrentClassifier",
        "neural",
        "networks",
        example=_QUICK,
        routes=({"hidden_size": 4, **_TWO_ITER},),
        takes="sequences",
    ),
    Model(
        "EvolvedMLPClassifier",
        "neural",
        "evolution",
        example={"max_iter": 200, "tol": None, "random_state": 0},
        routes=({"hidden_layer_sizes": 2, "population_size": 9, **_TWO_ITER},),
    ),
    Model(
        "HopfieldNetwork",
        "hopfield",
        "hopfield",
        example={"rule": "dense"},
        routes=(*_HOPFIELD_RULES, {"rule": "auto"}),
        takes="bits",
    ),
    Model(
        "HopfieldClassifier",
        "hopfield",
        "hopfield",
        routes=(*_HOPFIELD_RULES, {"encoding": "projection"}),
    ),
    Model(
        "KNeighborsClassifier",
        "neighbors",
        "neighbors",
        "neighbors",
        routes=({}, {"p": 1}, {"metric": "cosine"}),
        keeps_bytes=True,
    ),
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
    Model(
        "BayesNetClassifier",
        "bayes",
        "bayes_net",
        example={"structure": "tree", "n_bins": 3},
        routes=({}, {"structure": "tree"}),
    ),
    Model(
        "DecisionTreeClassifier",
        "tree",
        "tree",
        "tree",
        example={"random_state": 0},
        routes=({"ccp_alpha": 0.01},),
    ),
    Model(
        "ExtraTreeClassifier",
        "tree",
        "tree",
        "tree",
        example={"random_state": 0, "max_features": None},
    ),
    *(
        Model(
            name,
            "tree",
            "forest",
            "ensemble",
            example={"n_estimators": 20, "random_state": 0},
            routes=({"n_estimators": 2},),
        )
        for name in ("RandomForestClassifier", "ExtraTreesClassifier")
    ),
)
