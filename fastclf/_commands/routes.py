"""The parameters and sizes that between them reach each model's kernels."""

from typing import NamedTuple

from .._models import Parameters
from .samples import BYTES, DENSE, IN_PLACE, SPARSE, Form, Shape

_USUAL = (
    Shape(90, 5),
    Shape(900, 70),
    Shape(600, 12, 24),
    Shape(1200, 70, density=0.03),
    Shape(1200, 50, 2, 0.12),
)


class Route(NamedTuple):
    """A model, on some tables."""

    parameters: Parameters = {}
    shapes: tuple[Shape, ...] = _USUAL
    forms: tuple[Form, ...] = ()  # or else all that the model has kernels for
    grid: Parameters = {}  # to search, and not to fit
    is_in_place: bool = False  # whether the table counts as too large to copy
    is_streamed: bool = False  # to `partial_fit`
    has_tags: bool = False  # in place of one label a row


def routes_of(name: str) -> list[Route]:
    """A model that isn't listed has one route. Its first also meets a stream and a large table."""
    routes = _ROUTES.get(name, [Route()])
    large = Route(routes[0].parameters, (Shape(2400, 70),), IN_PLACE, is_in_place=True)
    return [*routes, large, Route(routes[0].parameters, _USUAL[1::2], is_streamed=True)]


def _each(*parameters: Parameters, shapes: tuple[Shape, ...] = _USUAL) -> list[Route]:
    return [Route(own, shapes) for own in parameters]


_WIDE = *_USUAL, Shape(300, 70, 6), Shape(40, 1100, density=0.03)
_TEXT = tuple(Shape(900, 20000, density=0.002, has_full_column=own) for own in (False, True))
_FAR = (Shape(900, 70, origin=1e3),)  # which some models standardise
_PIXELS = Shape(2400, 260, is_on_grid=True), Shape(2400, 260)  # tall enough for drafts
_TWO_ITER: Parameters = {"max_iter": 2}
_COSTS: Parameters = {"C": [0.1, 0.2, 0.5, 1, 2, 5]}
_HOPFIELD_RULES = {"rule": "dense"}, {"rule": "hebb"}, {"rule": "storkey"}
_NETWORK = {"hidden_layer_sizes": 4, **_TWO_ITER}
_IN_BLOCKS = Route(_TWO_ITER, (Shape(70000, 12),), IN_PLACE, is_in_place=True)
_LARGE_PAIRS = Shape(6200, 5, 2), Shape(6200, 70, 2, 0.1)
_MEDIUM_PAIRS = (
    Shape(3200, 5, 4),
    Shape(3200, 70, 4, 0.1),
    Shape(3200, 70, 4, is_on_grid=True),
)
_SHRUNK: Parameters = {"solver": "eigen", "shrinkage": 0.1}
_COVARIANCES = Shape(3000, 100), Shape(1200, 260), Shape(90, 1100)
# Ranks of two bytes and of four, each so many that a forest keeps them by row too.
_MANY_RANKS = Shape(15000, 150, is_on_grid=True), Shape(70000, 16)
_TREES = [
    Route({"ccp_alpha": 0.01}),
    Route({"max_depth": 2}, has_tags=True),
    Route({"max_depth": 2, "max_features": 1}, _MANY_RANKS, DENSE),
    Route(grid={"ccp_alpha": [0, 0.01], "max_depth": [2, 3]}),
]
_FORESTS = [
    Route({"n_estimators": 2, "bootstrap": True, "oob_score": True}),
    Route({"n_estimators": 2, "max_depth": 2}, has_tags=True),
    Route({"n_estimators": 2, "max_depth": 2, "max_features": 1}, _MANY_RANKS, DENSE),
    Route(grid={"n_estimators": [1, 2], "ccp_alpha": [0, 0.1]}),
]
_NEIGHBORS = [
    *_each({}, {"p": 1}, {"metric": "cosine"}, shapes=(*_USUAL, Shape(6000, 3))),
    *(Route(own, (Shape(20000, 70),), DENSE) for own in (Parameters(), {"metric": "cosine"})),
    Route({}, (Shape(20000, 132, 12, spread=0.1),), (*DENSE, BYTES)),  # for principal directions
    Route({"metric": "precomputed"}, (Shape(90, 90),), DENSE),
    *(Route({"p": p}, _TEXT, SPARSE) for p in (1, 2)),
]

_ROUTES: dict[str, list[Route]] = {
    "LogisticRegression": [
        *_each({}, {"l1_ratio": 1, **_TWO_ITER}, {"C": float("inf"), **_TWO_ITER}, shapes=_WIDE),
        Route(shapes=_TEXT, forms=SPARSE),
        _IN_BLOCKS,
        Route(shapes=_WIDE, grid=_COSTS),
    ],
    "LogisticRegressionCV": [Route({"Cs": 2, "cv": 2}, _WIDE)],
    "Perceptron": _each(
        _TWO_ITER,
        {"rule": "delta", "average": True, **_TWO_ITER},
        shapes=_WIDE + _FAR + _PIXELS[1:],
    ),
    "SGDClassifier": _each(_TWO_ITER, {"average": True, **_TWO_ITER}, shapes=_WIDE),
    "LinearSVC": [
        *_each(
            {},
            {"penalize_intercept": False, **_TWO_ITER},
            {"penalty": "l1", **_TWO_ITER},
            {"loss": "hinge", **_TWO_ITER},
            {"multi_class": "crammer_singer", **_TWO_ITER},
            shapes=_WIDE,
        ),
        Route(shapes=_TEXT, forms=SPARSE),
        Route(shapes=_TEXT[:1], forms=SPARSE, grid={"C": [1, 30, 1e3]}),
        _IN_BLOCKS,
        Route(shapes=_WIDE, grid=_COSTS),
    ],
    "SVC": [
        *_each(
            {"probability": True, "C": 0.01},
            {"tol": 1e-9},  # which raises float32 to float64
            {"kernel": "linear", "C": 1e3, "max_iter": 99},
            shapes=_WIDE,
        ),
        Route(shapes=_LARGE_PAIRS),
        Route(
            shapes=(Shape(900, 70, is_on_grid=True), Shape(6200, 70, 2, is_on_grid=True)),
            forms=DENSE,
        ),
        Route({"C": 0.1}, _MEDIUM_PAIRS),
        Route({"gamma": 300}, (Shape(8400, 2, 2),), DENSE),  # whose far rows are skipped
        Route(shapes=(*_TEXT, Shape(3000, 20000, 2, 0.002)), forms=SPARSE),
        Route(shapes=_WIDE, grid={"C": [0.5, 1, 2], "gamma": [0.1, 0.2]}),
    ],
    "NuSVC": [
        Route({"probability": True}, _WIDE),
        Route({"nu": 0.2}, _LARGE_PAIRS),
        Route(shapes=_TEXT, forms=SPARSE),
        Route(grid={"nu": [0.3, 0.5], "gamma": [0.1]}),
    ],
    "OneClassSVM": [
        *_each({}, {"tol": 1e-7}, shapes=_WIDE),
        Route({"nu": 0.1}, _LARGE_PAIRS),
        Route(shapes=_TEXT, forms=SPARSE),
    ],
    "LSSVC": [
        *_each({}, {"n_centers": 20, "max_support": 9}, {"kernel": "linear"}, shapes=_WIDE),
        Route(shapes=_WIDE, grid=_COSTS),
        Route({"n_centers": 1000}, (Shape(4000, 60),), DENSE),
        Route({"kernel": "linear"}, _PIXELS, DENSE),
        *(Route({"kernel": kernel}, _TEXT, SPARSE) for kernel in ("linear", "rbf")),
        Route({"n_centers": 20}, grid=_COSTS),
        Route({"kernel": "linear"}, _WIDE, grid=_COSTS),
    ],
    "RidgeClassifier": [
        *_each({}, {"positive": True}, shapes=_WIDE),
        Route(shapes=_PIXELS, forms=DENSE),
        Route(shapes=_TEXT, forms=SPARSE),
        Route(shapes=_WIDE, grid={"alpha": _COSTS["C"]}),
    ],
    "RidgeClassifierCV": [Route(shapes=_WIDE)],
    "RBFFeatures": [Route({"n_centers": 9}), Route({"n_centers": 300}, _TEXT, SPARSE)],
    "MLPClassifier": _each(
        _NETWORK,
        _NETWORK | {"batch_size": 1},
        _NETWORK | {"solver": "lbfgs"},
        {"hidden_layer_sizes": 64, **_TWO_ITER},
        shapes=_USUAL + _FAR,
    ),
    "Autoencoder": [Route(_NETWORK | {"pretrain_iter": 1}, _USUAL + _FAR)],
    "RecurrentClassifier": [Route({"hidden_size": 4, **_TWO_ITER})],
    "EvolvedMLPClassifier": [
        Route(_NETWORK | {"population_size": 9, "fitness": own}) for own in ("f1", "roc_auc")
    ],
    "HopfieldNetwork": _each(
        *_HOPFIELD_RULES, {}, shapes=(Shape(9, 70), Shape(270, 70), Shape(30, 400))
    ),
    "HopfieldClassifier": _each(*_HOPFIELD_RULES, {"encoding": "projection"}),
    "KNeighborsClassifier": [
        *_NEIGHBORS,
        Route(grid={"n_neighbors": [1, 3], "weights": ["uniform", "distance"]}),
    ],
    "NearestNeighbors": _NEIGHBORS,
    "NearestCentroid": _each({}, {"metric": "manhattan"}),
    "LinearDiscriminantAnalysis": [
        Route(),
        *(Route(own, _COVARIANCES, DENSE) for own in (Parameters(), _SHRUNK)),
    ],
    "QuadraticDiscriminantAnalysis": [
        Route(_SHRUNK),
        Route({"reg_param": 0.1}, _COVARIANCES[:1]),
        Route(_SHRUNK, _COVARIANCES, DENSE),
    ],
    "BayesNetClassifier": _each({"structure": "tree"}, {}),
    "DecisionTreeClassifier": _TREES,
    "ExtraTreeClassifier": _TREES,
    "RandomForestClassifier": _FORESTS,
    "ExtraTreesClassifier": _FORESTS,
}
