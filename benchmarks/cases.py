"""The table of benchmark cases."""

from dataclasses import replace

import numpy as np

from .case import (
    cosine_search,
    feature_map,
    forest,
    gram,
    knn,
    linear_svc,
    logistic,
    logistic_cv,
    lssvc,
    mirrored,
    mlp,
    near_the_limit,
    network,
    nu_machine,
    on_all_rows,
    on_bytes,
    peerless,
    perceptron,
    ridge,
    sgd,
    sums,
    svc,
    tree,
)
from .datasets import Data, Flags, Halves, Patterns
from .generated import Clusters, Embeddings

_DA = "discriminant_analysis"
ADULT = Data("adult", 32561, 108, 2)
DIGITS = Data("digits", 1347, 64, 10)
FASHION = Data("fashion_mnist", 60000, 784, 10)
RAW_FASHION = replace(FASHION, is_raw=True)
COVTYPE = Data("covtype_93k", 74369, 54, 7)
LETTER = Data("letter", 15000, 16, 26)
PENDIGITS = Data("pendigits", 7494, 16, 10)
NEWS = Data("news20_counts", 11314, 130107, 20, is_sparse=True)
A9A = Data("a9a", 32561, 123, 2, is_sparse=True, is_raw=True)
VOWELS = Data("japanese_vowels", 270, 12, 9, longest=29)

_SVC_FASHION = svc("fashion", replace(FASHION, n_rows=30000), C=10, fit=12, predict=3)

FAMILIES = {}
FAMILIES["svc"] = [
    near_the_limit(_SVC_FASHION, predict=0.8),
    on_bytes(_SVC_FASHION, fit=1, predict=1),
    svc("adult", ADULT, C=1, fit=15, predict=1.8),
    svc("covtype", replace(COVTYPE, n_rows=30000), C=10, fit=15, predict=2.5),
    svc("letter", LETTER, C=10, fit=12, predict=3),
    *(
        svc(f"float64-{name}", replace(data, dtype=np.float64), C=10, fit=4, predict=1.3)
        for name, data in {
            "svmguide1": Data("svmguide1", 3089, 4, 2),
            "pendigits": PENDIGITS,
            "2000x20": Data(None, 2000, 20, 2),
            "2000x180-flags": Flags(None, 2000, 180, 3),
            "10000x200": Data(None, 10000, 200, 3),
            "50000x10": Data(None, 50000, 10, 2),
        }.items()
    ),
]
FAMILIES["sparse-svc"] = [
    svc("linear-news20", NEWS, C=1, fit=5, predict=3, kernel="linear"),
    svc("rbf-news20", NEWS, C=10, fit=5, predict=3),
    svc("rbf-a9a", A9A, C=1, fit=3, predict=3),
]
_SMALL = Data(None, 2000, 20, 2, dtype=np.float64)
FAMILIES["nu"] = [
    # Adult's smaller class allows up to 0.48, and 0.35 is about the model of SVC(C=1).
    nu_machine("nu-svc-adult", "NuSVC", ADULT, nu=0.35, fit=6),
    nu_machine("nu-svc-2000x20", "NuSVC", _SMALL, nu=0.5, fit=None),
    # At the default nu, scikit-learn takes minutes.
    nu_machine("one-class-adult", "OneClassSVM", ADULT, nu=0.05, fit=6),
    nu_machine("one-class-2000x20", "OneClassSVM", _SMALL, nu=0.5, fit=None),
]
FAMILIES["perceptron"] = [
    perceptron("fashion", FASHION, fit=8),
    replace(on_all_rows(perceptron("fashion", FASHION, None), max_iter=1), margin=0.1),
    perceptron("covtype", COVTYPE, fit=3),
    perceptron("news20", NEWS, fit=4),
]
FAMILIES["sgd"] = [sgd("fashion", FASHION, fit=8), sgd("news20", NEWS, fit=3)]
_SMOOTH_SOLVERS = "lbfgs", "newton-cg", "newton-cholesky"
FAMILIES["logistic"] = [
    logistic("adult", ADULT, 2.5, (*_SMOOTH_SOLVERS, "liblinear")),
    logistic("clusters", Clusters(None, 2_000_000, 50, 2), 3, _SMOOTH_SOLVERS),
    logistic("covtype", COVTYPE, 6, _SMOOTH_SOLVERS),
    logistic("fashion", FASHION, 5, _SMOOTH_SOLVERS[:2], max_iter=400),
    logistic("news20", NEWS, 6, ("lbfgs", "newton-cg", "sag", "saga"), C=10),
    logistic(
        "l1-news20",
        Halves(NEWS.name, 11314, 130107, 2, is_sparse=True),
        3,
        ["liblinear"],
        C=10,
        l1_ratio=1,
    ),
    logistic_cv("adult", ADULT, 10),
    logistic_cv("covtype", COVTYPE, 10),
]
FAMILIES["linear-svc"] = [
    linear_svc("covtype", COVTYPE, C=1, fit=30),
    linear_svc("fashion", FASHION, C=0.1, fit=10),
    linear_svc("news20", NEWS, C=1, fit=7),
    linear_svc("50000x10", Data(None, 50000, 10, 2), C=1, fit=4),
    linear_svc("50000x12", Data(None, 50000, 12, 5), C=1, fit=4),
    on_all_rows(linear_svc("500000x100", Data(None, 500000, 100, 2), C=1, fit=None)),
]
FAMILIES["lssvc"] = [
    lssvc("exact", replace(FASHION, n_rows=10000), "KernelRidgeClassifier", fit=1.8),
    lssvc("nystroem", FASHION, "NystroemClassifier", fit=3.5, n_centers=4000, random_state=0),
]
FAMILIES["ridge"] = [
    ridge("fashion", FASHION, fit=3),
    ridge("news20", NEWS, fit=2),
    mirrored(
        "ridge-cv-covtype", "RidgeClassifierCV", "linear_model", COVTYPE, None, has_reference=False
    ),
]
FAMILIES["features"] = [
    near_the_limit(gram("fashion", FASHION, "rbf"), transform=0.8),
    gram("fashion", FASHION, "linear"),
    gram("covtype", COVTYPE, "poly"),
    gram("news20", NEWS, "rbf"),
    feature_map(
        "rbf-features-covtype",
        COVTYPE,
        "fastclf:RBFFeatures",
        "SklearnGram",
        "NumpyGram",
        n_centers=2000,
    ),
    feature_map(
        "quadratic-covtype",
        COVTYPE,
        "fastclf:QuadraticFeatures",
        "SklearnQuadratic",
        "NumpyQuadratic",
        compact=True,
    ),
]
FAMILIES["networks"] = [
    mlp("covtype-64-32", COVTYPE, 64, 32, fit=20),
    mlp("covtype-100-200", COVTYPE, 100, 200, fit=5),
    mlp("fashion-100-200", FASHION, 100, 200, fit=4),
    mlp("50000x10-50-64", Data(None, 50000, 10, 2), 50, 64, fit=10),
    mlp("10000x12-50-64", Data(None, 10000, 12, 5), 50, 64, fit=10),
    mlp("covtype-64-1", COVTYPE, 64, 1, 150, ["sklearn"], solver="sgd", momentum=0, max_iter=1),
    network(
        "autoencoder-fashion",
        "Autoencoder",
        FASHION,
        1.5,
        ["torch"],
        margin=0.0005,
        method="score",
        hidden_layer_sizes=(256, 32),
        batch_size=200,
    ),
    network("recurrent-vowels", "RecurrentClassifier", VOWELS, 5, ["torch"]),
    peerless(
        "evolved-digits",
        "EvolvedMLPClassifier",
        "evolution",
        DIGITS,
        {"fit": 5, "predict": None},
        max_iter=50,
        tol=None,
    ),
]
FAMILIES["hopfield"] = [
    peerless(
        "hopfield-1000",
        "HopfieldNetwork",
        "hopfield",
        Patterns(None, 100, 1000, 2),
        {"fit": None, "recall": 20},
        rule="hebb",
    ),
    peerless(
        "hopfield-digits", "HopfieldClassifier", "hopfield", DIGITS, {"fit": None, "predict": None}
    ),
]
FAMILIES["neighbors"] = [
    near_the_limit(knn("fashion", FASHION, 5), fit_predict=0.8),
    on_bytes(knn("fashion", FASHION), fit_predict=1),
    knn("covtype", COVTYPE),
    knn("letter", LETTER, 2),
    knn("skin", Data("skin", 196045, 3, 2)),
    knn("pendigits", PENDIGITS, 2),
    knn("50000x9", Data(None, 50000, 9, 2), 2),
    knn("30000x20", Data(None, 30000, 20, 3), 2),
    knn("30000x40", Data(None, 30000, 40, 5), 2),
    cosine_search("embeddings", Embeddings(None, 200000, 384, 500), 1.3),
    sums("centroid-fashion", "NearestCentroid", "neighbors", FASHION, 12),
]
FAMILIES["tree"] = [
    tree("fashion", FASHION, fit=18),
    tree("covtype", COVTYPE, fit=5),
    tree("15000x10", Data(None, 15000, 10, 2), fit=3),
]
FAMILIES["forest"] = [
    forest("forest-adult", ADULT, 3, 10),
    forest("forest-letter", LETTER, 3, 10),
    forest("forest-covtype", COVTYPE, 3, 10),
    forest("forest-fashion", FASHION, 3, 10),
    forest("forest-clusters", Clusters(None, 1_000_000, 50, 2), 2, n_estimators=20),
    forest("forest-news20", NEWS, 5),
    forest("extra-trees-covtype", COVTYPE, None, model="ExtraTreesClassifier"),
]
FAMILIES["bayes"] = [
    sums("gaussian-nb-fashion", "GaussianNB", "naive_bayes", FASHION, 6),
    sums("multinomial-nb-news20", "MultinomialNB", "naive_bayes", NEWS, 2),
    sums("multinomial-nb-fashion", "MultinomialNB", "naive_bayes", RAW_FASHION, None),
    sums("bernoulli-nb-news20", "BernoulliNB", "naive_bayes", NEWS, None),
    sums("bernoulli-nb-fashion", "BernoulliNB", "naive_bayes", FASHION, None),
    sums("complement-nb-news20", "ComplementNB", "naive_bayes", NEWS, None),
    mirrored(
        "categorical-nb-fashion",
        "CategoricalNB",
        "naive_bayes",
        RAW_FASHION,
        None,
        min_categories=256,
    ),
    mirrored("lda-fashion", "LinearDiscriminantAnalysis", _DA, FASHION, 3, solver="lsqr"),
    replace(
        mirrored("qda-fashion", "QuadraticDiscriminantAnalysis", _DA, FASHION, 4, reg_param=0.05),
        warm_up_rows=10000,  # since scikit-learn needs more rows in each class than columns
    ),
    peerless(
        "bayes-net-letter",
        "BayesNetClassifier",
        "bayes",
        replace(LETTER, is_categorical=True),
        {"fit": None, "predict": None},
        structure="tree",
    ),
]
CASES = [case for cases in FAMILIES.values() for case in cases]
BY_NAME = {case.name: case for case in CASES}
# One case for each model: the first in the table.
BY_MODEL = {case.model_name: case for case in reversed(CASES) if case.model_name != "Gram"}
