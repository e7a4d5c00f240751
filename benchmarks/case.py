"""What a case is, and the contenders and margins of each kind."""

import math
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from .datasets import Data

OURS, SERIAL, REFERENCE = "fastclf", "fastclf-serial", "numpy"
ONE_ROW = "one row"  # a phase between the fit and the last, which predicts only that


@dataclass(frozen=True)
class Maker:
    """A class by its import path, and the parameters that it gets beyond the case's."""

    path: str
    parameters: dict = field(default_factory=dict)
    dtype: type | None = None  # of the data that it gets, if not the case's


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
    # How far a peer's objective may be above the least, as a share, for its time to count.
    objective_margin: float = math.inf
    # The peer whose error the `margin` counts from, for all others. None is the least error.
    baseline: str | None = None
    bystanders: dict[str, Maker] = field(default_factory=dict)  # shown, but not held to a target
    # Peers that may take minutes where an earlier one takes seconds, and can run after a fork.
    slow_peers: tuple[str, ...] = ()
    n_rounds: int = 3
    warm_up_rows: int = 600
    # For a phase, the share of the machine's limit that we aim for.
    shares: dict[str, float] = field(default_factory=dict)

    @property
    def contenders(self):
        serial = replace(self.ours, parameters=self.ours.parameters | {"n_jobs": 1})
        reference = {REFERENCE: self.reference} if self.reference else {}
        return {OURS: self.ours, **self.peers, SERIAL: serial, **reference, **self.bystanders}

    def make(self, contender, seed=0):
        """A new model. Raises ImportError for a peer that isn't installed."""
        maker = self.contenders[contender]
        seeding = {"random_state": seed} if self.is_seeded else {}
        return pkgutil.resolve_name(maker.path)(**self.parameters | maker.parameters | seeding)

    def without_targets(self):
        return replace(self, targets=dict.fromkeys(self.targets), shares={})

    def data_for(self, contender):
        return replace(self.data, dtype=self.contenders[contender].dtype or self.data.dtype)

    @property
    def model_name(self):
        return self.ours.parameters.get("path", self.ours.path).partition(":")[2]

    def use(self, model, X):
        return getattr(model, list(self.targets)[-1])(X)

    def error(self, result, y):
        """Of what `use` returned: a negated score, or the share of wrong answers or outliers."""
        if "transform" in self.targets:  # which the tests check, value by value
            return None
        if self.model_name == "OneClassSVM":  # whose queries are like the training rows
            return float(np.mean(result < 0))
        return -result if "score" in self.targets else float(np.mean(result != y))


def _slow_kernel_peers(data):
    return ("sklearn",) if data.n_rows >= 10000 else ()


def svc(name, data, C, fit, predict, **parameters):
    # The reference holds each pair's whole Gram matrix, and takes one Python step at a time.
    is_small = data.n_rows / data.n_classes <= 3500 and not data.is_sparse
    return Case(
        f"svc-{name}",
        data,
        {"C": C} | parameters,
        Maker("fastclf:SVC", {"break_ties": False}),
        Maker("fastclf.reference.svm:SVC") if is_small else None,
        {
            "intelex": Maker("sklearnex.svm:SVC", {"cache_size": 4000}),
            "sklearn": Maker("sklearn.svm:SVC", {"cache_size": 4000}),
        },
        margin=0.001,
        targets={"fit": fit, "predict": predict},
        slow_peers=_slow_kernel_peers(data),
    )


def nu_machine(name, model, data, nu, fit):
    """`NuSVC` or `OneClassSVM`, on one pair of classes at most, under the RBF kernel."""

    def objective(fitted, X, y):
        """The dual's, for Σα = 1."""
        gram = pkgutil.resolve_name("fastclf.reference.svm:gram")
        gamma = 1 / (X.shape[1] * X.var(dtype=float))
        if hasattr(fitted, "support_"):
            vectors, coef = X[fitted.support_].astype(float), fitted.dual_coef_[0].astype(float)
        else:
            vectors, coef = fitted._vectors.astype(float), fitted._coef.ravel()
        sums = [gram(own, vectors, "rbf", gamma) @ coef for own in np.array_split(vectors, 16)]
        return coef @ np.concatenate(sums) / np.abs(coef).sum() ** 2 / 2

    # intelex has no one-class machine.
    homes = {"intelex": "sklearnex"} if model == "NuSVC" else {}
    return Case(
        name,
        data,
        {"nu": nu},
        Maker(f"fastclf:{model}"),
        Maker(f"fastclf.reference.svm:{model}") if data.n_rows <= 7000 else None,
        {
            peer: Maker(f"{home}.svm:{model}", {"cache_size": 4000})
            for peer, home in (homes | {"sklearn": "sklearn"}).items()
        },
        margin=0.001,
        targets={"fit": fit, "predict": 1},
        objective=objective,
        slow_peers=_slow_kernel_peers(data),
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


def sgd(name, data, fit):
    return Case(
        f"sgd-{name}",
        data,
        {"max_iter": 10, "tol": None, "random_state": 0},
        Maker("fastclf:SGDClassifier"),
        None if data.is_sparse else Maker("fastclf.reference.sgd:SGDClassifier"),
        {"sklearn": Maker("sklearn.linear_model:SGDClassifier", {"n_jobs": -1})},
        # On dense rows, the last weights swing with the shuffle as a perceptron's do.
        margin=0.005 if data.is_sparse else 0.06,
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


def logistic(name, data, fit, solvers, max_iter=100, **parameters):
    """`max_iter` is the peers' default, or as many hundreds as the fastest needs to count."""
    C, l1_ratio = parameters.get("C", 1), parameters.get("l1_ratio", 0)

    def objective(model, X, y):
        measure = pkgutil.resolve_name("fastclf.reference.logistic:objective")
        return measure(X, y, model.coef_, model.intercept_, C, l1_ratio)

    def sklearn(solver):
        options = {"solver": solver, "max_iter": max_iter}
        return Maker("sklearn.linear_model:LogisticRegression", options)

    peers = {f"sklearn-{solver}": sklearn(solver) for solver in solvers}
    if not (l1_ratio or data.is_sparse):  # for which it calls scikit-learn
        peers["intelex"] = Maker(
            "sklearnex.linear_model:LogisticRegression", {"max_iter": max_iter}
        )
    if data.n_classes == 2:  # these have no multinomial loss
        others = "Skglm" if l1_ratio else "Glum", "SnapML"
        peers |= {own.lower(): Maker(f"benchmarks.peers:{own}") for own in others}
    return Case(
        f"logistic-{name}",
        data,
        parameters,
        Maker("fastclf:LogisticRegression"),
        None if l1_ratio else Maker("fastclf.reference.logistic:LogisticRegression", {"tol": 1e-4}),
        peers,
        margin=0.003,
        targets={"fit": fit, "predict": 1},
        objective=objective,
        objective_margin=1e-3,
    )


def logistic_cv(name, data, fit):
    def peer(home, solver):
        return Maker(f"{home}.linear_model:LogisticRegressionCV", {"solver": solver, "n_jobs": -1})

    peers = {f"sklearn-{own}": peer("sklearn", own) for own in ("lbfgs", "newton-cholesky")}
    peers["intelex"] = peer("sklearnex.preview", "lbfgs")
    ours, targets = Maker("fastclf:LogisticRegressionCV"), {"fit": fit, "predict": 1}
    return Case(f"logistic-cv-{name}", data, {}, ours, None, peers, 0.002, targets)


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


def ridge(name, data, fit):
    def objective(model, X, y):
        errors = X @ model.coef_.T.astype(float) + model.intercept_ + 1
        errors[np.arange(len(y)), np.searchsorted(model.classes_, y)] -= 2
        return np.square(errors).sum() + np.square(model.coef_, dtype=float).sum()

    solvers = ("sparse_cg", "lsqr") if data.is_sparse else ("cholesky",)
    return Case(
        f"ridge-{name}",
        data,
        {},
        Maker("fastclf:RidgeClassifier"),
        None if data.is_sparse else Maker("fastclf.reference.least_squares:RidgeClassifier"),
        {
            f"sklearn-{solver}": Maker("sklearn.linear_model:RidgeClassifier", {"solver": solver})
            for solver in solvers
        },
        margin=0.001,
        targets={"fit": fit, "predict": 1},
        objective=objective,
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
    """No library has this model, so its peer is the NumPy reference."""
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


def sums(*arguments):
    """A model whose fit is one pass over the rows."""
    return near_the_limit(mirrored(*arguments), fit=0.7)


def tree(name, data, fit):
    # Equally good splits abound in small nodes, and chance picks among them.
    options = {"margin": 0.012, "has_reference": data.n_columns < 100, "random_state": 0}
    return mirrored(f"tree-{name}", "DecisionTreeClassifier", "tree", data, fit, **options)


def forest(name, data, fit, one_row=None, model="RandomForestClassifier", **parameters):
    paths = {"intelex": "sklearnex", "sklearn": "sklearn"}
    if data.is_sparse:  # for which it calls scikit-learn
        del paths["intelex"]
    is_small = data.n_rows * data.n_columns < 10**7  # beyond which peers take minutes
    has_others = model == "RandomForestClassifier" and is_small and not data.is_sparse
    others = {"snapml": "SnapForest", "ydf": "YdfForest"} if has_others else {}
    has_reference = has_others and data.n_rows * data.n_columns < 10**6
    return Case(
        name,
        data,
        {"n_estimators": 100} | parameters,
        Maker(f"fastclf:{model}"),
        Maker(f"fastclf.reference.tree:{model}") if has_reference else None,
        {peer: Maker(f"{path}.ensemble:{model}", {"n_jobs": -1}) for peer, path in paths.items()},
        margin=0.003,
        targets={"fit": fit, **({ONE_ROW: one_row} if one_row else {}), "predict": fit and 2},
        n_rounds=3 if is_small else 1,
        is_seeded=True,
        baseline="sklearn",
        bystanders={peer: Maker(f"benchmarks.peers:{own}") for peer, own in others.items()},
    )


def knn(name, data, ratio=1.25):
    """One time covers fitting and predicting, since libraries share the work out differently."""

    def lazy(path, **options):
        return Maker("benchmarks.peers:Lazy", {"path": path} | options)

    peers = {
        "intelex": lazy("sklearnex.neighbors:KNeighborsClassifier", n_jobs=-1),
        "faiss": lazy("benchmarks.peers:Faiss"),
        "sklearn": lazy("sklearn.neighbors:KNeighborsClassifier", n_jobs=-1),
    }
    if data.n_columns >= 32:  # so that each level has a few
        peers["faiss-panorama"] = lazy("benchmarks.peers:FaissPanorama")
    reference = lazy("fastclf.reference.neighbors:KNeighborsClassifier")
    ours = lazy("fastclf:KNeighborsClassifier")
    reference = reference if data.n_rows < 10**5 else None
    return Case(f"knn-{name}", data, {}, ours, reference, peers, 0.002, {"fit_predict": ratio})


def cosine_search(name, data, ratio):
    """Timed as `knn` is."""

    def lazy(path, **options):
        return Maker("benchmarks.peers:LazySearch", {"path": path} | options)

    peers = {
        "faiss": lazy("benchmarks.peers:FaissCosine"),
        "intelex": lazy("sklearnex.neighbors:NearestNeighbors", metric="cosine", n_jobs=-1),
        "sklearn": lazy("sklearn.neighbors:NearestNeighbors", metric="cosine", n_jobs=-1),
    }
    ours = lazy("fastclf:NearestNeighbors", metric="cosine")
    reference = lazy("fastclf.reference.neighbors:NearestNeighbors")
    return Case(f"search-{name}", data, {}, ours, reference, peers, 0.0002, {"fit_predict": ratio})


def near_the_limit(case, **shares):
    return replace(case, shares=shares)


def on_all_rows(case, **parameters):
    """Only the prediction, of more rows than a cache holds."""
    data, parameters = replace(case.data, asks_all_rows=True), case.parameters | parameters
    changes = {"targets": {"predict": 1}, "shares": {"predict": 0.7}, "objective": None}
    return replace(case, name=f"{case.name}-all-rows", data=data, parameters=parameters, **changes)


def on_bytes(case, **targets):
    """Raw pixels as uint8, against ourselves on the same values as float32."""
    data = replace(case.data, dtype=np.uint8, is_raw=True)
    rivals = {"peers": {"our float32": replace(case.ours, dtype=np.float32)}, "reference": None}
    return replace(case, name=f"{case.name}-uint8", data=data, targets=targets, **rivals)
