"""Pictures of fitted models. They need the extra `fastclf[plot]`.

Each function draws on `ax`, or on a new figure, and returns the axes.

_axes     what all share: axes, colours, and text that appears as typed
_regions  in the plane of two columns: decision regions and class ellipses
_graphs   a decision tree, and a Bayesian network
_forests  the importances of columns, and a forest's out-of-bag error
_curves   training curves
_searches the scores of a search, by one or two parameters
_images   rows as images: Hopfield recall, and an autoencoder's reconstructions
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note('fastclf.plot needs it. Install the extra: pip install "fastclf[plot]"')
    raise

from ._curves import training_curve
from ._forests import importances, out_of_bag_curve
from ._graphs import network_graph, tree
from ._images import hopfield_recall, reconstructions
from ._regions import class_ellipses, decision_regions
from ._searches import search

__all__ = [
    "class_ellipses",
    "decision_regions",
    "hopfield_recall",
    "importances",
    "network_graph",
    "out_of_bag_curve",
    "reconstructions",
    "search",
    "training_curve",
    "tree",
]
