"""The least work that each algorithm needs, and the share of the machine's limit that we reach.

Only multiplications, additions and the bytes that must pass through memory count. Exponentials,
sorting and searching don't.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Need(NamedTuple):
    operations: float
    n_bytes: float
    dtype: str

    def share(self, seconds, machine):
        """Of whichever limit binds, and that limit's name."""
        computing = self.operations / machine.operations[self.dtype]
        return max(
            (computing / seconds, "FLOP/s"), (self.n_bytes / machine.n_bytes / seconds, "memory")
        )


def need(case, phase, model, X, y, X_test):
    """Of one phase of our `model`, which is fitted."""
    X, X_test = (np.concatenate(own) if isinstance(own, list) else own for own in (X, X_test))
    fitting, using = _FORMULAS.get(case.model_name, (_only_reading, _only_reading))
    model, table = getattr(model, "model", model), X if phase == "fit" else X_test
    operations, n_bytes = fitting(model, X, y) if phase == "fit" else using(model, X, X_test)
    return Need(float(operations), n_bytes + _bytes(table), table.dtype.name)


def _bytes(X):
    return X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes


def _per_product(X):
    """The mean operations in the product of two rows."""
    if sparse.issparse(X):
        return 2 * np.square(np.bincount(X.indices) / X.shape[0]).sum()
    # Where rows mostly have each column's usual value, as one-hot codes do, only the others count.
    unusual = np.mean(X[:1000] != np.median(X[:1000], axis=0))
    return 2 * X.shape[1] * (unusual if unusual < 0.3 else 1)


def _only_reading(*_):
    return 0, 0


def _one_class_fit(model, X, y):
    """Each support vector's Gram values with all rows. One between two vectors serves both."""
    n_vectors = len(model.support_)
    return _per_product(X) * n_vectors * (X.shape[0] - n_vectors / 2), 0


def _svc_fit(model, X, y):
    """Each support vector's Gram values with its own class, and with those that it opposes."""
    sizes, own = np.bincount(y), y[model.support_]
    opponents, vectors = model.dual_coef_.nonzero()
    n_values = sizes[own].sum() + sizes[opponents + (opponents >= own[vectors])].sum()
    # A value between two support vectors serves both.
    return _per_product(X) * n_values * (1 - len(own) / len(y) / 2), 0


def _expansion(model, X, queries):
    if hasattr(model, "coef_"):
        return 2 * queries.size * model.coef_.shape[0], 0
    return _per_product(X) * len(model.support_) * queries.shape[0], 0


def _scores(model, X, queries):
    return 2 * queries.size * (len(model.classes_) if len(model.classes_) > 2 else 1), 0


def _passes(model, X, y):
    """A score of each row in each epoch."""
    return model.n_iter_ * _scores(model, X, X)[0], (model.n_iter_ - 1) * _bytes(X)


def _one_gradient(model, X, y):
    """Which any solver needs, to show that it is done."""
    return 2 * _scores(model, X, X)[0], 0


def _lssvc_fit(model, X, y):
    n_rows, size = X.shape[0], len(model.support_)
    if model.n_centers is None:
        return _per_product(X) * size**2 / 2 + size**3 / 3, 0
    return n_rows * size * (_per_product(X) + size) + size**3 / 3, 0


def _gram(model, X, queries):
    n_values = queries.shape[0] * min(model.n_centers or np.inf, X.shape[0])
    return _per_product(X) * n_values, n_values * X.dtype.itemsize


def _products(model, X, queries):
    return 0, len(queries) * model.n_output_features_ * X.itemsize


def _forward(model, X, queries):
    return 2 * queries.shape[0] * sum(coef.size for coef in model.coefs_), 0


def _backpropagation(model, X, y):
    """Forward, back and the gradient, but the first layer sends nothing back."""
    each = 3 * _forward(model, X, X)[0] - 2 * X.shape[0] * model.coefs_[0].size
    return model.n_iter_ * each, (model.n_iter_ - 1) * _bytes(X)


def _generations(model, X, y):
    n_offspring = model.population_size * (1 + (model.n_iter_ - 1) * (1 - model.survival))
    rows = X if len(X) <= 2 * model.sample_size else X[: model.sample_size]
    return n_offspring * _forward(model, X, rows)[0], 0


def _outer_products(model, X, y):
    return X.size * X.shape[1], 0


def _normal_equations(model, X, y):
    """Sparse rows take conjugate gradients instead, whose steps have no lower bound."""
    return (0, 0) if sparse.issparse(X) else _outer_products(model, X, y)


def _fields(model, X, probes):
    """Through the overlaps with the patterns, and a row of the weights for each unit that flips."""
    return 4 * probes.size * len(X) + 2 * X.shape[1] * np.sum(model.recall(probes) != probes), 0


def _brute_force(model, X, queries):
    """A kd-tree needs far less, so then only reading counts."""
    is_brute = not any(model._index._tree_wins.values())
    return is_brute * 2 * X.size * queries.shape[0], _bytes(X)


def _splits(model, X, y):
    return 2 * X.shape[1] * model.tree_.n_node_samples[model.tree_.children_left >= 0].sum(), 0


def _class_sums(model, X, y):
    """Every model keeps at least two float64 numbers for each class and column."""
    return 2 * X.size, 16 * len(model.classes_) * X.shape[1]


def _whitening(model, X, queries):
    return len(model.classes_) * queries.size * X.shape[1], 0


# For the fit and for its use. Any other model needs at least to read its input.
_FORMULAS = {
    "SVC": (_svc_fit, _expansion),
    "NuSVC": (_svc_fit, _expansion),
    "OneClassSVM": (_one_class_fit, _expansion),
    "LSSVC": (_lssvc_fit, _expansion),
    "RidgeClassifier": (_normal_equations, _scores),
    "RidgeClassifierCV": (_normal_equations, _scores),
    "Perceptron": (_passes, _scores),
    "SGDClassifier": (_passes, _scores),
    "LogisticRegression": (_one_gradient, _scores),
    "LogisticRegressionCV": (_one_gradient, _scores),
    "LinearSVC": (_one_gradient, _scores),
    "Gram": (_only_reading, _gram),
    "RBFFeatures": (_only_reading, _gram),
    "QuadraticFeatures": (_only_reading, _products),
    "MLPClassifier": (_backpropagation, _forward),
    "Autoencoder": (_backpropagation, _forward),
    "RecurrentClassifier": (_backpropagation, _forward),
    "EvolvedMLPClassifier": (_generations, _forward),
    "HopfieldNetwork": (_outer_products, _fields),
    "KNeighborsClassifier": (_only_reading, _brute_force),
    "NearestNeighbors": (_only_reading, _brute_force),
    "DecisionTreeClassifier": (_splits, _only_reading),
    "NearestCentroid": (_class_sums, _scores),
    "GaussianNB": (_class_sums, _scores),
    "MultinomialNB": (_class_sums, _scores),
    "BernoulliNB": (_class_sums, _scores),
    "ComplementNB": (_class_sums, _scores),
    "LinearDiscriminantAnalysis": (_outer_products, _scores),
    "QuadraticDiscriminantAnalysis": (_outer_products, _whitening),
}
