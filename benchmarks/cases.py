"""The table of benchmark cases."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from .datasets import Data, Patterns

OURS, SERIAL, REFERENCE = "fastclf", "fastclf-serial", "numpy"
_DA = "discriminant_analysis"


@dataclass(frozen=True)
class Maker:
    """A class by its import path, and the parameters that it gets beyond the case's."""

    path: str
    parameters: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    name: str
    data: Data
    parameters: dict
    ours: Maker
    reference: Maker | None
    peers: dict[str, Maker]
    margin: float  # how far our error may lie above another contender's
    # For "fit" and then one method, the fastest peer's time over ours that we aim for, if any.
    targets: dict[str, float | None]
    is_seeded: bool = False  # whether each round has its own seed, and errors are their mean
    # A second measure of a fit, of which ours may be a ten-thousandth above another contender's.
    objective: Callable | None = None
    warm_up_rows: int = 600

    @property
    def contenders(self):
        serial = replace(self.ours, parameters=self.ours.parameters | {"n_jobs": 1})
        reference = {REFERENCE: self.reference} if self.reference else {}
        return {OURS: self.ours, **self.peers, SERIAL: serial, **reference}

    def make(self, contender, seed=0):
        """A new model. Raises ImportError for a peer that isn't installed."""
        maker = self.contenders[contender]
        seeding = {"random_state": seed} if self.is_seeded else {}
        return pkgutil.resolve_name(maker.path)(**self.parameters | maker.parameters | seeding)

    @property
    def model_name(self):
        return self.ours.parameters.get("path", self.ours.path).partition(":")[2]

    def use(self, model, X):
        return getattr(model, list(self.targets)[-1])(X)

    def error(self, result, y):
        """Of what `use` returned: a negated score, or the share of wrong answers."""
        if "transform" in self.targets:  # which the tests check, value by value
            return None
        return -result if "score" in self.targets else float(np.mean(result != y))


def svc(name, data, C, fit, predict):
    # The reference holds each pair's whole Gram matrix, and takes one Python step at a time.
    is_small = data.n_rows / data.n_classes <= 3500
    return Case(
        f"svc-{name}",
        data,
        {"C": C},
        Maker("fastclf:SVC", {"break_ties": False}),
        Maker("fastclf.reference.svm:SVC") if is_small else None,
        {
            "intelex": Maker("sklearnex.svm:SVC", {"cache_size": 4000}),
            "sklearn": Maker("sklearn.svm:SVC", {"cache_size": 4000}),
        },
        margin=0.001,
        targets={"fit": fit, "predict": predict},
    )


def perceptron(name, data, fit):
    return Case(
        f"perceptron-{name}",
        data,
        {"max_iter": 10, "tol": None},
        Maker("fastclf:Perceptron"),
        Maker("fastclf.reference.perceptron:Perceptron"),
        {"sklearn": Maker("sklearn.linear_model:Perceptron", {"n_jobs": -1})},
        # The last weights of a perceptron swing by several points with the shuffle.
        margin=0.06,
        targets={"fit": fit, "predict": 1},
    )


def linear_svc(name, data, C, fit):
    def objective(model, X, y):
        objectives = pkgutil.resolve_name("fastclf.reference.linear_svm:objectives")
        return objectives(X, y, model.coef_, model.intercept_, C, "squared_hinge").sum()

    return Case(
        f"linear-svc-{name}",
        data,
        {"C": C},
        Maker("fastclf:LinearSVC", {"random_state": 0}),
        Maker("fastclf.reference.linear_svm:LinearSVC"),
        {
            "sklearn": Maker("sklearn.svm:LinearSVC"),
            "liblinear": Maker("benchmarks.peers:Liblinear"),
        },
        margin=0.002,
        targets={"fit": fit, "predict": None},
        objective=objective,
    )


def lssvc(name, data, peer, fit, **parameters):
    return Case(
        f"lssvc-{name}",
        data,
        {"C": 10} | parameters,
        Maker("fastclf:LSSVC"),
        Maker("fastclf.reference.least_squares:LSSVC"),
        {"sklearn": Maker(f"benchmarks.peers:{peer}")},
        margin=0.003,
        targets={"fit": fit, "predict": None},
    )


def feature_map(name, data, ours, peer, reference, **parameters):
    def maker(path):
        return path and Maker(path if ":" in path else f"benchmarks.maps:{path}")

    peers = {"sklearn": maker(peer)}
    return Case(name, data, parameters, maker(ours), maker(reference), peers, 0, {"transform": 1})


def gram(name, data, kernel):
    reference = None if data.is_sparse else "NumpyGram"
    makers = "Gram", "SklearnGram", reference
    return feature_map(f"gram-{kernel}-{name}", replace(data, n_rows=5000), *makers, kernel=kernel)


def network(name, model, data, fit, peers, *, margin=0.015, method="predict", **parameters):
    reference = "recurrent" if data.longest else "networks"
    paths = {"sklearn": "sklearn.neural_network", "torch": "benchmarks.torch_peers"}
    # The peers and the reference have no stage before the epochs that are timed.
    unstaged = {"pretrain_iter": 0} if model == "Autoencoder" else {}
    return Case(
        name,
        data,
        {"max_iter": 5} | parameters,
        Maker(f"fastclf:{model}", {"tol": None} | unstaged),
        Maker(f"fastclf.reference.{reference}:{model}", unstaged),
        {peer: Maker(f"{paths[peer]}:{model}") for peer in peers},
        margin,
        targets={"fit": fit, method: None},
        is_seeded=True,
    )


def mlp(name, data, n_hidden, batch_size, fit, peers=("sklearn", "torch"), **parameters):
    shape = {"hidden_layer_sizes": (n_hidden,), "batch_size": batch_size}
    return network(f"mlp-{name}", "MLPClassifier", data, fit, peers, **shape, **parameters)


def peerless(name, model, module, data, targets, **parameters):
    """No library has this model, so it races the NumPy reference."""
    peers = {REFERENCE: Maker(f"fastclf.reference.{module}:{model}")}
    # The reference draws other random numbers, and early generations differ widely.
    margin = 0.1 if module == "evolution" else 0.001
    ours = Maker(f"fastclf:{model}")
    return Case(name, data, parameters, ours, None, peers, margin, targets, module == "evolution")


def mirrored(name, model, home, data, fit, *, margin=0.001, has_reference=True, **parameters):
    """One of scikit-learn's classes, from its module `home`."""
    family = home if home in ("tree", "neighbors") else "bayes"
    reference = Maker(f"fastclf.reference.{family}:{model}") if has_reference else None
    peers = {"sklearn": Maker(f"sklearn.{home}:{model}")}
    targets = {"fit": fit, "predict": 1}
    return Case(
        name, data, parameters, Maker(f"fastclf:{model}"), reference, peers, margin, targets
    )


def tree(name, data, fit):
    # Equally good splits abound in small nodes, and chance picks among them.
    options = {"margin": 0.012, "has_reference": data.n_columns < 100, "random_state": 0}
    return mirrored(f"tree-{name}", "DecisionTreeClassifier", "tree", data, fit, **options)


def knn(name, data):
    """One time covers fitting and predicting, since libraries share the work out differently."""

    def lazy(path, **options):
        return Maker("benchmarks.peers:Lazy", {"path": path} | options)

    peers = {
        "intelex": lazy("sklearnex.neighbors:KNeighborsClassifier", n_jobs=-1),
        "faiss": lazy("benchmarks.peers:Faiss"),
        "sklearn": lazy("sklearn.neighbors:KNeighborsClassifier", n_jobs=-1),
    }
    reference = lazy("fastclf.reference.neighbors:KNeighborsClassifier")
    ours = lazy("fastclf:KNeighborsClassifier")
    reference = reference if data.n_rows < 10**5 else None
    return Case(f"knn-{name}", data, {}, ours, reference, peers, 0.002, {"fit_predict": 1.25})


ADULT = Data("adult", 32561, 108, 2)
DIGITS = Data("digits", 1347, 64, 10)
FASHION = Data("fashion_mnist", 60000, 784, 10)
COVTYPE = Data("covtype_93k", 74369, 54, 7)
LETTER = Data("letter", 15000, 16, 26)
PENDIGITS = Data("pendigits", 7494, 16, 10)
NEWS = Data("news20_counts", 11314, 130107, 20, is_sparse=True)
VOWELS = Data("japanese_vowels", 270, 12, 9, longest=29)

CASES = [
    svc("fashion", replace(FASHION, n_rows=30000), C=10, fit=5, predict=3),
    svc("adult", ADULT, C=1, fit=4, predict=1.8),
    svc("covtype", replace(COVTYPE, n_rows=30000), C=10, fit=4, predict=2.5),
    svc("letter", LETTER, C=10, fit=4, predict=3),
    *(
        svc(f"float64-{name}", replace(data, dtype=np.float64), C=10, fit=2.8, predict=1.3)
        for name, data in {
            "svmguide1": Data("svmguide1", 3089, 4, 2),
            "pendigits": PENDIGITS,
            "2000x20": Data(None, 2000, 20, 2),
            "10000x200": Data(None, 10000, 200, 3),
            "50000x10": Data(None, 50000, 10, 2),
        }.items()
    ),
    perceptron("fashion", FASHION, fit=8),
    perceptron("covtype", COVTYPE, fit=3),
    perceptron("news20", NEWS, fit=2.5),
    linear_svc("covtype", COVTYPE, C=1, fit=30),
    linear_svc("fashion", FASHION, C=0.1, fit=10),
    linear_svc("news20", NEWS, C=1, fit=2.5),
    linear_svc("50000x10", Data(None, 50000, 10, 2), C=1, fit=4),
    linear_svc("50000x12", Data(None, 50000, 12, 5), C=1, fit=4),
    lssvc("exact", replace(FASHION, n_rows=10000), "KernelRidgeClassifier", fit=1.8),
    lssvc("nystroem", FASHION, "NystroemClassifier", fit=3.5, n_centers=4000, random_state=0),
    gram("fashion", FASHION, "rbf"),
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
    mlp("covtype-64-32", COVTYPE, 64, 32, fit=15),
    mlp("covtype-100-200", COVTYPE, 100, 200, fit=5),
    mlp("fashion-100-200", FASHION, 100, 200, fit=2.5),
    mlp("50000x10-50-64", Data(None, 50000, 10, 2), 50, 64, fit=10),
    mlp("10000x12-50-64", Data(None, 10000, 12, 5), 50, 64, fit=10),
    mlp("covtype-64-1", COVTYPE, 64, 1, 70, ["sklearn"], solver="sgd", momentum=0, max_iter=1),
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
        "hopfield-1000",
        "HopfieldNetwork",
        "hopfield",
        Patterns(None, 100, 1000, 2),
        {"fit": None, "recall": 10},
    ),
    peerless(
        "hopfield-digits", "HopfieldClassifier", "hopfield", DIGITS, {"fit": None, "predict": None}
    ),
    peerless(
        "evolved-digits",
        "EvolvedMLPClassifier",
        "evolution",
        DIGITS,
        {"fit": 5, "predict": None},
        max_iter=50,
        tol=None,
    ),
    knn("fashion", FASHION),
    knn("covtype", COVTYPE),
    knn("letter", LETTER),
    knn("skin", Data("skin", 196045, 3, 2)),
    knn("pendigits", PENDIGITS),
    knn("50000x9", Data(None, 50000, 9, 2)),
    knn("30000x20", Data(None, 30000, 20, 3)),
    knn("30000x40", Data(None, 30000, 40, 5)),
    tree("fashion", FASHION, fit=10),
    tree("covtype", COVTYPE, fit=5),
    tree("15000x10", Data(None, 15000, 10, 2), fit=3),
    mirrored("centroid-fashion", "NearestCentroid", "neighbors", FASHION, 12),
    mirrored("gaussian-nb-fashion", "GaussianNB", "naive_bayes", FASHION, 6),
    mirrored("multinomial-nb-news20", "MultinomialNB", "naive_bayes", NEWS, 2),
    mirrored("bernoulli-nb-news20", "BernoulliNB", "naive_bayes", NEWS, None),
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
BY_NAME = {case.name: case for case in CASES}
