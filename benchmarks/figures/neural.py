from collections import defaultdict
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score, f1_score, make_scorer, roc_auc_score
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.svm import LinearSVC

from fastclf import Autoencoder, EvolvedMLPClassifier, MLPClassifier, RecurrentClassifier

from ..cases import ADULT, COVTYPE, DIGITS, FASHION, VOWELS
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


def _one_cover_type(code):
    X, y, X_test, y_test = COVTYPE.load()
    return X, (y == code).astype(int), X_test, (y_test == code).astype(int)


def early_stopping():
    """Cottonwood against the other cover types."""
    X, y, X_test, y_test = _one_cover_type(3)
    yield header(f"With {y.mean():.2%} positives", "Average precision", "Least", "Epochs")
    for name, options in {
        "No early stopping": {"early_stopping": False},
        "`scoring=None`": {},
        '`scoring="average_precision"`': {"scoring": "average_precision"},
        '`scoring="accuracy"`': {"scoring": "accuracy"},
    }.items():
        model = MLPClassifier(**{"early_stopping": True} | options)
        fits = [clone(model).set_params(random_state=seed).fit(X, y) for seed in range(5)]
        scores = [average_precision_score(y_test, m.predict_proba(X_test)[:, 1]) for m in fits]
        epochs = np.mean([own.n_iter_ for own in fits])
        yield row(name, f"{np.mean(scores):.2f}", f"{min(scores):.2f}", f"{epochs:.0f}")


def unequal_costs():
    """Aspen against the other cover types. To miss one costs as much as twenty false alarms."""
    X, y, X_test, y_test = _one_cover_type(4)
    costs = np.array([[0, 1], [20, 0]])
    saving = make_scorer(lambda truth, found: -costs[truth, found].mean())

    def fits(seed):
        default, small = (MLPClassifier(size, random_state=seed) for size in (100, 16))
        tuned = partial(TunedThresholdClassifierCV, scoring=saving, cv=3, random_state=seed)
        evolved = partial(EvolvedMLPClassifier, fitness=costs, random_state=seed)
        yield "The default MLP", default.fit(X, y)
        yield "Evolved from a random start, 16 units", evolved().fit(X, y)
        start = small.fit(X, y).coefs_, small.intercepts_
        yield "Evolved from an MLP of 16 units", evolved(initial_weights=start).fit(X, y)
        yield "That MLP with a tuned threshold", tuned(small).fit(X, y)
        yield "The default MLP with a tuned threshold", tuned(default).fit(X, y)

    found = defaultdict(list)
    for seed in range(3):
        for name, model in fits(seed):
            found[name].append(costs[y_test, model.predict(X_test)].mean())
    yield header(f"With {y.mean():.1%} positives", "Mean test cost", "Range of three seeds")
    yield row("Always no", f"{costs[y_test, 0].mean():.3f}", "")
    for name, own in found.items():
        yield row(name, f"{np.mean(own):.3f}", f"{min(own):.3f} to {max(own):.3f}")


def fitness_speed():
    X, y, *_ = _one_cover_type(4)
    X, y = X[:4001], y[:4001]

    def generation(fitness, n_generations):
        model = EvolvedMLPClassifier(fitness=fitness, max_iter=1, tol=None, random_state=0)
        return seconds(model.fit(X, y).set_params(max_iter=n_generations).fit, X, y) / n_generations

    yield header("`fitness`", "A generation", "Over the log loss's")
    base = generation("log_loss", 40)
    yield row('`"log_loss"`', f"{1000 * base:.0f} ms", "")
    for name, fitness, n_generations in [
        ("A cost matrix", [[0, 1], [20, 0]], 40),
        ('`"f1"`', "f1", 40),
        ('`"roc_auc"`', "roc_auc", 40),
        ("`make_scorer(f1_score)`", make_scorer(f1_score), 2),
        ("`roc_auc_score`", roc_auc_score, 2),
    ]:
        own = generation(fitness, n_generations)
        yield row(name, f"{1000 * own:,.0f} ms", f"{own / base:.1f}×")


FIGURES = (
    *(autoencoder_error, vowels, network_memory, early_stopping),
    *(evolution, unequal_costs, fitness_speed),
)
