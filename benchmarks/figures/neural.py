import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.svm import LinearSVC

from fastclf import Autoencoder, EvolvedMLPClassifier, MLPClassifier, RecurrentClassifier

from ..cases import ADULT, DIGITS, FASHION, VOWELS
from ..measures import header, peak_megabytes, row, seconds


def autoencoder_error():
    X, _, X_test, _ = FASHION.load()
    pca, model = PCA(32).fit(X), Autoencoder((256, 32), random_state=0)
    linear = np.mean((pca.inverse_transform(pca.transform(X_test)) - X_test) ** 2)
    cost, error = seconds(model.fit, X), -model.score(X_test)
    yield f"Test error {error:.4f}, PCA's {linear:.4f}: {error / linear:.2f} of it."
    yield f"{model.n_iter_} epochs of fine-tuning, {cost:.0f} s in all."


def vowels():
    X, y, *test = VOWELS.load()
    scores = [RecurrentClassifier(random_state=seed).fit(X, y).score(*test) for seed in range(5)]
    yield f"Mean of five seeds {np.mean(scores):.1%}, from {min(scores):.1%} to {max(scores):.1%}."


def network_memory():
    X, y, *_ = FASHION.load()
    yield header("Peak of `fit`", "6,000 rows", "60,000 rows")
    for model, table in [
        (MLPClassifier(), X),
        (Autoencoder((256, 32), pretrain_iter=1), X),
        (RecurrentClassifier(), X.reshape(-1, 28, 28)),
    ]:
        model.set_params(max_iter=1, tol=None).fit(table[:6000], y[:6000])
        peaks = (peak_megabytes(model.fit, table[:n], y[:n]) for n in (6000, 60000))
        yield row(type(model).__name__, *(f"{peak:.1f} MB" for peak in peaks))


def evolution():
    yield header("Data", "Evolved", "Generations", "Backpropagation", "Its time", "Linear SVM")
    for name, data in {"digits": DIGITS, "adult": ADULT}.items():
        X, y, *test = data.load()
        evolved = EvolvedMLPClassifier(random_state=0)
        trained = MLPClassifier(16, max_iter=1000, random_state=0)
        for model in evolved, trained:
            clone(model).set_params(max_iter=1, tol=None).fit(X, y)
        cost = seconds(evolved.fit, X, y) / seconds(trained.fit, X, y)
        scores = [f"{m.score(*test):.1%}" for m in (evolved, trained, LinearSVC().fit(X, y))]
        yield row(name, scores[0], evolved.n_iter_, scores[1], f"1/{cost:.0f}", scores[2])


FIGURES = autoencoder_error, vowels, network_memory, evolution
