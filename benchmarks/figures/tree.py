import pickle
import tempfile
from functools import partial
from pathlib import Path

from sklearn import ensemble

import fastclf
from fastclf import RandomForestClassifier

from ..cases import ADULT, COVTYPE, FASHION, LETTER, NEWS
from ..measures import header, row, seconds
from ..scaling import project
from ..scaling.costs import measure_costs

_FEW_TREES = 10


def forest_sizes():
    """A pickle is as large as the arrays in memory."""
    yield header("Data", "scikit-learn's pickle", "Our pickle", "Our file")
    for data in ADULT, LETTER, COVTYPE:
        X, y, *_ = data.load()
        classes = ensemble.RandomForestClassifier, RandomForestClassifier
        models = [cls(_FEW_TREES, random_state=0, n_jobs=-1).fit(X, y) for cls in classes]
        theirs, ours = (len(pickle.dumps(model)) for model in models)
        with tempfile.TemporaryDirectory() as folder:
            fastclf.save(models[1], path := Path(folder, "forest.npz"))
            shares = (f"{size / theirs:.1%}" for size in (ours, path.stat().st_size))
            yield row(data.name, f"{theirs / 2**20:.1f} MB", *shares)


def constant_features():
    yield header("Data", "Counted", "Not counted", "Its time")
    for data, n_trees in (COVTYPE, 100), (ADULT, 100), (LETTER, 100), (FASHION, 30), (NEWS, 30):
        X, y, *test = data.load()
        make = partial(RandomForestClassifier, n_trees, random_state=0)
        make(max_depth=1).fit(X[:999], y[:999])
        models = [make(count_constant_features=counts) for counts in (True, False)]
        usual, other = (seconds(model.fit, X, y) for model in models)
        scores = (f"{model.score(*test):.2%}" for model in models)
        yield row(f"{data.name}, {n_trees} trees", *scores, f"{other / usual:.1f}×")


def forest_projection():
    yield header("Data", "One thread", "Serial", "Projected on 16 workers")
    for data in COVTYPE, FASHION:
        X, y, *_ = data.load()
        RandomForestClassifier(3).fit(X[:9999], y[:9999])
        fit = partial(RandomForestClassifier(random_state=0).fit, X, y)
        projected = project(fit, 16, measure_costs())
        speed_up = projected.work / projected.seconds
        figures = f"{projected.work:.1f} s", f"{projected.serial_share:.1%}", f"{speed_up:.1f}×"
        yield row(data.name, *figures)


FIGURES = forest_sizes, constant_features, forest_projection
