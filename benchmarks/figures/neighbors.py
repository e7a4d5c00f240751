from fastclf import KNeighborsClassifier

from ..datasets import Data, read
from ..measures import header, peak_megabytes, row


def knn_pendigits():
    yield header("k", "Accuracy", "Published")
    X, y, *test = read("pendigits")
    for k, published in {1: "97.74%", 3: "97.80%", 5: "97.60%"}.items():
        yield row(k, f"{KNeighborsClassifier(k).fit(X, y).score(*test):.2%}", published)


def knn_memory():
    yield header("Rows", "Queries", "Their distances would take", "Peak of `predict`")
    X, y, *_ = Data(None, 200000, 200, 2).load()
    KNeighborsClassifier().fit(X[:9000], y[:9000]).predict(X[:9000])
    for n_rows, n_queries in (20000, 20000), (20000, 200000), (200000, 20000):
        model = KNeighborsClassifier().fit(X[:n_rows], y[:n_rows])
        sizes = 4 * n_rows * n_queries / 2**20, peak_megabytes(model.predict, X[:n_queries])
        yield row(f"{n_rows:,}", f"{n_queries:,}", *(f"{size:,.0f} MB" for size in sizes))


FIGURES = knn_pendigits, knn_memory
