import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from fastclf import LSSVC, SVC

from ..cases import BY_NAME
from ..datasets import read
from ..measures import header, peak_megabytes, row, seconds

_NAMES = "fashion", "adult", "covtype", "letter"


def _warm_cases():
    for name in _NAMES:
        case = BY_NAME[f"svc-{name}"]
        data = case.data.load()
        yield name, SVC(**case.parameters).fit(data.X, data.y), data


def _feed(model, X, y, order):
    for rows in np.array_split(order, 10):
        model.partial_fit(X[rows], y[rows], classes=np.unique(y))


def svc_stream():
    yield header("Data", "`fit`", "Shuffled stream", "Its time", "Stream sorted by label")
    for name, model, (X, y, *test) in _warm_cases():
        shuffled, by_label = SVC(C=model.C), SVC(C=model.C)
        cost = seconds(_feed, shuffled, X, y, np.random.default_rng(0).permutation(len(y)))
        _feed(by_label, X, y, np.argsort(y, kind="stable"))
        whole, *streams = (f"{each.score(*test):.2%}" for each in (model, shuffled, by_label))
        yield row(
            name, whole, streams[0], f"{cost / seconds(model.fit, X, y):.1f}× `fit`", streams[1]
        )


def svc_memory():
    yield header("Data", "Input", "Model", "Peak of `fit`", "Bound")
    for name, model, (X, y, *_) in _warm_cases():
        given, kept = (
            X.nbytes / 2**20,
            (model.support_vectors_.nbytes + model.dual_coef_.nbytes) / 2**20,
        )
        peak = peak_megabytes(model.set_params(cache_size=200).fit, X, y)
        sizes = given, kept, peak, 2 * given + model.cache_size + kept
        yield row(name, *(f"{size:.0f} MB" for size in sizes))


def svmguide1():
    X, y, *test = read("svmguide1")
    scaler = MinMaxScaler((-1, 1))
    for steps in [SVC(gamma="auto")], [scaler, SVC(gamma="auto")], [scaler, SVC(C=2, gamma=2)]:
        yield f"{steps}: {make_pipeline(*steps).fit(X, y).score(*test):.3%}"


def lssvc_routes():
    yield header("Fit", "Rows", "Support", "Accuracy", "Peak of `fit`")
    X, y, *test = BY_NAME["lssvc-nystroem"].data.load()
    LSSVC(n_centers=1000).fit(X[:4000], y[:4000])
    for n_rows, options in [
        (10000, {}),
        (10000, {"max_support": 1000}),
        (10000, {"n_centers": 1000}),
        (20000, {"n_centers": 4000}),
        (60000, {"n_centers": 4000}),
    ]:
        model = LSSVC(C=10, random_state=0, **options)
        peak = peak_megabytes(model.fit, X[:n_rows], y[:n_rows])
        name = "".join(f"`{name}={value}`" for name, value in options.items()) or "Exact"
        sizes = f"{n_rows:,}", f"{len(model.support_):,}"
        yield row(name, *sizes, f"{model.score(*test):.2%}", f"{peak:.0f} MB")


FIGURES = svc_stream, svc_memory, svmguide1, lssvc_routes
