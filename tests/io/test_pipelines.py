"""Pipelines and searches: what comes back, what is refused, and what a file may name."""

import collections
import enum
import io
import json
import os
import re
import sys
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse, stats
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastclf
from fastclf import GaussianNB, load, save
from fastclf.io._layouts import MIGRATIONS

from . import specimens
from .pipelines import FRAME, PIPELINES, Y, on_numbers
from .specimens import AWKWARD, COMPOSITES, STORED, results
from .test_damage import members_in, write


def as_lists(model):
    return {name: np.asarray(own).tolist() for name, own in results(model, FRAME).items()}


def holding(value):
    return FunctionTransformer(kw_args={"value": value})


@pytest.mark.parametrize("name", PIPELINES)
def test_everyday_pipelines_need_no_trust(name, path):
    save(PIPELINES[name], path)
    model = load(path).fit(FRAME, Y)
    expected = as_lists(clone(PIPELINES[name]).fit(FRAME, Y))
    assert expected
    assert as_lists(model) == expected
    save(model, path)
    assert as_lists(model) == as_lists(load(path)) == expected
    assert as_lists(load(path, mmap_mode="r")) == expected


def test_frames_stay_frames(path):
    save(model := clone(PIPELINES["frames"]).fit(FRAME, Y), path)
    pd.testing.assert_frame_equal(load(path)[:-1].transform(FRAME), model[:-1].transform(FRAME))


@pytest.mark.parametrize("name", ["grid", "their-grid"])
def test_a_search_keeps_its_class_and_results_and_skops_gets_none_of_our_models(name, path):
    save(search := clone(PIPELINES[name]).fit(FRAME, Y), path)
    copy = load(path)
    assert type(copy) is type(search)
    assert repr(pd.DataFrame(copy.cv_results_).to_dict()) == repr(
        pd.DataFrame(search.cv_results_).to_dict()
    )
    assert copy.score(FRAME, Y) == search.score(FRAME, Y)
    assert copy.cv_results_["params"][0]["model"] is copy.param_grid[0]["model"][0]
    header, arrays = members_in(path)
    names = skops.io.get_untrusted_types(data=arrays[skops_member(header)].tobytes())
    assert [name for name in names if "fastclf" in name] == ["fastclf.io._stand_ins.StandIn"]


def assert_same(value, expected):
    assert type(value) is type(expected)
    if hasattr(expected, "rvs"):
        assert value.rvs(random_state=0) == expected.rvs(random_state=0)
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(value, expected)
    elif sparse.issparse(expected):
        assert_equal(value.toarray(), expected.toarray())
    else:
        assert repr(value) == repr(expected)


@pytest.mark.parametrize("name", AWKWARD)
def test_what_skops_would_lose_comes_back(name, path):
    save(holding(AWKWARD[name]), path)
    assert_same(load(path).kw_args["value"], AWKWARD[name])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_stored_composites_still_open():
    folder = STORED / "format-3" / "composites"
    assert {own.stem for own in folder.iterdir()} == COMPOSITES.keys()
    for name, value in load(folder / "awkward.npz").kw_args.items():
        assert_same(value, AWKWARD[name])
    X, y = specimens.X, specimens.Y
    for name in "search", "splitter":
        expected = clone(COMPOSITES[name]).fit(X, y).predict_proba(X)
        assert_allclose(load(folder / f"{name}.npz").predict_proba(X), expected, atol=1e-3)


def test_our_parts_are_migrated_and_checked_wherever_they_are(path, monkeypatch):
    pipeline = make_pipeline(GaussianNB(var_smoothing=1))
    grid = {"gaussiannb": [GaussianNB(var_smoothing=2)]}
    save(fastclf.GridSearchCV(pipeline, grid, cv=2).fit(specimens.X, specimens.Y), path)

    def step(header):
        header["parameters"]["var_smoothing"] *= 10

    monkeypatch.setattr("fastclf.io._migrations.FORMAT", 4)
    monkeypatch.setitem(MIGRATIONS, (GaussianNB, 3), step)
    search = load(path)
    parts = search.estimator[0], search.param_grid["gaussiannb"][0], search.best_estimator_[0]
    assert [part.var_smoothing for part in parts] == [10, 20, 20]
    header, arrays = members_in(path)
    text = json.dumps(header).replace('"n_features_in_": 3', '"n_features_in_": 4')
    write(path, json.loads(text), arrays)
    with pytest.raises(ValueError, match=r"damaged.*don't fit the model"):
        load(path)


def test_requests_for_metadata_survive(path):
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight="w")
        save(make_pipeline(scaler, GaussianNB().set_fit_request(sample_weight=False)), path)
        model = load(path).fit([[0], [1], [4], [5]], [0, 0, 1, 1], w=[1, 1, 0, 0])
    assert model[0].mean_ == [0.5]


class Filler(TransformerMixin, BaseEstimator):
    """A user's transformer, with a series, one of our models, and a part that it leaves out."""

    def fit(self, X, y):
        self.means_ = X.mean(numeric_only=True)
        self.inner_ = fastclf.LinearDiscriminantAnalysis().fit(self._filled(X), y)
        self._cached = lambda: None
        return self

    def _filled(self, X):
        return X[self.means_.index].fillna(self.means_)

    def transform(self, X):
        return self.inner_.transform(self._filled(X))

    def __getstate__(self):
        state = dict(vars(self), width=self.inner_.n_features_in_)
        del state["_cached"]
        return state


def doubled(X):
    return 2 * X


def test_a_users_own_code_is_named_until_it_is_trusted(path, monkeypatch):
    model = make_pipeline(Filler(), FunctionTransformer(doubled), GaussianNB()).fit(FRAME, Y)
    save(model, path)
    with pytest.raises(ValueError, match=rf"names \['{__name__}.doubled'\].*trusted="):
        load(path, trusted=[Filler])
    assert as_lists(load(path, trusted=[Filler, f"{__name__}.doubled"])) == as_lists(model)
    for wrong in True, f"{__name__}.doubled", [Filler()]:
        with pytest.raises(TypeError, match="trusted must be a list"):
            load(path, trusted=wrong)
    trusted = [Filler, doubled]
    monkeypatch.delitem(globals(), "doubled")
    with pytest.raises(ValueError, match=r"not loaded.*doubled.*in the same modules"):
        load(path, trusted=trusted)


def test_scikit_learns_trees_need_trust_since_nothing_checks_their_indices(path):
    save(model := on_numbers(DecisionTreeClassifier()).fit(FRAME, Y), path)
    with pytest.raises(ValueError, match=r"sklearn\.tree\._tree\.Tree"):
        load(path)
    assert as_lists(load(path, trusted=["sklearn.tree._tree.Tree"])) == as_lists(model)


class Mode(enum.StrEnum):
    LOG = "log"


def test_an_enumerations_member_is_itself(path):
    save(holding([Mode.LOG]), path)
    with pytest.raises(ValueError, match=r"names.*Mode"):
        load(path)
    assert load(path, trusted=[Mode]).kw_args["value"][0] is Mode.LOG


def test_a_table_of_pairs_keeps_its_shape(path):
    save(holding(table := pd.DataFrame({"pair": [(1, 2), (3, 4)]}).to_numpy()), path)
    assert_same(load(path).kw_args["value"], table)


class Subclass(GaussianNB):
    pass


class Unit(str):
    pass


class Lookup(dict):
    def __init__(self):
        self.default = 1


class Point(collections.namedtuple("Point", "x")):
    pass


def unloadable():
    def doubled(X):  # whose name would find another function
        return 3 * X

    class Local(BaseEstimator):
        pass

    (loop := []).append(loop)
    return [
        (FunctionTransformer(lambda X: X), "'func' of this FunctionTransformer.*<lambda>"),
        (FunctionTransformer(partial(lambda X, n: X, n=1)), "<lambda>"),
        (FunctionTransformer(doubled), "<locals>.doubled"),
        (Local(), "<locals>.Local"),
        (Subclass(), "Subclass is a subclass"),
        (fastclf.SVC(kernel=np.inner), "'kernel' of this SVC"),
        (fastclf.LogisticRegressionCV(scoring=lambda *_: 0), "'scoring'.*<lambda>"),
        (FunctionTransformer(GaussianNB().predict), "GaussianNB"),
        (holding(stats.rv_discrete(values=([1], [1]))), "distribution"),
        (holding(collections.deque([1])), "lose the contents of a collections.deque"),
        (holding(re.compile("a")), "re.Pattern"),
        (holding(pd.Timestamp(0)), "Timestamp"),
        (holding(Unit("m")), "of a Unit, only the built-in value"),
        (holding(Lookup()), "of a Lookup, only the built-in value"),
        (holding(Point(1)), "of a Point, only the built-in value"),
        (fastclf.GridSearchCV(GaussianNB(), {}, cv=(own for own in [])), "'cv' of.*Use a list"),
        (holding(loop), "refers to itself"),
    ]


@pytest.mark.parametrize(("step", "message"), unloadable())
def test_what_could_not_be_loaded_is_refused_and_the_earlier_file_stays(step, message, path):
    path.write_bytes(b"earlier")
    with pytest.raises(ValueError, match=message):
        save(make_pipeline(step, GaussianNB()), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"earlier")


def test_only_pipelines_need_the_extra(path, monkeypatch):
    save(make_pipeline(GaussianNB()), path)
    monkeypatch.setitem(sys.modules, "skops.io", None)
    for call in partial(load, path), partial(save, make_pipeline(GaussianNB()), path):
        with pytest.raises(ModuleNotFoundError, match=r"fastclf\[skops\]"):
            call()
    save(fastclf.LogisticRegressionCV(cv=[([0], [1])], scoring="f1"), path)
    assert load(path).cv == [([0], [1])]


def skops_member(header):
    return header["composite"]["skops"][0]["array"]


def node(loader, name, content=None, **more):
    module, _, name = name.rpartition(".")
    return {
        "__loader__": loader,
        "__module__": module,
        "__class__": name,
        "content": content,
    } | more


def plain(value):
    return node("JsonNode", "builtins.str", json.dumps(value))


def arguments(*values):
    return node("TupleNode", "builtins.tuple", [plain(value) for value in values])


def state(**values):
    types = node("ListNode", "builtins.list", [node("TypeNode", "builtins.str")] * len(values))
    return node("DictNode", "builtins.dict", {k: plain(values[k]) for k in values}, key_types=types)


CALL, STAND_IN = "ConstructorFromReduceNode", "fastclf.io._stand_ins.StandIn"
MAKES_A_FOLDER = "import os; os.mkdir('ran')"


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (node(CALL, "os.mkdir", arguments("ran")), "names.*os.mkdir"),
        (
            node(
                "ObjectNode",
                "scipy.stats._continuous_distns.uniform_gen",
                state(_parse_arg_template=MAKES_A_FOLDER),
            ),
            "names.*uniform_gen",
        ),
        (
            node(CALL, f"{accuracy_score.__module__}.accuracy_score", arguments([1], [1])),
            "names.*accuracy_score",
        ),
        (
            node(
                "LossNode",
                STAND_IN,
                state(n_features_in_=99),
                __reduce__={"args": arguments("part", 0)},
            ),
            "names.*StandIn",
        ),
        (node(CALL, STAND_IN, arguments("distribution", "test")), "no distribution"),
        (
            node(
                CALL,
                STAND_IN,
                node(
                    "TupleNode",
                    "builtins.tuple",
                    [plain("member"), node("TypeNode", "builtins.int"), plain(1)],
                ),
            ),
            "int is no enumeration",
        ),
        (node(CALL, STAND_IN, arguments("text_method", "format")), "KeyError"),
    ],
)
def test_a_file_gets_nothing_by_asking(schema, message, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    save(make_pipeline(GaussianNB()), path)
    header, arrays = members_in(path)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("schema.json", json.dumps(schema | {"protocol": 2}))
    arrays[skops_member(header)] = np.frombuffer(content.getvalue(), np.uint8)
    write(path, header, arrays)
    with pytest.raises(ValueError, match=message):
        load(path)
    assert os.listdir() == [path.name]
