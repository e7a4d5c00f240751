"""The README's chart, drawn from the tables of the benchmark page."""

import re

_PEERS = {
    "intelex": "scikit-learn-intelex",
    "sklearn": "scikit-learn",
    "liblinear": "LIBLINEAR",
    "torch": "PyTorch",
    "faiss": "faiss",
}
_CHARTED = {
    "LogisticRegression, Fashion-MNIST": "logistic-fashion",
    "LogisticRegression, 20 newsgroups": "logistic-news20",
    "SVC, Fashion-MNIST": "svc-fashion",
    "SVC, adult": "svc-adult",
    "SVC, 20 newsgroups": "svc-rbf-news20",
    "LinearSVC, Fashion-MNIST": "linear-svc-fashion",
    "LinearSVC, 20 newsgroups": "linear-svc-news20",
    "LSSVC (Nyström), Fashion-MNIST": "lssvc-nystroem",
    "Perceptron, Fashion-MNIST": "perceptron-fashion",
    "MLPClassifier, Fashion-MNIST": "mlp-fashion-100-200",
    "Autoencoder, Fashion-MNIST": "autoencoder-fashion",
    "RecurrentClassifier, vowels": "recurrent-vowels",
    "k-NN with predict, Fashion-MNIST": "knn-fashion",
    "Decision tree, Fashion-MNIST": "tree-fashion",
    "Random forest, Fashion-MNIST": "forest-fashion",
    "GaussianNB, Fashion-MNIST": "gaussian-nb-fashion",
    "LDA, Fashion-MNIST": "lda-fashion",
}


def draw(page, path):
    from matplotlib.figure import Figure

    axes = Figure((9, 4.8), layout="constrained").subplots()
    for at, case in enumerate(_CHARTED.values()):
        cells = rf"\| {case} \| fit\w* \|.*?\| \**([\d.]+)× (\w+)"
        if found := re.search(cells, page):
            ratio, peer = float(found[1]), _PEERS[found[2]]
            axes.barh(at, ratio - 1, 0.7, 1, color="C0" if ratio >= 1 else "C3")
            label = f"{ratio:.1f}× {peer}" if ratio >= 1 else f"{ratio:.2f}× {peer}, a loss"
            axes.text(1.04 * max(ratio, 1), at, label, verticalalignment="center")
    axes.set_xscale("log")
    axes.set_xticks([1, 3, 10, 30, 100], ["1×", "3×", "10×", "30×", "100×"])
    axes.set_xlim(min([1, *(1 + bar.get_width() for bar in axes.patches)]), 400)
    axes.set_xlabel("The fastest peer's time to fit, over fastclf's")
    axes.set_yticks(range(len(_CHARTED)), _CHARTED)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(path, dpi=80, metadata={"Software": None})
