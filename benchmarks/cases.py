"""The table of benchmark cases."""

import pkgutil
from dataclasses import dataclass, field, replace

import numpy as np

from .datasets import Data

OURS, SERIAL, REFERENCE = "fastclf", "fastclf-serial", "numpy"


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
    margin: float  # how far our accuracy may fall below a peer's
    targets: dict[str, float]  # for each phase, the fastest peer's time over ours

    @property
    def contenders(self):
        serial = replace(self.ours, parameters=self.ours.parameters | {"n_jobs": 1})
        reference = {REFERENCE: self.reference} if self.reference else {}
        return {OURS: self.ours, **self.peers, SERIAL: serial, **reference}

    def make(self, contender):
        """A new model. Raises ImportError for a peer that isn't installed."""
        maker = self.contenders[contender]
        return pkgutil.resolve_name(maker.path)(**self.parameters | maker.parameters)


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


FASHION = Data("fashion_mnist", 60000, 784, 10)
COVTYPE = Data("covtype_93k", 74369, 54, 7)
NEWS = Data("news20_counts", 11314, 130107, 20, is_sparse=True)

CASES = [
    svc("fashion", replace(FASHION, n_rows=30000), C=10, fit=5, predict=3),
    svc("adult", Data("adult", 32561, 108, 2), C=1, fit=4, predict=1.8),
    svc("covtype", replace(COVTYPE, n_rows=30000), C=10, fit=4, predict=2.5),
    svc("letter", Data("letter", 15000, 16, 26), C=10, fit=4, predict=3),
    *(
        svc(f"float64-{name}", replace(data, dtype=np.float64), C=10, fit=2.8, predict=1.3)
        for name, data in {
            "svmguide1": Data("svmguide1", 3089, 4, 2),
            "pendigits": Data("pendigits", 7494, 16, 10),
            "2000x20": Data(None, 2000, 20, 2),
            "10000x200": Data(None, 10000, 200, 3),
            "50000x10": Data(None, 50000, 10, 2),
        }.items()
    ),
    perceptron("fashion", FASHION, fit=8),
    perceptron("covtype", COVTYPE, fit=3),
    perceptron("news20", NEWS, fit=2.5),
]
