import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import fastclf as f
from fastclf import plot
from fastclf.plot._axes import class_colours

from ..samples import clusters
from .test_pictures import FRAME, LABELS, NAMES, _no_window  # noqa: F401
from .test_pictures import Y as NAMED

X, Y = clusters(200, spread=0.8)


def forest(n_trees=8, **params):
    return f.RandomForestClassifier(n_trees, random_state=0, **params)


@pytest.mark.parametrize("model", [forest(), f.ExtraTreeClassifier(random_state=0)])
def test_the_largest_importances_are_on_top_with_their_names_as_typed(model):
    frame = pd.DataFrame(X).add_prefix(r"$\oops{").add_suffix("$")
    expected = pd.Series(model.fit(frame, Y).feature_importances_, frame.columns).nlargest(3)
    ax = pyplot.subplots()[1]
    assert plot.importances(model, ax=ax, max_columns=3) is ax
    ax.figure.savefig(io.BytesIO())
    assert [bar.get_width() for bar in ax.patches] == list(expected)
    assert [text.get_text() for text in ax.get_yticklabels()] == list(expected.index)
    assert ax.yaxis_inverted()


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weights", [None, np.arange(200) % 3])
def test_each_point_is_the_out_of_bag_error_of_so_many_trees(layout, weights):
    table = layout(X)
    (line,) = plot.out_of_bag_curve(forest().fit(table, Y, weights), table, Y).lines
    scores = [forest(n, oob_score=True).fit(table, Y, weights).oob_score_ for n in range(1, 9)]
    assert_array_equal(line.get_xdata(), range(1, 9))
    assert_allclose(line.get_ydata(), 1 - np.array(scores))


def test_a_long_curve_skips_points_but_ends_at_the_last_tree():
    model = forest(251, oob_score=True).fit(FRAME, NAMED)
    points = plot.out_of_bag_curve(model, FRAME, NAMED).lines[0].get_xydata()
    assert len(points) <= 100
    assert_allclose(points[-1], [251, 1 - model.oob_score_])


def test_a_forests_tree_is_drawn_and_printed_with_the_forests_names():
    model = forest().fit(FRAME, NAMED)
    names = {"feature_names": model.feature_names_in_, "class_names": model.classes_}
    ax, text = plot.tree(model[0], max_depth=9, **names), f.export_text(model[0], **names)
    assert {*NAMES, *LABELS} <= {line for own in ax.texts for line in own.get_text().splitlines()}
    assert all(name in text for name in [*NAMES, *LABELS])


@pytest.mark.parametrize("kind", ["forest", "its tree", "extra tree"])
def test_regions_and_trees(kind):
    model = (f.ExtraTreeClassifier(random_state=0) if "extra" in kind else forest()).fit(
        X[:, :2], Y
    )
    model = model[0] if kind == "its tree" else model
    (image,) = plot.decision_regions(model, X[:, :2], Y).images
    left, right, bottom, _ = image.get_extent()
    codes = model.predict(np.linspace([left, bottom], [right, bottom], 300)).astype(int)
    assert_array_equal(image.get_array()[0], class_colours(3)[codes])
    if kind != "forest":
        column = model.tree_.feature[0]
        assert f.export_text(model).startswith(f"|--- feature_{column} <=")
        assert any(own.get_text().startswith(f"x{column}\n") for own in plot.tree(model).texts)


def test_refusals():
    model = forest().fit(X, Y)
    with pytest.raises(TypeError, match=r"estimators_\[0\], not a RandomForestClassifier"):
        plot.tree(model)
    with pytest.raises(ValueError, match="fastclf's tree"):
        f.export_text(model)
    with pytest.raises(TypeError, match="a tree or a forest"):
        plot.importances(f.GaussianNB().fit(X, Y))
    with pytest.raises(NotFittedError):
        plot.importances(forest())
    with pytest.raises(ValueError, match="max_columns"):
        plot.importances(model, max_columns=0)
    with pytest.raises(TypeError, match="needs a forest"):
        plot.out_of_bag_curve(model[0], X, Y)
    with pytest.raises(ValueError, match="bootstrap=True"):
        plot.out_of_bag_curve(f.ExtraTreesClassifier(2).fit(X, Y), X, Y)
    with pytest.raises(ValueError, match="Pass the training rows"):
        plot.out_of_bag_curve(model, X[1:], Y[1:])
    with pytest.raises(ValueError, match="Pass the training labels"):
        plot.out_of_bag_curve(model, X, Y + 1)
    assert not pyplot.get_fignums()
