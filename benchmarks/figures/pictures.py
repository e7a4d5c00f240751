"""The docs' pictures."""

from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import fastclf as f

DOCS = Path(__file__).parents[2] / "docs"
_NETWORK = {"max_iter": 300, "tol": None, "random_state": 0}


class _Recurrent(f.RecurrentClassifier):
    """Reads a row's two values as two steps."""

    def fit(self, X, y):
        super().fit(X[:, :, None], y)
        self.n_features_in_ = 2
        return self

    def predict(self, X):
        steps = f.RecurrentClassifier()
        steps.__dict__ = vars(self) | {"n_features_in_": 1}
        return steps.predict(X[:, :, None])


def _save(figure, name):
    figure.savefig(DOCS / name, dpi=80, metadata={"Software": None})
    return f"Drew docs/{name}"


def gallery():
    from matplotlib.figure import Figure

    from fastclf import plot

    X, y = datasets.make_moons(200, noise=0.2, random_state=0)
    X = 2 * (X - X.mean(axis=0))
    models = [
        f.Perceptron(average=True, random_state=0),
        f.LinearSVC(),
        f.SVC(C=10),
        f.LSSVC(C=10),
        f.MLPClassifier(30, learning_rate_init=0.02, **_NETWORK),
        _Recurrent(16, **_NETWORK),
        f.EvolvedMLPClassifier(10, **_NETWORK),
        f.HopfieldClassifier(n_thresholds=16),
        f.KNeighborsClassifier(),
        f.NearestCentroid(),
        f.DecisionTreeClassifier(random_state=0),
        f.BayesNetClassifier("tree", n_bins=5),
        f.GaussianNB(),
        f.MultinomialNB(),
        f.BernoulliNB(),
        f.LinearDiscriminantAnalysis(),
        f.QuadraticDiscriminantAnalysis(),
    ]
    figure = Figure((13, 5.6), layout="constrained")
    for at, model in enumerate(models, 1):
        title = type(model).__name__.replace("_Recurrent", "RecurrentClassifier")
        model = make_pipeline(MinMaxScaler(clip=True), model) if title == "MultinomialNB" else model
        ax = plot.decision_regions(model.fit(X, y), X, y, figure.add_subplot(3, 6, at))
        ax.set(xticks=[], yticks=[], xlabel="", ylabel="")
        ax.set_title(title, fontsize=9.5)
        ax.get_legend().remove()
    yield _save(figure, "gallery.png")


def pictures():
    from matplotlib.figure import Figure

    from fastclf import plot

    iris, (digits, labels) = (
        datasets.load_iris(as_frame=True),
        datasets.load_digits(return_X_y=True),
    )
    flowers = iris.data.rename(columns=lambda name: name[:-5]), iris.target_names[iris.target]
    moons, digits = datasets.make_moons(100, noise=0.2, random_state=0), digits / 16
    patterns = 1.0 * (digits[:5] > 0.5)
    probe = np.where(np.arange(64) < 36, patterns[3], np.nan)
    figure = Figure((12, 8.5), layout="constrained")
    axes = iter(figure.subplot_mosaic("abc;def;ggg", height_ratios=[3, 3, 1.7]).values())
    for draw, *arguments in [
        (plot.decision_regions, f.SVC(C=10).fit(*moons), *moons),
        (plot.class_ellipses, f.QuadraticDiscriminantAnalysis().fit(*flowers), *flowers),
        (
            plot.training_curve,
            f.MLPClassifier(early_stopping=True, random_state=0).fit(digits, labels),
        ),
        (plot.tree, f.DecisionTreeClassifier(max_leaf_nodes=4, random_state=0).fit(*flowers)),
        (plot.network_graph, f.BayesNetClassifier("tree", n_bins=4).fit(*flowers)),
        (plot.hopfield_recall, f.HopfieldNetwork("pseudo_inverse").fit(patterns), probe),
        (plot.reconstructions, f.Autoencoder((64, 12), **_NETWORK).fit(digits), digits),
    ]:
        draw(*arguments, ax=next(axes)).set_title(draw.__name__)
    yield _save(figure, "pictures.png")


FIGURES = gallery, pictures
