import io
import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import fastclf as f
from fastclf import plot
from fastclf.plot._axes import class_colours

from ..samples import blobs, clusters

NAMES, LABELS = [r"$\oops$", "US$ or A$"], np.array(["$1-$5", r"$\x{", "_hidden"])
X, CODES = clusters(90, 2, spread=3, zeros=0)
FRAME, Y = pd.DataFrame(X, columns=NAMES), LABELS[CODES]


@pytest.fixture(autouse=True)
def _no_window():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    ("draw", "model", "data", "shown"),
    [
        (plot.decision_regions, f.SVC(), (FRAME, Y), [*NAMES, *LABELS]),
        (plot.class_ellipses, f.GaussianNB(), (FRAME, Y), [*NAMES, *LABELS]),
        (plot.tree, f.DecisionTreeClassifier(random_state=0), (), [*NAMES, *LABELS]),
        (plot.network_graph, f.BayesNetClassifier("tree"), (), NAMES),
    ],
)
def test_text_appears_as_typed_on_the_given_axes(draw, model, data, shown):
    ax = pyplot.subplots()[1]
    assert draw(model.fit(FRAME, Y), *data, ax=ax) is ax
    ax.figure.savefig(io.BytesIO())
    plain = [text.get_text() for text in ax.findobj(Text) if not text.get_parse_math()]
    assert set(shown) <= {line for text in plain for line in text.splitlines()}


def test_regions_margins_and_support_vectors_are_the_models():
    X, y = blobs(60, 2, 2)
    ax = plot.decision_regions(model := f.SVC().fit(X, y), X, y)
    contours, _, support_vectors = ax.collections
    for level, path in zip([-1, 0, 1], contours.get_paths(), strict=True):
        assert_allclose(model.decision_function(path.vertices), level, atol=0.01)
    assert_array_equal(support_vectors.get_offsets(), model.support_vectors_)
    left, right, bottom, top = ax.images[0].get_extent()
    xs, ys = np.linspace(left, right, 300), np.linspace(bottom, top, 300)
    expected = class_colours(2)[model.predict(np.column_stack([xs, 0 * xs + ys[100]]))]
    assert_array_equal(ax.images[0].get_array()[100], expected)


@pytest.mark.parametrize(
    "model",
    [f.GaussianNB(), f.LinearDiscriminantAnalysis(), f.QuadraticDiscriminantAnalysis()],
    ids=repr,
)
def test_an_ellipse_lies_one_standard_deviation_out(model):
    X, y = clusters(n_columns=4)
    ax, rows = plot.class_ellipses(model.fit(X, y), columns=(3, 1)), X[y == 0][:, [3, 1]]
    covariances = [np.cov(X[y == code][:, [3, 1]].T, ddof=0) for code in range(3)]
    by_model = {
        f.GaussianNB: np.diag(covariances[0].diagonal()),
        f.LinearDiscriminantAnalysis: np.mean(covariances, axis=0),
    }
    ellipse = ax.patches[0].get_xy() - rows.mean(axis=0)
    covariance = by_model.get(type(model), covariances[0])
    assert_allclose((ellipse @ np.linalg.inv(covariance) * ellipse).sum(axis=1), 1, rtol=1e-6)


def root_and_leaves(model, **options):
    ax = plot.tree(model, **options)
    ax.figure.savefig(io.BytesIO())
    return {text.get_text().partition("\n")[0] for text in ax.texts} - {""}


def test_a_pipelines_tree_has_the_names_that_its_steps_give():
    tree, y = f.DecisionTreeClassifier(), [0, 0, 1, 1]
    frame = pd.DataFrame({"flat": 1, r"$\oops$": ["$a", "$a", "$b", "$b"]})
    columns = make_column_transformer(
        (StandardScaler(), ["flat"]),
        (OneHotEncoder(drop="first"), [r"$\oops$"]),
        verbose_feature_names_out=False,
    )
    model = make_pipeline(columns, "passthrough", make_pipeline(StandardScaler(), tree))
    assert root_and_leaves(model.fit(frame, y)) == {r"$\oops$_$b", "0", "1"}
    names = {"feature_names": ["u", "$v$"], "class_names": [r"$\x{$", "_"]}
    assert root_and_leaves(model, **names) == {"$v$", r"$\x{$", "_"}
    model = make_pipeline(columns, FunctionTransformer(np.fliplr), tree)
    assert root_and_leaves(model.fit(frame, y)) == {"x0", "0", "1"}
    model = make_pipeline(FunctionTransformer(list), CountVectorizer(), tree)
    assert root_and_leaves(model.fit(["so", "so", "so late", "so late"], y)) == {"late", "0", "1"}
    with pytest.raises(TypeError, match="not a SVC"):
        plot.tree(make_pipeline(columns, f.SVC()))


def test_steps_that_fit_but_cannot_name_their_columns_leave_them_numbered():
    twice = [(StandardScaler(), ["a"])] * 2
    for step in (
        make_column_transformer(*twice, verbose_feature_names_out=False),
        FunctionTransformer(lambda X: X.to_numpy()[:, :1], feature_names_out="one-to-one"),
    ):
        model = make_pipeline(step, f.DecisionTreeClassifier())
        model.fit(pd.DataFrame({"a": [0, 1], "b": 0}), [0, 1])
        assert root_and_leaves(model) in ({"x0", "0", "1"}, {"x1", "0", "1"})


@pytest.mark.parametrize("option", ["feature_names", "class_names"])
@pytest.mark.parametrize("names", [{0: "no", 1: "yes"}, {"no", "yes"}, "ny", True])
def test_names_must_be_in_a_list(option, names):
    with pytest.raises(ValueError, match=f"{option}.*a list of names"):
        plot.tree(f.DecisionTreeClassifier().fit(np.eye(2), [0, 1]), **{option: names})


def test_a_threshold_between_two_years_is_neither():
    model = f.DecisionTreeClassifier().fit([[2019], [2020]], [0, 1])
    assert "x0\n≤ 2019.5" in [text.get_text() for text in plot.tree(model).texts]


def test_boxes_have_their_classes_colours_unless_told_not_to():
    model = f.DecisionTreeClassifier(random_state=0).fit(X, Y)
    coloured, plain = (
        {box.get_facecolor() for text in ax.texts if (box := text.get_bbox_patch())}
        for ax in (plot.tree(model), plot.tree(model, filled=False))
    )
    assert plain == {(1, 1, 1, 1)}
    assert len(coloured - plain) >= 3


@pytest.mark.parametrize("is_given", [False, True])
def test_long_names_keep_their_boxes_apart(is_given):
    model = f.DecisionTreeClassifier(random_state=0).fit(X, np.arange(90) % 2)
    names = [f"onehotencoder__how_the_customer_is_employed_{own}" for own in ("full", "part")]
    ax = plot.tree(model, ax=pyplot.subplots()[1] if is_given else None, feature_names=names)
    ax.figure.draw_without_rendering()
    boxes = [own.get_bbox_patch().get_window_extent() for own in ax.texts if own.get_text()]
    assert len(boxes) > 6
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_a_deep_tree_is_cut_off():
    model = f.DecisionTreeClassifier().fit(np.arange(1500)[:, None] + 1.7e9, np.arange(1500) % 2)
    texts = [text.get_text() for text in plot.tree(model, max_depth=1).texts]
    assert {"x0\n≤ 1700000000.5", "0\n100% of 1", "1\n50% of 1,499\n…"} <= set(texts)


def test_curves():
    mlp = f.MLPClassifier(early_stopping=True, max_iter=5, tol=None).fit(X, Y)
    ax = plot.training_curve(mlp)
    assert [list(axes.lines[0].get_ydata()) for axes in ax.figure.axes] == [
        mlp.loss_curve_,
        mlp.validation_scores_,
    ]
    evolved = f.EvolvedMLPClassifier(max_iter=3, tol=None).fit(X, Y)
    assert list(plot.training_curve(evolved).lines[0].get_ydata()) == evolved.fitness_curve_


def test_recall_runs_from_the_probe_to_the_pattern():
    patterns = np.random.default_rng(0).choice([-1.0, 1], (3, 60))
    model = f.HopfieldNetwork().fit(patterns)
    probe = np.where(np.arange(60) < 20, np.nan, patterns[0])
    ax = plot.hopfield_recall(model, probe)
    first, *_, last = (inset.images[0].get_array() for inset in ax.child_axes)
    assert (first.shape, first[0, 0]) == ((6, 10), 0.5)
    assert_array_equal(last.ravel(), patterns[0] > 0)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(model.energy(patterns[:1])[0])


def test_reconstructions_lie_below_their_rows():
    X = clusters(n_columns=6)[0]
    model = f.Autoencoder(2, max_iter=2, tol=None).fit(X)
    image = plot.reconstructions(model, X, shape=(3, 2)).images[0].get_array()
    assert_allclose(image[1:4, 5:7].ravel(), X[1])
    assert_allclose(image[6:9, 5:7].ravel(), model.inverse_transform(model.transform(X))[1])


def test_refusals():
    with pytest.raises(ValueError, match="two columns"):
        plot.decision_regions(f.GaussianNB().fit(*clusters()), X)
    with pytest.raises(TypeError, match="needs a DecisionTreeClassifier"):
        plot.tree(f.SVC())
    with pytest.raises(TypeError, match="no curve"):
        plot.training_curve(f.GaussianNB().fit(X, Y))
    with pytest.raises(NotFittedError):
        plot.network_graph(f.BayesNetClassifier())


def test_a_pipeline_on_named_columns_keeps_its_margins_and_checks_their_order():
    model = make_pipeline(make_column_transformer((StandardScaler(), NAMES)), f.SVC())
    contours, _, support_vectors = plot.decision_regions(
        model.fit(FRAME, CODES > 0), FRAME
    ).collections
    assert len(contours.get_paths()) == 3
    assert_array_equal(support_vectors.get_offsets(), X[model[-1].support_])
    with pytest.raises(ValueError, match="same order"):
        plot.decision_regions(f.SVC().fit(FRAME, Y), FRAME[NAMES[::-1]])


def test_without_matplotlib_the_error_names_the_extra(run_python):
    code = """
        import sys, pytest
        sys.modules["matplotlib"] = None
        with pytest.raises(ModuleNotFoundError) as caught:
            import fastclf.plot
        print(*caught.value.__notes__)
    """
    assert "fastclf[plot]" in run_python(code)
