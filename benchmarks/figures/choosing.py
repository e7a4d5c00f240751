import warnings

from sklearn.base import clone

import fastclf as f

from ..generated import Embeddings
from ..measures import header, row, seconds


def many_classes():
    X, y, X_test, y_test = Embeddings(None, 50000, 384, 500).load()
    yield header("Model", "Accuracy", "`fit`", f"`predict`, {len(X_test):,} rows")
    for model in (
        f.NearestCentroid(),
        f.LinearDiscriminantAnalysis(),
        f.RidgeClassifier(),
        f.LogisticRegression(),
        f.KNeighborsClassifier(),
        f.MLPClassifier(early_stopping=True, random_state=0),
    ):
        with warnings.catch_warnings(action="ignore"):  # on so few rows the MLP runs long
            clone(model).fit(X[:6000], y[:6000]).score(X_test, y_test)
        times = seconds(model.fit, X, y), seconds(model.score, X_test, y_test)
        name, accuracy = f"`{type(model).__name__}`", model.score(X_test, y_test)
        yield row(name, f"{accuracy:.1%}", *(f"{own:.2g} s" for own in times))


FIGURES = (many_classes,)
