"""What each special path gains on real data: the time with it turned off, over the time with it."""

import copy
import pkgutil
import warnings
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

import fastclf as f

from .. import generated
from ..case import OURS
from ..cases import A9A, ADULT, BY_NAME, COVTYPE, DIGITS, FASHION, LETTER, NEWS
from ..datasets import Data, read
from ..measures import best_times, header, marked, row

_LEAST_GAIN = 1.2
_NEVER = 1e100  # not infinity, whose floor division is NaN
_SOME_PIXELS = replace(FASHION, n_rows=10000)
_SPAM = Data("sms_spam_counts", 4460, 7783, 2, is_sparse=True)


def _fit(model, data):
    return partial(model.fit, *data.load()[:2])


def _predict(model, data, n_rows=None):
    X, y, X_test, _ = data.load()
    model.fit(X, y)
    # A copy has no layout kept from a call under the other setting.
    return lambda: copy.copy(model).predict(X_test[:n_rows])


def _both(model, data, n_rows=None):
    X, y, X_test, _ = data.load()
    return lambda: model.fit(X, y).predict(X_test[:n_rows])


def _case(name):
    case = BY_NAME[name]
    X, y, X_test, _ = case.data.load()
    return partial(case.use, case.make(OURS).fit(X, y), X_test)


def _two_classes():
    X, y, *_ = replace(FASHION, dtype=np.float64).load()
    # Standardised, since pixels on a grid would be multiplied as bytes.
    return partial(f.SVC(C=10).fit, scale(X[y % 6 == 0]), y[y % 6 == 0])


def _two_halves():
    X, y, *_ = FASHION.load()
    return partial(f.SVC(C=10).fit, X, y % 2)


def _stored_pixels():
    X, y, *_ = _SOME_PIXELS.load()
    return partial(f.SVC().fit, sparse.csr_array(X), y)


def _raw_text():
    X, y, *_ = read("news20_counts")
    return partial(f.LinearSVC(penalize_intercept=False).fit, X[:1500], y[:1500] % 2)


# Its title, the job, and the setting that turns it off.
# fmt: off
PATHS = [
    ("SVC: skipping zeros; adult",
     lambda: _both(f.SVC(), ADULT), "svm._gram.layout._SKIPPING_DENSITY", 0),
    ("SVC: a float32 start; two classes of Fashion-MNIST, standardised in float64",
     _two_classes, "svm._exact.large_pairs.WORTH_DRAFTING", _NEVER),
    ("SVC: sparse rows as dense; Fashion-MNIST as CSR",
     _stored_pixels, "svm._gram.layout._DENSE_ENOUGH", 1),
    ("SVC: common words on the tile; 20 newsgroups",
     lambda: _predict(f.SVC(), replace(NEWS, n_rows=3000)), "svm._gram.layout._COMMON_COLUMN", 1),
    ("SVC: small pairs in batches; 20 newsgroups",
     lambda: _fit(f.SVC(), replace(NEWS, n_rows=4000)), "svm._exact.small_pairs._SMALL_CLASS", 0),
    ("SVC: medium pairs in one call; letter",
     lambda: _fit(f.SVC(C=10), LETTER), "svm._exact.medium_pairs._LEAST_CLASSES", _NEVER),
    ("SVC: a sparse pair as one working set; text messages",
     lambda: _fit(f.SVC(), replace(_SPAM, n_rows=1900)),
     "svm._exact.workspace._WHOLE_IF_SPARSE", 0),
    ("SVC: a start from a sample; 60,000 rows of clusters",
     lambda: partial(f.SVC(C=10).fit, *generated.clusters(60000)),
     "svm._exact.shrinking._WORTH_SAMPLING", _NEVER),
    ("SVC: over-relaxation; 60,000 rows of clusters",
     lambda: partial(f.SVC(C=10).fit, *generated.clusters(60000)),
     "svm._exact.shrinking._RELAXATION", 1.0),
    ("SVC: rough sums; 60,000 rows of clusters",
     lambda: partial(f.SVC(C=10).fit, *generated.clusters(60000)),
     "svm._exact.driver.is_cheap", lambda matrix: False),
    ("SVC: far rows catch up last; Fashion-MNIST, even against odd classes",
     _two_halves, "svm._exact.shrinking._LEAST_BATCH", _NEVER),
    ("SVC: skipping far rows; 60,000 rows of jittered covtype",
     lambda: partial(f.SVC(C=10, gamma=1).fit, *generated.jittered_covtype(60000)),
     "svm._gram.locality._MOST_NEAR_SHARE", 0),
    ("SVC: few queries without the tile; digits",
     lambda: _predict(f.SVC(), DIGITS, 4), "svm._exact.decision._FEW_ROWS", 0),
    ("SVC: products of bytes; Fashion-MNIST",
     lambda: _both(f.SVC(), replace(_SOME_PIXELS, dtype=np.uint8, is_raw=True), 2000),
     "_base.inputs._LEAST_BYTE_COLUMNS", _NEVER),
    ("SVC: floats on a grid as bytes; Fashion-MNIST",
     lambda: _fit(f.SVC(), _SOME_PIXELS), "svm._exact.training._BYTE_GAIN", _NEVER),
    ("LSSVC: Nyström in float32; Fashion-MNIST",
     lambda: _fit(f.LSSVC(C=10, n_centers=4000, random_state=0), FASHION),
     "svm._least_squares.kernel_fits._WORTH_DEFLATING", _NEVER),
    ("LinearSVC: float32 Hessians; Fashion-MNIST",
     lambda: _fit(f.LinearSVC(C=0.1), replace(FASHION, n_rows=30000)),
     "linear._hessians._WORTH_FLOAT32", _NEVER),
    ("LinearSVC: all steps in one kernel; iris",
     lambda: partial(f.LinearSVC(penalize_intercept=True).fit, *load_iris(return_X_y=True)),
     "linear._small._MOST_VALUES", 0),
    ("LinearSVC: rising costs on wide data; word counts",
     _raw_text, "linear._problem._MOST_STAGES", 0),
    ("Perceptron: units in lanes; covtype",
     lambda: _fit(f.Perceptron(max_iter=10, tol=None), COVTYPE),
     "linear._sgd_units._MOST_LANE_COLUMNS", 0),
    ("Perceptron: units in lanes; letter",
     lambda: _fit(f.Perceptron(max_iter=10, tol=None), LETTER),
     "linear._sgd_units._MOST_LANE_COLUMNS", 0),
    ("Perceptron: tasks in parts; 20 newsgroups",
     lambda: _fit(f.Perceptron(max_iter=10, tol=None), NEWS), "linear._sgd_units._FEW_ROUNDS", 0),
    ("Linear models: predictions from a float32 draft; covtype",
     lambda: _predict(f.Perceptron(), COVTYPE), "linear._predictions._MANY_SCORES", _NEVER),
    ("Linear models: predictions from a float32 draft; Fashion-MNIST",
     lambda: _predict(f.Perceptron(max_iter=1), FASHION),
     "linear._predictions._MANY_SCORES", _NEVER),
    ("Linear models: two classes without an array of scores; 500,000 rows of 10 columns",
     lambda: _predict(f.Perceptron(max_iter=1), Data(None, 500000, 10, 2, asks_all_rows=True)),
     "linear._predictions._MANY_SCORES", _NEVER),
    ("Networks: few queries without the tile; digits",
     lambda: _predict(f.MLPClassifier(), DIGITS, 4), "neural._forward._FEW_WORK", -_NEVER),
    ("Networks: a sparse first layer; text messages",
     lambda: _fit(f.MLPClassifier(max_iter=2), _SPAM), "neural._network._MOST_SPARSE_DENSITY", 0),
    ("Hopfield: 16-bit fields; random patterns",
     lambda: _case("hopfield-1000"), "hopfield._matrix._WORTH_INT16_FIELDS", _NEVER),
    ("k-NN: the kd-tree; covtype",
     lambda: _both(f.KNeighborsClassifier(), COVTYPE), "neighbors._index._WIDEST_TREE", 0),
    ("k-NN: screening by bytes or projections; Fashion-MNIST",
     lambda: _both(f.KNeighborsClassifier(), _SOME_PIXELS),
     "neighbors._index._SCREEN_RETURN", _NEVER),
    ("k-NN: sparse rows as dense; a9a",
     lambda: _both(f.KNeighborsClassifier(), A9A, 2000), "neighbors._index._DENSE_ENOUGH", 1),
    ("Centroids: sparse distances; text messages",
     lambda: _predict(f.NearestCentroid(), _SPAM), "_base.centres._DENSE_ENOUGH", 0),
    ("Discriminants: float32 products; Fashion-MNIST",
     lambda: _fit(f.LinearDiscriminantAnalysis(), FASHION),
     "bayes._scatters._WORTH_FLOAT32", _NEVER),
]
# fmt: on


def _without(setting, value, job):
    module, _, name = f"fastclf.{setting}".rpartition(".")
    with mock.patch.object(pkgutil.resolve_name(module), name, value):
        return best_times(job, n_rounds=1)[0]


def table():
    yield (
        "The time with each path turned off by its threshold, over the time with it "
        f"({_LEAST_GAIN}×).\nSVC's sample and rough sums are there for larger sets than these.\n"
    )
    yield header("Path; data", "Gain")
    for title, make, setting, value in PATHS:
        with warnings.catch_warnings(action="ignore"):
            job = make()
            rounds = [
                (_without(setting, value, job), best_times(job, n_rounds=1)[0]) for _ in range(3)
            ]
        without, with_it = map(min, *rounds)
        gain = round(without / with_it, 1)
        yield row(title, marked(f"{gain}×", is_miss=gain < _LEAST_GAIN))
