"""The two sides of each size at which a model changes its route."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

import fastclf

from ..measures import best_times, header, marked, row
from .sweep import Shape, fit_and_predict, table_of

_MOST_COST = 1.5


class Switch(NamedTuple):
    model: str
    routes: str
    shape: Shape
    step: dict  # what to add to its sizes, to reach the other side
    parameters: dict = {}

    @property
    def shapes(self):
        sizes = {name: getattr(self.shape, name) + step for name, step in self.step.items()}
        return self.shape, self.shape._replace(**sizes)

    @property
    def title(self):
        parameters = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"`{self.model}({parameters})`"

    @property
    def sizes(self):
        n_rows, n_columns, n_classes, density = (
            " / ".join(dict.fromkeys(f"{size:,.7g}" for size in sizes))
            for sizes in zip(*(shape[:4] for shape in self.shapes), strict=True)
        )
        text = f"{n_rows} × {n_columns}, {n_classes} classes"
        return text if density == "1" else f"{text}, density {density}"

    def tables(self):
        """Where it can be, the smaller is a part of the larger, so that it is as hard to fit."""
        smaller, larger = self.shapes
        X, y = table_of(larger)
        if self.step.keys() & {"n_classes", "density"}:
            return table_of(smaller), (X, y)
        extra = np.arange(smaller.n_rows, larger.n_rows) % larger.n_classes
        kept = np.delete(np.arange(len(y)), [np.argmax(y == code) for code in extra])
        return (X[kept][:, : smaller.n_columns].copy(), y[kept]), (X, y)

    def job(self, table):
        model = getattr(fastclf, self.model)(**self.parameters)
        if hasattr(model, "random_state"):
            model.random_state = 0
        return partial(fit_and_predict, model, *table)


_LDA, _QDA = "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"
_KNN, _LINEAR, _MAX = "KNeighborsClassifier", {"kernel": "linear"}, {"metric": "chebyshev"}
_TEN_EPOCHS, _SHRUNK = {"max_iter": 10, "tol": None}, {"solver": "eigen", "shrinkage": 0.1}
_FIVE_EPOCHS = {"max_iter": 5, "n_iter_no_change": 5}
_ROW, _COLUMN, _CLASS = {"n_rows": 1}, {"n_columns": 1}, {"n_classes": 1}
# fmt: off
SWITCHES = [
    Switch("LinearSVC", "Newton's steps in one kernel, or not", Shape(9502), _ROW),
    Switch("LinearSVC", "Newton or the dual first", Shape(3000, 949), _COLUMN),
    Switch("LinearSVC", "The dual or Newton first", Shape(725, 400), _ROW),
    Switch("LinearSVC", "Wide or tall", Shape(1499, 1500), _ROW),
    Switch("LinearSVC", "With a Hessian, or never", Shape(300, 4096), _COLUMN),
    Switch("LinearSVC", "float64 or float32 Hessians", Shape(5000, 127), _COLUMN, {"C": 0.01}),
    Switch("LinearSVC", "On the Hessian or the columns", Shape(600, 600), _COLUMN,
           {"penalty": "l1"}),
    Switch("Perceptron", "Units in lanes, or apart", Shape(10000, 32, 2), _COLUMN, _TEN_EPOCHS),
    Switch("Perceptron", "Units in lanes, or apart", Shape(10000, 96, 10), _COLUMN, _TEN_EPOCHS),
    Switch("Perceptron", "One task or two", Shape(10000, 20, 8), _CLASS, _TEN_EPOCHS),
    Switch("Perceptron", "A float32 draft", Shape(10000, 204, 10), _COLUMN, _TEN_EPOCHS),
    Switch("LSSVC", "Sums or the dual", Shape(100, 153), _COLUMN, _LINEAR),
    Switch("LSSVC", "The dual or sums", Shape(1391, 1000), _ROW, _LINEAR),
    Switch("LSSVC", "Sums or conjugate gradients", Shape(3000, 1121, 3, 0.1), _COLUMN, _LINEAR),
    Switch("LSSVC", "The dual or conjugate gradients", Shape(936, 10000, 3, 0.001), _ROW, _LINEAR),
    Switch("LSSVC", "Stored values or all", Shape(3000, 300, 3, 0.14), {"density": 0.015}, _LINEAR),
    Switch("LSSVC", "Nyström in float64 or float32", Shape(3999, 60), _ROW, {"n_centers": 1000}),
    Switch("SVC", "Pairs in a batch, or apart", Shape(720, 20, 2), {"n_rows": 2}),
    Switch("SVC", "Pairs in a batch, or apart", Shape(4320, 20, 10), {"n_rows": 10}),
    Switch("SVC", "Pairs in a batch, or apart", Shape(2145, 200), {"n_rows": 3}),
    Switch("SVC", "Pairs in a batch, or apart", Shape(5120, 1000, 5), {"n_rows": 5}),
    Switch(_KNN, "A kd-tree, or a trial of one", Shape(20000, 4), _COLUMN),
    Switch(_KNN, "A trial of a kd-tree, or none", Shape(20000, 128), _COLUMN),
    Switch(_KNN, "Whole rows or pieces", Shape(3000, 512), _COLUMN),
    Switch(_KNN, "Stored values or all", Shape(3000, 1000, 3, 0.058), {"density": 0.004}),
    Switch(_KNN, "Stored values or all", Shape(3000, 1000, 3, 0.108), {"density": 0.006}, {"p": 1}),
    Switch(_KNN, "Stored values or all", Shape(3000, 80, 3, 0.077), {"density": 0.006}, _MAX),
    Switch(_KNN, "All values or the stored", Shape(3000, 69, 3, 0.03), _COLUMN, _MAX),
    Switch(_LDA, "A factor or the matrix", Shape(1002, 1000), _ROW),
    Switch(_LDA, "A float32 draft", Shape(30000, 64), _COLUMN),
    Switch(_LDA, "A float32 draft", Shape(4999, 500), _ROW),
    Switch(_QDA, "Woodbury or the matrices", Shape(894, 1000), {"n_rows": 3}, _SHRUNK),
    Switch(_QDA, "A float32 draft", Shape(30000, 64), _COLUMN, _SHRUNK),
    Switch("GaussianNB", "Few or many partial sums", Shape(131071), _ROW),
    Switch("GaussianNB", "Centres in rows or panels", Shape(8000, 20, 15), _CLASS),
    Switch("NearestCentroid", "Stored values or all", Shape(3000, 1000, 3, 0.097),
           {"density": 0.006}),
    Switch("MLPClassifier", "Stored values or all", Shape(3000, 1000, 3, 0.155),
           {"density": 0.01}, _FIVE_EPOCHS),
]
# fmt: on


def table(switches=SWITCHES):
    yield (
        "The time to fit and predict on either side of a size that changes the route, and the\n"
        f"longer over the shorter ({_MOST_COST}× at most). The data is that of the sweep.\n"
    )
    yield header("Model", "Routes", "Rows × columns", "Times", "Ratio")
    with warnings.catch_warnings(action="ignore"):
        for switch in switches:
            times = best_times(*map(switch.job, switch.tables()), n_rounds=5)
            ratio = max(times) / min(times)
            line = row(
                switch.title,
                switch.routes,
                switch.sizes,
                "{:.3g} / {:.3g} s".format(*times),
                marked(f"{ratio:.2f}×", is_miss=ratio > _MOST_COST),
            )
            print(line, flush=True)
            yield line
