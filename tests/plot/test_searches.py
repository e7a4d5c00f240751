import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform, uniform
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning, NotFittedError

from fastclf import GridSearchCV, RandomizedSearchCV, plot

X = np.arange(4.0)[:, None]  # so the two test folds begin with 0 and 2


class Formula(BaseEstimator):
    """Its mean test score is a + 10 b - c, give or take 1."""

    def __init__(self, a=0, b=0, c=0, kind=None):
        self.a, self.b, self.c, self.kind = a, b, c, kind

    def fit(self, X):
        if self.a == 13:
            raise ValueError("unlucky")
        return self

    def score(self, X):
        return self.a + 10 * self.b - self.c + X[0, 0] - 1


@pytest.fixture(autouse=True)
def _no_window():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def searched(grid, cls=GridSearchCV, **options):
    return cls(Formula(), grid, cv=2, **options).fit(X)


def ticks(axis):
    return [own.get_text() for own in axis.get_ticklabels()]


@pytest.mark.parametrize("cls", [GridSearchCV, model_selection.GridSearchCV])
@pytest.mark.parametrize(
    ("values", "scale"),
    [([10, 0.1, 1], "log"), ([21, 1, 11], "linear"), ([0, 1, 100], "linear"), ([3], "linear")],
)
def test_a_curve_has_the_sorted_means_their_spread_and_the_best(cls, values, scale):
    ax = plot.search(searched({"a": values}, cls, return_train_score=True))
    (test, train), (band, _, best), xs = ax.lines, ax.collections, np.sort(values)
    assert_allclose(test.get_xydata(), np.column_stack([xs, xs]))
    assert_allclose(train.get_ydata(), xs)
    assert_allclose(np.abs(np.diff(band.get_paths()[0].vertices)), 1)
    assert_allclose(best.get_offsets(), [[xs[-1], xs[-1]]])
    assert (ax.get_xscale(), ax.get_xlabel()) == (scale, "a")


def test_a_heat_map_has_each_cell_s_best_and_a_gap_for_a_failure():
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        search = searched({"a": [2, 13, 1], "b": [0.5, 0.1], "c": [3, 0, 1]})
    ax = plot.search(search, ["a", "b"])
    assert_allclose(ax.images[0].get_array().filled(-1), [[2, 3, -1], [6, 7, -1]])
    assert (ticks(ax.xaxis), ticks(ax.yaxis)) == (["1", "2", "13"], ["0.1", "0.5"])
    assert [own.get_text() for own in ax.texts] == ["2.000", "3.000", "6.000", "7.000"]
    assert_allclose(ax.patches[0].get_center(), [1, 1])
    assert_allclose(plot.search(search, "c").lines[0].get_xydata(), [[0, 7], [1, 6], [3, 4]])


def test_random_draws_are_dots():
    draws = {"a": loguniform(1e-3, 10), "b": uniform()}
    search = searched(draws, RandomizedSearchCV, n_iter=20, random_state=0)
    ax = plot.search(search)
    best, dots = ax.collections
    assert len(dots.get_array()) == 20
    assert_allclose(dots.get_array(), dots.get_offsets().data @ [1, 10])
    assert_allclose(best.get_offsets().data @ [1, 10], search.best_score_)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")


@pytest.mark.parametrize(
    "kinds", [[r"$\oops$", None, {0: 2}, (8, 4)], [1, 1.0], [True, False], [1.5, np.inf]]
)
@pytest.mark.parametrize("others", [[1], [1, 2]])
def test_other_values_appear_as_typed_on_the_given_axes(kinds, others):
    ax = pyplot.subplots()[1]
    assert plot.search(searched({"kind": kinds, "a": others}), ax=ax) is ax
    ax.figure.savefig(io.BytesIO())
    plain = {text.get_text() for text in ax.findobj(Text) if not text.get_parse_math()}
    assert plain >= {"kind", *map(str, kinds)}


def test_several_grids_may_lack_a_parameter():
    ax = plot.search(searched([{"a": [1, 2]}, {"a": [1], "b": [1]}]))
    assert ticks(ax.yaxis) == ["(not set)", "1"]
    assert_array_equal(ax.images[0].get_array().filled(-1), [[1, 2], [11, -1]])


def test_of_several_scores_refit_s_is_drawn_or_the_named_one():
    scoring = {"up": lambda model, X: model.a, "down": lambda model, X: -model.a}
    search = searched({"a": [1, 2]}, scoring=scoring, refit="down")
    assert_array_equal(plot.search(search).lines[0].get_ydata(), [-1, -2])
    assert_array_equal(plot.search(search, metric="up").lines[0].get_ydata(), [1, 2])
    with pytest.raises(ValueError, match=r"metric must name one of .*'up', 'down'"):
        plot.search(search.set_params(refit=False))


def test_refusals_leave_no_figure():
    search = searched({"a": [1, 2], "b": [1, 2], "c": [1, 2]})
    for names in None, "d", []:
        with pytest.raises(ValueError, match=r"one or two of \['a', 'b', 'c'\]"):
            plot.search(search, names)
    with pytest.raises(TypeError, match="not a Formula"):
        plot.search(Formula())
    with pytest.raises(NotFittedError):
        plot.search(GridSearchCV(Formula(), {}))
    assert not pyplot.get_fignums()
