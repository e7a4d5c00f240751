import numpy as np

from fastclf import LinearSVC
from fastclf.reference.linear_svm import objectives

from ..cases import BY_NAME
from ..measures import header, peak_megabytes, row, seconds


def linear_svc_stream():
    yield header("Data", "`loss`", "`fit`", "Stream", "Its objective")
    both = "squared_hinge", "hinge"
    for name, losses in {"covtype": both, "fashion": both[:1], "news20": both}.items():
        case = BY_NAME[f"linear-svc-{name}"]
        X, y, *test = case.data.load()
        for loss in losses:
            whole, stream = (LinearSVC(loss=loss, random_state=0, **case.parameters) for _ in "ab")
            for rows in np.array_split(np.random.default_rng(0).permutation(len(y)), 10):
                stream.partial_fit(X[rows], y[rows], classes=np.unique(y))
            reached = objectives(X, y, stream.coef_, stream.intercept_, stream.C, loss).sum()
            excess = reached / whole.fit(X, y).objective_.sum() - 1
            scores = (f"{model.score(*test):.2%}" for model in (whole, stream))
            yield row(name, f'`"{loss}"`', *scores, f"{excess:+.2%}")


def linear_svc_scaling():
    yield header("Rows", "Classes", "Input", "Time", "Peak of `fit`")
    random = np.random.default_rng(0)
    X = random.standard_normal((10**7, 50), np.float32)
    for n_classes in 2, 5:
        planes = random.standard_normal((50, n_classes), np.float32) / 3
        y = (X @ planes + random.standard_normal((len(X), n_classes), np.float32)).argmax(axis=1)
        model = LinearSVC().fit(X[:9000], y[:9000])
        for n_rows in 10**6, 10**7:
            data = X[:n_rows], y[:n_rows]
            time = min(seconds(model.fit, *data) for _ in range(3))
            sizes = (
                f"{n:,.0f} MB" for n in (data[0].nbytes / 2**20, peak_megabytes(model.fit, *data))
            )
            yield row(f"{n_rows:,}", n_classes, next(sizes), f"{time:.2f} s", next(sizes))


FIGURES = linear_svc_stream, linear_svc_scaling
